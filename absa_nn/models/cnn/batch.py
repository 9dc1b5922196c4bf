"""A batch of texts as tokens, with the way back from a token to its word and text."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from absa_nn.columns import Places
from absa_nn.models.cnn.network import KEYWORD_QUERY, SPAN_REACH, Packed
from absa_nn.ragged import Indices, rows_of, where
from absa_nn.results import Mention
from absa_nn.text.characters import WORDLIKE
from absa_nn.text.entities import Entities
from absa_nn.text.roles import Role
from absa_nn.text.scope import Scopes
from absa_nn.text.segment import segment
from absa_nn.text.tokenise import Tokenizer


class Batch:
    def __init__(
        self, texts: Sequence[str], mentions: Places | Sequence[Sequence[Mention]], tokenizer: Tokenizer,
        entities: Entities | None = None,
    ) -> None:  # fmt: skip
        mentions = Places.of(mentions)
        self.segments = segments = segment(texts, mentions)
        self.tokens = tokenizer.encode(segments.words)
        starts = self.tokens.word_starts
        self.token_words = np.arange(len(segments.words)).repeat(starts[1:] - starts[:-1])  # (T)
        self.scopes = Scopes(segments, mentions, entities)
        # The network's sentences are cut further where they turn from one entity to another.
        self.sentence_words = self.scopes.clause_words  # (S + 1)
        self.sentence_tokens = self.tokens.word_starts[self.sentence_words]  # (S + 1)
        self.sentence_texts = segments.texts_of(self.sentence_words[:-1])  # (S)

    def packed(self, device: torch.device, text_posts: Indices | None = None) -> Packed:
        """Each text is a post, unless `text_posts` makes several the parts of one."""
        if text_posts is None:
            text_posts = np.arange(len(self.segments.text_starts) - 1)
        arrays = self.tokens.ids, self.sentence_tokens, text_posts[self.sentence_texts]
        ids, sentence_starts, sentence_posts = (torch.from_numpy(array).to(device) for array in arrays)
        return Packed(ids, sentence_starts, sentence_posts, int(text_posts[-1]) + 1)

    def cut_mask(self, is_general: bool) -> NDArray[np.bool_]:
        """(T) the tokens that can begin a clause. Punctuation and emoji stay with the words before them.

        Reviews are labelled by the sentence, so only a word such as "but" cuts one.
        """
        segments, mask = self.segments, np.zeros(len(self.tokens.ids) + 1, np.bool_)
        can = (
            WORDLIKE.take(segments.kinds)
            if is_general
            else segments.words.traits.roles == Role.CONTRAST.value
        )
        mask[self.tokens.word_starts[where(can)]] = True
        return mask[:-1]

    def token_ranges(self, spans: Indices) -> tuple[Indices, Indices]:
        first, end = self.segments.word_ranges(spans)
        return self.tokens.word_starts[first], self.tokens.word_starts[end]

    def word_ranges(self, tokens: Indices) -> tuple[Indices, Indices]:
        """The words that hold (Q, 2) ranges of tokens. Those of an empty one mean nothing."""
        # A word with no token of its own is within the token that follows.
        first, end = (np.append(-1, self.token_words)[tokens] + 1).T.copy()
        return np.minimum(first, self.token_words.take(tokens[:, 0], mode="clip")), end

    def span_queries(self, spans: Indices, kinds: Indices) -> Indices:
        """The argument of `Network.locate_spans`, for any (Q, 2) spans of the joined text."""
        return self.word_queries(*self.segments.word_ranges(spans), kinds)

    def word_queries(self, first_words: Indices, end_words: Indices, kinds: Indices) -> Indices:
        """The same, for ranges of words.

        A keyword's opinion is of one sentence, so it reads no further. An entity reads on through its text,
        up to where a sentence turns to another entity.
        """
        first, end = self.tokens.word_starts[first_words], self.tokens.word_starts[end_words]
        read_from, read_to = first - SPAN_REACH, end + SPAN_REACH
        for rows, edges in (
            (where(kinds == KEYWORD_QUERY), self.sentence_tokens),
            (where(kinds != KEYWORD_QUERY), self._entity_bounds()),
        ):
            read_from[rows] = np.maximum(read_from[rows], edges[rows_of(edges, first[rows])])
            read_to[rows] = np.minimum(read_to[rows], edges[edges.searchsorted(end[rows])])
        return np.array([first, end, read_from, read_to, kinds]).T

    def _entity_bounds(self) -> Indices:
        """The tokens at which a text begins or ends, or a sentence turns to another entity."""
        is_edge = np.ones(len(self.sentence_words), np.bool_)  # (S + 1)
        is_edge[1:-1] = self.sentence_texts[1:] != self.sentence_texts[:-1]
        words, turns = self.segments.mention_words, self.scopes.turns
        one, other = (rows_of(self.sentence_words, words[at]) for at in (turns - 1, turns))
        is_edge[other[one != other]] = True
        return self.sentence_tokens[is_edge]


def tokens_by_text(texts: Sequence[str], tokenizer: Tokenizer) -> tuple[torch.Tensor, torch.Tensor]:
    """(T) ids, and (N + 1) where each text's start."""
    segments = segment(texts)
    tokens = tokenizer.encode(segments.words)
    starts = tokens.word_starts[segments.starts.searchsorted(segments.text_starts)]
    return torch.from_numpy(tokens.ids), torch.from_numpy(starts)
