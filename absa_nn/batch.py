"""A batch of texts as tokens, with the way back from a token to its word and text."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from absa_nn.network import KEYWORD_QUERY, Packed
from absa_nn.ragged import Indices, bounds
from absa_nn.results import Mention
from absa_nn.scope import Named, clause_cuts
from absa_nn.segment import segment
from absa_nn.tokenise import Tokenizer

SPAN_REACH = 64  # tokens read on each side of a span. The bound keeps time linear in a text's length.


class Batch:
    def __init__(
        self, texts: Sequence[str], mentions: Sequence[Sequence[Mention]], tokenizer: Tokenizer
    ) -> None:
        self.segments = segments = segment(texts, mentions)
        self.tokens = tokenizer.encode(segments.words)
        self.mention_starts: list[int] = bounds(map(len, mentions)).tolist()  # (N + 1) in `segments.mentions`
        self._mentions = mentions
        self._mention_words = segments.word_ranges(segments.mentions)[0].tolist()

        # The network's sentences are cut further where they turn from one entity to another.
        begins = np.append(segments.begins_sentence, True)
        for text, found in enumerate(mentions):
            if len(found) > 1:
                begins[clause_cuts(segments, self.named_in(text))] = True
        self.sentence_words = np.flatnonzero(begins)  # (S + 1)
        self.sentence_tokens = self.tokens.word_starts[self.sentence_words]  # (S + 1)
        self.sentence_texts = segments.texts_of(self.sentence_words[:-1])  # (S)

    def named_in(self, text: int) -> list[Named]:
        numbered = enumerate(self._mentions[text], self.mention_starts[text])
        return [Named(self._mention_words[at], mention.name) for at, mention in numbered]

    def packed(self, device: torch.device, text_posts: Indices | None = None) -> Packed:
        """Each text is a post, unless `text_posts` makes several the parts of one."""
        if text_posts is None:
            text_posts = np.arange(len(self.segments.text_starts) - 1)
        arrays = self.tokens.ids, self.sentence_tokens, text_posts[self.sentence_texts]
        ids, sentence_starts, sentence_posts = (torch.from_numpy(array).to(device) for array in arrays)
        return Packed(ids, sentence_starts, sentence_posts, int(text_posts[-1]) + 1)

    def token_ranges(self, places: Indices) -> tuple[Indices, Indices]:
        first, end = self.segments.word_ranges(places)
        return self.tokens.word_starts[first], self.tokens.word_starts[end]

    def span_queries(self, places: Indices, kinds: Indices) -> Indices:
        """The argument of `Network.judge_spans`, for any (Q, 2) spans of the joined text.

        A keyword's opinion is of one sentence, so it reads no further. An entity reads on through its text,
        up to where a sentence turns to another entity.
        """
        first, end = self.token_ranges(places)
        bounded = [_between(walls, first, end) for walls in (self.sentence_tokens, self._entity_walls())]
        read_from, read_to = np.where(kinds == KEYWORD_QUERY, *bounded)
        read_from, read_to = np.maximum(read_from, first - SPAN_REACH), np.minimum(read_to, end + SPAN_REACH)
        return np.stack([first, end, read_from, read_to, kinds], 1)

    def _entity_walls(self) -> Indices:
        """The tokens at which a text begins or ends, or a sentence turns to another entity."""
        is_wall = np.diff(self.sentence_texts, prepend=-1, append=-1) != 0  # (S + 1)
        sentences = (np.searchsorted(self.sentence_words, self._mention_words, "right") - 1).tolist()
        for found, start in zip(self._mentions, self.mention_starts, strict=False):
            for at, (one, other) in enumerate(pairwise(found), start + 1):
                if one.name != other.name and sentences[at - 1] != sentences[at]:
                    is_wall[sentences[at]] = True
        return self.sentence_tokens[np.append(np.flatnonzero(is_wall[:-1]), -1)]


def _between(walls: Indices, first: Indices, end: Indices) -> Indices:
    """(2, Q): the last wall at or before each `first`, and the next at or after each `end`."""
    return walls[np.stack([np.searchsorted(walls, first, "right") - 1, np.searchsorted(walls, end)])]
