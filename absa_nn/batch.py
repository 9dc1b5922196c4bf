"""A batch of texts as tokens, with the way back from a token to its word and text."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from absa_nn.network import Packed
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
        """The argument of `Network.judge_spans`, for (Q, 2) spans of the joined text."""
        text_starts = self.segments.text_starts
        texts = np.searchsorted(text_starts, places[:, 0], "right") - 1
        first, end = self.token_ranges(places)
        text_first, text_end = self.token_ranges(np.stack([text_starts[texts], text_starts[texts + 1]], 1))
        read_from, read_to = (
            np.maximum(text_first, first - SPAN_REACH),
            np.minimum(text_end, end + SPAN_REACH),
        )
        return np.stack([first, end, read_from, read_to, kinds], 1)

    def within_sentences(self, queries: Indices) -> Indices:
        """The same span queries, reading no further than the sentences that each span lies in."""
        first, end, read_from, read_to, kinds = queries.T
        edges = self.sentence_tokens
        read_from = np.maximum(read_from, edges[np.searchsorted(edges, first, "right") - 1])
        read_to = np.minimum(read_to, edges[np.searchsorted(edges, end)])
        return np.stack([first, end, read_from, read_to, kinds], 1)

    def apart_from_rivals(self, queries: Indices) -> Indices:
        """The queries of all the mentions, with a wall wherever a sentence turns to another entity."""
        first, end, read_from, read_to, kinds = queries.T
        edges = self.sentence_tokens
        begins = edges[np.searchsorted(edges, first, "right") - 1]  # (M) where each one's sentence does
        turns = [
            at
            for found, start in zip(self._mentions, self.mention_starts, strict=False)
            if len(found) > 1
            for at, (one, other) in enumerate(pairwise(found), start + 1)
            if one.name != other.name and begins[at - 1] != begins[at]
        ]
        walls = np.concatenate([edges[:1], begins[turns], edges[-1:]])
        after = np.searchsorted(walls, first, "right")
        read_from, read_to = np.maximum(read_from, walls[after - 1]), np.minimum(read_to, walls[after])
        return np.stack([first, end, read_from, read_to, kinds], 1)
