"""Words in, the network's token ids out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from absa_nn.compiled import compiled
from absa_nn.ragged import Indices, bounds, where
from absa_nn.simd import prefetch
from absa_nn.text.lexicon import UNKNOWN, WORD_START, Lexicon
from absa_nn.text.normalise import PLACEHOLDERS, normalise
from absa_nn.text.strings import Flags, Strings
from absa_nn.text.traits import WORDS_AHEAD
from absa_nn.text.words import Words

RESERVED = ("<pad>", "<unk>", *(WORD_START + placeholder for placeholder in PLACEHOLDERS))
CACHED_WORDS = 2**19  # a power of two; 16 bytes each
CACHED_TOKENS = 2**20

_NO_OTHER_STAGES: dict[str, object] = {
    "version": "1.0", "truncation": None, "padding": None, "added_tokens": [], "normalizer": None,
    "pre_tokenizer": None, "post_processor": None, "decoder": None,
}  # fmt: skip


@dataclass
class Tokens:
    ids: Indices  # (T)
    word_starts: Indices  # (W + 1) each word's first token; every word has one


class _Vocabulary(msgspec.Struct):
    vocab: list[tuple[str, float]]


class _Saved(msgspec.Struct):
    model: _Vocabulary


class Tokenizer:
    """A unigram subword model behind a cache of whole words, as written."""

    def __init__(self, pieces: Sequence[tuple[str, float]]) -> None:
        """`pieces` has each token and its log-probability, in id order, beginning with RESERVED."""
        self.lexicon = Lexicon(pieces)
        self._cache = _WordCache()

    def __len__(self) -> int:
        return len(self.lexicon.scores)

    @cached_property
    def pieces(self) -> list[tuple[str, float]]:
        return list(zip(self.lexicon.pieces.tolist(), self.lexicon.scores.tolist(), strict=True))

    @classmethod
    def from_json(cls, saved: bytes) -> Self:
        return cls(msgspec.json.decode(saved, type=_Saved).model.vocab)

    def to_json(self) -> bytes:
        """As the `tokenizers` library saves a unigram model."""
        model = {"type": "Unigram", "unk_id": UNKNOWN, "vocab": self.pieces, "byte_fallback": False}
        return msgspec.json.encode(_NO_OTHER_STAGES | {"model": model})

    def encode(self, words: Words) -> Tokens:
        return self._cache.tokens(words.hashes, lambda new: self.spell(words.strings(new)))

    def spell(self, words: Strings) -> Tokens:
        """Without the cache."""
        plain, edges = normalise(words, self.lexicon)
        ids, starts = self.lexicon.spell(plain)
        starts = starts.take(edges)
        if len(blank := where(starts[1:] == starts[:-1])):  # such as a lone accent
            return Tokens(np.insert(ids, starts[blank], UNKNOWN), bounds(np.diff(starts).clip(1)))
        return Tokens(ids, starts)


class _WordCache:
    """Words' tokens by their hashes, for a whole batch at once. A word takes over its slot from any other."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        # Written at once, which is far quicker than a page fault for each new word.
        self._slots = np.full((CACHED_WORDS, 2), 0)  # a hash, and its range of the pool as two int32
        self._pool, self._used = np.zeros(CACHED_TOKENS, np.uint32), 0

    def tokens(self, hashes: Indices, spell: Callable[[Indices], Tokens]) -> Tokens:
        """`spell` gives the ids of the words at some indices."""
        ranges, is_missing = _held(self._slots, hashes)
        if len(missing := where(is_missing)):
            new, first, which = np.unique(hashes[missing], return_index=True, return_inverse=True)
            ranges[missing] = self._add(new, spell(missing[first]))[which]
        tokens = Tokens(*_pooled(self._pool, ranges))
        if self._used > CACHED_TOKENS:
            self._clear()  # the common words are back within a few batches
        return tokens

    def _add(self, hashes: Indices, spelled: Tokens) -> Indices:
        edges = spelled.word_starts + self._used
        if edges[-1] > len(self._pool):
            self._pool = np.resize(self._pool, edges[-1])  # for this batch only
        self._pool[self._used : edges[-1]] = spelled.ids
        self._used = int(edges[-1])
        ranges = edges[:-1] | edges[1:] << 32
        slots = hashes & (CACHED_WORDS - 1)
        self._slots[slots, 0] = hashes
        won = self._slots[slots, 0] == hashes
        self._slots[slots[won], 1] = ranges[won]
        return ranges


@compiled
def _held(slots: Indices, hashes: Indices) -> tuple[Indices, Flags]:
    ranges, is_missing = np.empty(len(hashes), np.int64), np.empty(len(hashes), np.bool_)
    for word, hashed in enumerate(hashes):
        prefetch(slots, 2 * (hashes[min(word + WORDS_AHEAD, len(hashes) - 1)] & (len(slots) - 1)), 1)
        slot = hashed & (len(slots) - 1)
        ranges[word], is_missing[word] = slots[slot, 1], slots[slot, 0] != hashed
    return ranges, is_missing


@compiled
def _pooled(pool: NDArray[np.uint32], ranges: Indices) -> tuple[Indices, Indices]:
    starts = np.zeros(len(ranges) + 1, np.int64)
    for word, own in enumerate(ranges):
        starts[word + 1] = starts[word] + (own >> 32) - (own & 0xFFFF_FFFF)
    ids = np.empty(starts[-1], np.int64)
    for word, own in enumerate(ranges):
        source, target = own & 0xFFFF_FFFF, starts[word]
        while source < own >> 32:
            ids[target], source, target = pool[source], source + 1, target + 1
    return ids, starts
