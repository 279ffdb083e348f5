"""Decode bytes to text, and read text as lines of a bounded length."""

import codecs
import io
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TextIO

from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

# Four bytes in a row past ASCII, as in most scripts' code pages; or two kana of Shift JIS.
_OTHER_SCRIPT = re.compile(rb"(?!(.)\1\1)[\xa1-\xff]{4}|[\x82\x83].[\x81-\x83]")


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Read a byte that is not UTF-8 as Windows-1252, unless it starts a word of another script."""
    if not isinstance(error, UnicodeDecodeError) or error.encoding != "utf-8":
        raise error
    character = error.object[error.start : error.start + 1].decode("cp1252", "ignore")
    if not character or _OTHER_SCRIPT.match(error.object, error.start):
        raise error
    warnings.warn(
        "Bytes that are not UTF-8 were read as Windows-1252. For another code page, set "
        "data.encoding.",
        stacklevel=1,
    )
    return character, error.start + 1


codecs.register_error("es-features", _as_windows)


@contextmanager
def decoded(raw: IO[bytes], encoding: str | None) -> Iterator[TextIO]:
    """The stream as text. A given `encoding` is applied strictly, and an error names its line."""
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


def longest_record(settings: DataSettings) -> int:
    """The characters that one document may take in a file, with its escapes and other fields."""
    return 16 * max(settings.max_document_chars, 2_000_000)


def lines_of(file: TextIO, settings: DataSettings) -> Iterator[str]:
    """The lines of a file. One that is too long is refused before it fills the memory."""
    limit, number = longest_record(settings), 1
    while line := file.readline(limit):
        if len(line) == limit:
            raise UserError(
                f"line {number} has over {limit:,} characters; "
                "shorten it, or raise data.max_document_chars"
            )
        number += 1
        yield line
