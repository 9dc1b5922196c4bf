"""Words in, the network's token ids out."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import orjson
import tokenizers

from absa_nn.normalise import LONGEST_WORD, PLACEHOLDERS, normalise
from absa_nn.ragged import Indices

WORD_START = "▁"
PADDING, UNKNOWN = 0, 1
RESERVED = ("<pad>", "<unk>", *(WORD_START + placeholder for placeholder in PLACEHOLDERS))
CACHED_WORDS = 200_000  # about 30 MB


@dataclass
class Tokens:
    ids: Indices  # (T)
    word_starts: Indices  # (W + 1) each word's first token; every word has one


class Tokenizer:
    """A unigram subword model behind a cache of whole words, as written."""

    def __init__(self, pieces: Sequence[tuple[str, float]]) -> None:
        """`pieces` has each token and its log-probability, in id order, beginning with RESERVED."""
        self.pieces = list(pieces)
        self._cache = _WordCache(self.pieces)

    @classmethod
    def from_json(cls, saved: bytes) -> Self:
        return cls([(piece, score) for piece, score in orjson.loads(saved)["model"]["vocab"]])

    def to_json(self) -> bytes:
        """In the `tokenizers` library's format."""
        return str(tokenizers.Tokenizer(self._cache.subwords).to_str()).encode()

    def encode(self, words: Sequence[str]) -> Tokens:
        marked = np.frombuffer(b"".join(map(self._cache.__getitem__, words)), np.int32)
        word_starts = np.append(np.flatnonzero(marked < 0), len(marked))
        return Tokens(np.abs(marked, dtype=np.int64), word_starts)


class _WordCache(dict[str, bytes]):
    """A word's ids as int32 bytes, the first negated, so that one `join` makes a batch's whole array."""

    def __init__(self, pieces: list[tuple[str, float]]) -> None:
        self.subwords = tokenizers.models.Unigram(pieces, UNKNOWN)
        self.lexicon = {piece[1:]: score for piece, score in pieces if piece[0] == WORD_START}
        self.word_ids = {piece[1:]: at for at, (piece, _) in enumerate(pieces) if piece[0] == WORD_START}

    def __missing__(self, word: str) -> bytes:
        ids = array("i")
        for plain in normalise(word, self.lexicon):
            if plain in self.word_ids:
                ids.append(self.word_ids[plain])
            elif len(plain) == 1:
                ids.append(UNKNOWN)
            else:
                ids.extend([token.id for token in self.subwords.tokenize(WORD_START + plain)])
        ids = ids or array("i", [UNKNOWN])
        ids[0] = -ids[0]
        marked = ids.tobytes()
        if len(word) <= LONGEST_WORD:
            if len(self) >= CACHED_WORDS:
                self.clear()  # the common words are back within a few batches
            self[word] = marked
        return marked
