"""A file or a pipe, decoded as it arrives, in bounded memory."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain

from absa_nn import AbsaError

CHUNK_BYTES = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Text:
    """Every kind of line ending reads as a newline. Bytes that do not decode become lone surrogates."""

    def __init__(
        self,
        stream: io.BufferedReader,
        name: str,
        encoding: str | None,
        max_line_length: int,
        errors: str = "surrogateescape",
    ) -> None:
        """With no `encoding`, it is UTF-8, unless a byte-order mark says UTF-16."""
        self.name = name
        self.max_line_length = max_line_length
        self.is_drained = False  # all that has arrived has been yielded, so the next read may block
        self.chunks_read = 0
        self._chunks = self._decode(stream, encoding, errors)

    def start(self) -> str:
        """The first characters that are not blank, without consuming them."""
        head = ""
        for chunk in self._chunks:
            head += chunk
            if len(head.strip()) > 1 or len(head) > CHUNK_BYTES:
                break
        self._chunks = chain([head], self._chunks)
        return head.lstrip()

    def skip(self, prefix: re.Pattern[str]) -> None:
        if prefix.match(self.start()):
            self._chunks = chain([prefix.sub("", next(self._chunks), 1)], self._chunks)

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

    def _decode(self, stream: io.BufferedReader, encoding: str | None, errors: str) -> Iterator[str]:
        source = gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(_GZIP_MAGIC) else stream
        try:
            encoding = encoding or ("utf-16" if source.peek(2).startswith(_UTF16_MARKS) else "utf-8-sig")
            decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
            for data in iter(partial(source.read1, CHUNK_BYTES), b""):
                self.chunks_read += 1
                yield decoder.decode(data)
            yield decoder.decode(b"", final=True)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DamagedGzip(f"{self.name} is a damaged gzip file: {error}") from None
        except UnicodeError as error:
            before = error.object[: error.start][-30:] if isinstance(error, UnicodeDecodeError) else b""
            line = before.replace(b"\0", b"").decode(errors="ignore").rpartition("\n")[2]
            raise undecodable(self.name, encoding, f", after {line!r}"[: 80 * bool(line)]) from None


class DamagedGzip(AbsaError):
    """What came before the damage is good."""


def undecodable(name: str, encoding: str | None, where: str = "") -> AbsaError:
    if encoding not in (None, "utf-8-sig"):
        return AbsaError(f"{name} is not {encoding}{where}: name another with --encoding")
    return AbsaError(
        f"{name} is not UTF-8{where}: name its encoding, as with --encoding cp1252, utf-16-le or gb18030. "
        "With --encoding utf-8, only the rows that do not decode are left out"
    )
