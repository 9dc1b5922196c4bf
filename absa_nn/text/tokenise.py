"""Words in, the network's token ids out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import msgspec
import numpy as np

from absa_nn.ragged import Indices, bounds, covered, where
from absa_nn.text.normalise import PLACEHOLDERS, is_plain, normalise
from absa_nn.text.subwords import UNKNOWN, WORD_START, Subwords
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
        self.pieces = list(pieces)
        self._subwords = Subwords(pieces)
        self._word_ids = self._subwords.word_ids
        self._lexicon = {word: pieces[at][1] for word, at in self._word_ids.items()}
        self._plain_ids = {word: at for word, at in self._word_ids.items() if is_plain(word)}
        self._cache = _WordCache()

    @classmethod
    def from_json(cls, saved: bytes) -> Self:
        return cls(msgspec.json.decode(saved, type=_Saved).model.vocab)

    def to_json(self) -> bytes:
        """As the `tokenizers` library saves a unigram model."""
        model = {"type": "Unigram", "unk_id": UNKNOWN, "vocab": self.pieces, "byte_fallback": False}
        return msgspec.json.encode(_NO_OTHER_STAGES | {"model": model})

    def encode(self, words: Words) -> Tokens:
        return self._cache.tokens(words.hashes, lambda new: self._spell_all(words[new]))

    def _spell_all(self, words: list[str]) -> list[Sequence[int]]:
        plain = map(self._plain_ids.get, map(str.lower, words))  # most new words are
        return [(at,) if at else self._spell(word) for word, at in zip(words, plain, strict=True)]

    def _spell(self, word: str) -> list[int]:
        ids = []
        for plain in normalise(word, self._lexicon):
            if plain in self._word_ids:
                ids.append(self._word_ids[plain])
            elif len(plain) == 1:
                ids.append(UNKNOWN)
            else:
                ids += self._subwords.spell(plain)
        return ids or [UNKNOWN]


class _WordCache:
    """Words' tokens by their hashes, for a whole batch at once. A word takes over its slot from any other."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._slots = np.full((CACHED_WORDS, 2), 0)  # a hash, and its range of the pool as two int32
        self._pool, self._used = np.full(CACHED_TOKENS, 0, np.int32), 0

    def tokens(self, hashes: Indices, spell: Callable[[Indices], list[Sequence[int]]]) -> Tokens:
        """`spell` gives the ids of the words at some indices."""
        held = self._slots.take(hashes & (CACHED_WORDS - 1), 0)  # (W, 2)
        if len(missing := where(held[:, 0] != hashes)):
            new, first, which = np.unique(hashes[missing], return_index=True, return_inverse=True)
            held[missing, 1] = self._add(new, spell(missing[first]))[which]
        first, end = held.view(np.int32).T[2:]
        tokens = Tokens(self._pool.take(covered(first, end)).astype(np.int64), bounds(end - first))
        if self._used > CACHED_TOKENS:
            self._clear()  # the common words are back within a few batches
        return tokens

    def _add(self, hashes: Indices, spelled: list[Sequence[int]]) -> Indices:
        edges = bounds(map(len, spelled)) + self._used
        if edges[-1] > len(self._pool):
            self._pool = np.resize(self._pool, edges[-1])  # for this batch only
        self._pool[self._used : edges[-1]] = list(chain.from_iterable(spelled))
        self._used = int(edges[-1])
        ranges = edges.astype(np.int32).repeat(2)[1:-1].view(np.int64)
        slots = hashes & (CACHED_WORDS - 1)
        self._slots[slots, 0] = hashes
        won = self._slots[slots, 0] == hashes
        self._slots[slots[won], 1] = ranges[won]
        return ranges
