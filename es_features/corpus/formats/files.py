"""Read one file: unpack it, then tell its format from its content, since names often mislead."""

import bz2
import gzip
import lzma
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import PurePath
from typing import IO, Any, TextIO

from es_features.corpus.archives import Entry
from es_features.corpus.formats import records
from es_features.corpus.formats.batches import BARE_TEXT, Batch, batched
from es_features.corpus.formats.binary import read_parquet, read_workbook
from es_features.corpus.formats.decoding import decoded, lines_of
from es_features.corpus.formats.delimited import read_delimited
from es_features.corpus.formats.layout import find_layout, is_table
from es_features.corpus.formats.mail import is_mail, read_mail
from es_features.corpus.formats.tools import rewritten
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

_HEAD_BYTES, _HEAD_CHARS = 1 << 15, 1 << 18
_PACKED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ": lzma}
_BINARY = {b"PAR1": "parquet", b"PK\3\4": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def read_file(path: Entry, settings: DataSettings, notes: list[str]) -> Iterator[Batch]:
    with ExitStack() as stack:
        raw: Any = stack.enter_context(path.open("rb"))
        for magic, module in _PACKED.items():
            if raw.peek(8).startswith(magic):
                raw = stack.enter_context(module.open(raw))
        name, head = re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower()), _head(raw)
        format: str = settings.format
        if format == "auto":
            format = _BINARY.get(head[:4]) or ("mail" if is_mail(name, head) else "")
        if format in ("parquet", "xlsx", "mail", "files"):
            _refuse_unused(format, settings)
        if format in ("mail", "files"):
            notes.append("one document a message" if format == "mail" else "one document a file")
            batches: Iterator[Batch] = (
                {BARE_TEXT: texts} for texts in batched(read_whole(raw, name, settings))
            )
        elif format in ("parquet", "xlsx"):
            batches = (read_workbook if format == "xlsx" else read_parquet)(raw, settings, notes)
        else:
            file = stack.enter_context(decoded(raw, settings.encoding))
            batches = _read_text(file, format, PurePath(name).suffix, settings, notes)
        yield from rewritten(batches, notes)


def read_whole(raw: IO[bytes], name: str, settings: DataSettings) -> Iterator[str]:
    """A file as one document, or as one for each message if it is mail."""
    if is_mail(name, _head(raw)):
        yield from read_mail(raw)
        return
    with decoded(raw, settings.encoding) as file:
        text = file.read(settings.max_document_chars + 1)
    _require_text(text)
    if len(text) > settings.max_document_chars:
        raise UserError(
            "the document is too long; shorten it, or raise data.max_document_chars from "
            f"{settings.max_document_chars:,}"
        )
    yield text


def _head(raw: IO[bytes]) -> bytes:
    """The first bytes of a file, which is refused if they show a format that we cannot read."""
    head = raw.read(_HEAD_BYTES)
    raw.seek(0)
    if head[257:262] == b"ustar" and b"\0" in head[:257]:
        raise UserError("it is a tar archive; unpack it")
    if head.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        raise UserError("it is an Arrow file; save it as Parquet, as with `dataset.to_parquet`")
    return head


def _require_text(head: str) -> None:
    if head.count("\0") > len(head) / 20 + 1:
        raise UserError("it is not a text file; unpack it if it is packed, or set data.encoding")


def _read_text(
    file: TextIO, format: str, suffix: str, settings: DataSettings, notes: list[str]
) -> Iterator[Batch]:
    head = file.read(_HEAD_CHARS)
    file.seek(0)
    _require_text(head)
    if not head.strip():
        return
    format = format or _guess(head, suffix, settings)
    _refuse_unused(format, settings)
    if format in ("csv", "tsv"):
        yield from read_delimited(file, find_layout(head, settings), settings, notes)
    elif format in ("json", "jsonl"):
        notes.append("JSON")
        yield from records.from_records(records.read_json(file, head, settings))
    elif format == "amazon":
        notes.append("Amazon blocks")
        yield from records.from_records(records.read_blocks(lines_of(file, settings)))
    elif format == "fasttext":
        notes.append("fastText lines")
        for lines in batched(line for line in lines_of(file, settings) if not line.isspace()):
            labels = map(_FASTTEXT_LABEL.findall, lines)
            yield {
                BARE_TEXT: [_FASTTEXT_LABEL.sub("", line).strip() for line in lines],
                "label": [found if len(found) > 1 else "".join(found) for found in labels],
            }
    else:
        notes.append("one document a line")
        yield from ({BARE_TEXT: lines} for lines in batched(_lines(lines_of(file, settings))))


def _guess(head: str, suffix: str, settings: DataSettings) -> str:
    if settings.separator or settings.columns:
        return "json" if suffix in (".json", ".jsonl", ".ndjson") else "csv"
    if records.JSON_START.match(head) or suffix in (".json", ".jsonl", ".ndjson"):
        return "json"
    if records.BLOCK_FIELD.match(head.lstrip()):
        return "amazon"
    lines = [line for line in head.split("\n", 100)[:100] if line.strip()]
    labeled = [bool(_FASTTEXT_LABEL.search(line)) for line in lines]
    if suffix in (".csv", ".tsv"):  # A header comes first, and holds no label.
        return "fasttext" if labeled[:1] == [True] and suffix == ".tsv" else "csv"
    if head.lstrip().startswith("__label__") or 2 * sum(labeled) > len(lines):
        return "fasttext"
    return "csv" if is_table(find_layout(head, settings), suffix, settings) else "lines"


def _refuse_unused(format: str, settings: DataSettings) -> None:
    for name, formats in [("separator", ("csv", "tsv")), ("columns", ("csv", "tsv", "xlsx"))]:
        if getattr(settings, name) and format not in formats:
            raise UserError(f"data.{name} does not apply to the format {format}; unset it")


def _lines(file: Iterable[str]) -> Iterator[str]:
    """Blank lines count as documents, so that ids are line numbers. Trailing ones are dropped."""
    waiting: list[str] = []
    for line in file:
        waiting.append(line.removesuffix("\n"))
        if not line.isspace():
            yield from waiting
            waiting.clear()
