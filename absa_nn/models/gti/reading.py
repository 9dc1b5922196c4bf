"""GTI's answers for a batch of posts. Its targets are the places where they name watched entities."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from absa_nn.columns import Findings, Posts
from absa_nn.models.gti.features import topic
from absa_nn.models.gti.model import Gti
from absa_nn.models.gti.svm import Floats, confidences, votes
from absa_nn.results import NEUTRAL, POLARITIES, Mention, Opinion, Result, Span
from absa_nn.text.entities import strongest_view


class GtiReading:
    def __init__(self, model: Gti, posts: Posts) -> None:
        texts, mentions = posts.texts, posts.mentions.by_text(len(posts.texts))
        self._model, self._posts, self._mentions = model, posts, mentions
        aspect = model.settings.usual_aspect
        targets = [[each._replace(name=topic(aspect, each.name)) for each in found] for found in mentions]
        self._contexts = model.contexts(texts, targets)
        self._segments = self._contexts.segments
        self._sentence_words = self._segments.sentence_words.tolist()

    def findings(self) -> Findings:
        subjects = self._posts.subjects
        keywords = self._posts.keywords.by_text(len(subjects))
        return Findings.of(list(map(self._result, range(len(subjects)), subjects, keywords)))

    def _result(self, post: int, subject: str | None, keywords: Sequence[Mention]) -> Result:
        whole, mentions = self._contexts.wholes[post], self._mentions[post]
        contexts = self._contexts.scopes[post] or [whole]
        margins = self._model.svm.margins([context.features for context in (whole, *contexts)])
        scores, sureness = votes(margins), confidences(margins).round(2).tolist()
        polarity = POLARITIES[scores[0].argmax() if whole.scope.first < whole.scope.end else NEUTRAL]
        result = Result(polarity, {} if subject is None else {subject: polarity}, [])
        result.entities |= {mention.name: polarity for mention in mentions}
        contexts = [context for context in contexts if context.scope.first < context.scope.end]
        if not contexts:
            return result

        # It finds no aspects: a scope is about the keywords in it, or else about its entities as a whole.
        spans = [self._span(post, context.scope.first, context.scope.end) for context in contexts]
        aspects: list[dict[str, None]] = [{} for _ in contexts]
        for keyword in keywords:
            aspects[max(0, bisect_right(spans, keyword.start, key=min) - 1)][keyword.name] = None
        views: dict[str, list[Floats]] = defaultdict(list)
        for at, ((scope, _), span, named) in enumerate(zip(contexts, spans, aspects, strict=True), 1):
            entities = dict.fromkeys(mentions[target].name for target in scope.targets)
            for entity in entities:
                views[entity].append(scores[at])
            first = self._sentence_words[bisect_right(self._sentence_words, scope.first) - 1]
            end = self._sentence_words[bisect_right(self._sentence_words, scope.end - 1)]
            verdict = POLARITIES[scores[at].argmax()], sureness[at], self._span(post, first, end), span
            result.opinions += [
                Opinion(owner, aspect, *verdict)
                for owner in entities or (subject,)
                for aspect in named or (() if owner is None else (self._model.overall_aspect,))
            ]
        result.entities |= {
            name: POLARITIES[strongest_view(np.array(v)).argmax()] for name, v in views.items()
        }
        return result

    def _span(self, post: int, first_word: int, end_word: int) -> Span:
        segments, shift = self._segments, self._segments.text_starts[post]
        return int(segments.starts[first_word] - shift), int(segments.ends[end_word - 1] - shift)
