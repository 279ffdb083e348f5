"""Bytes to text."""

import codecs
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TextIO

from es_features.errors import UserError


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Read a byte that is not UTF-8 as Windows-1252, unless it starts a word of another script."""
    if not isinstance(error, UnicodeDecodeError) or error.encoding != "utf-8":
        raise error
    ahead = error.object[error.start : error.start + 4]
    character = ahead[:1].decode("cp1252", "ignore")
    if not character or len({byte for byte in ahead if byte > 0xA0}) == 4:
        raise error
    return character, error.start + 1


codecs.register_error("es-features", _as_windows)


@contextmanager
def decoded(raw: IO[bytes], encoding: str | None) -> Iterator[TextIO]:
    """The stream as text. A set encoding is strict. A refusal names the line."""
    name = encoding or json.detect_encoding(raw.read(4))  # reads any byte-order mark
    codec = "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
    raw.seek(0)
    with io.TextIOWrapper(raw, codec, "strict" if encoding else "es-features") as file:
        try:
            yield file
        except UnicodeDecodeError as error:
            left, line = raw.tell() - len(error.object) + error.start, 1
            raw.seek(0)
            while left > 0 and (chunk := raw.read(min(left, 1 << 20))):
                left, line = left - len(chunk), line + chunk.count(b"\n")
            raise UserError(
                f"line {line} is not {name} text; save the file as UTF-8, or set data.encoding"
            ) from None
