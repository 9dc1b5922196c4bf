"""A file or a pipe, decoded as it arrives, in bounded memory."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain

from absa_nn import AbsaError

CHUNK_BYTES = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
_UTF16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")  # as a UTF-8 decoder escapes them


class Text:
    """Every kind of line ending reads as a newline. Bytes that do not decode become lone surrogates."""

    def __init__(self, stream: io.BufferedReader, name: str, encoding: str, max_line_length: int) -> None:
        self.name = name
        self.max_line_length = max_line_length
        self.is_drained = False  # all that has arrived has been yielded, so the next read may block
        self._chunks = self._decode(stream, encoding)

    def start(self) -> str:
        """The first characters that are not blank, without consuming them."""
        head = ""
        for chunk in self._chunks:
            head += chunk
            if len(head.strip()) > 1 or len(head) > CHUNK_BYTES:
                break
        self._chunks = chain([head], self._chunks)
        return head.lstrip()

    def chunks(self) -> Iterator[str]:
        return self._chunks

    def lines(self) -> Iterator[str]:
        """Without line endings. A line over the limit is cut short, but stays over it."""
        rest = ""
        for chunk in self._chunks:
            *lines, tail = chunk.split("\n")
            if lines:
                lines[0] = rest + lines[0]
                rest = ""
                self.is_drained = False
                yield from lines[:-1]
                self.is_drained = True
                yield lines[-1]
            if len(rest) <= self.max_line_length:
                rest += tail
        if rest:
            yield rest

    def _decode(self, stream: io.BufferedReader, encoding: str) -> Iterator[str]:
        source = gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(_GZIP_MAGIC) else stream
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(encoding)("surrogateescape"), True
        )
        try:
            for count, data in enumerate(iter(partial(source.read1, CHUNK_BYTES), b"")):
                chunk = decoder.decode(data)
                if count == 0 and chunk.startswith(_UTF16_MARKS):
                    raise AbsaError(f"{self.name} is not UTF-8: add --encoding utf-16")
                yield chunk
            yield decoder.decode(b"", final=True)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise AbsaError(f"{self.name} is a damaged gzip file: {error}") from None
        except UnicodeError as error:
            raise AbsaError(f"{self.name} is not {encoding}: {error}") from None
