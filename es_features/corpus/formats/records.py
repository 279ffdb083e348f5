"""Formats in which every record names its fields: JSON, JSON Lines and Amazon's 2013 blocks."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

import polars as pl

from es_features.corpus.columns import count_known
from es_features.corpus.formats.batches import Batch, Repeated, batched
from es_features.corpus.formats.decoding import lines_of, longest_record
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

Record = dict[str, Any]

JSON_START = re.compile(r"""\s*(\[\s*(\{|"|\]\s*$)|\{\s*["'}])""")
BLOCK_FIELD = re.compile(r"((?:product|review)/\w+): ?")

_MOST_CHARS = 1_000_000_000  # the limit for JSON that has to be read whole
_VALUE_START = re.compile(r"[^ \t\r\n]")
# Numbers stay as they were written, so that long ids keep every digit.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
)


@dataclass
class _Field:
    """One field of a batch of records. Only the fields that are used get looked up."""

    records: list[Record]
    path: str

    def __iter__(self) -> Iterator[Any]:
        return (_at(record, self.path) for record in self.records)


def from_records(records: Iterable[Record]) -> Iterator[Batch]:
    """Records may each lack some fields. A batch has every field that was seen so far."""
    names: dict[str, None] = {}
    for batch in batched(records):
        names |= dict.fromkeys(name for record in batch for name in _paths(record))
        yield {name: _Field(batch, name) for name in names}


def records_of(batch: Batch) -> Iterable[Record]:
    """The rows of any batch as records."""
    columns: list[Any] = [
        map(list, zip(*c, strict=True)) if isinstance(c, Repeated) else c for c in batch.values()
    ]
    if columns and isinstance(columns[0], _Field):
        return columns[0].records
    columns = [c.to_list() if isinstance(c, pl.Series) else c for c in columns]
    return (dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True))


def _paths(record: Record) -> Iterator[str]:
    """The dotted path of each field, through objects and arrays of objects."""
    for key, value in record.items():
        inner = value[0] if value and type(value) is list else value
        if type(inner) is dict:
            yield from (f"{key}.{path}" for path in _paths(inner))
        else:
            yield key


def _at(node: Any, path: str) -> Any:
    if type(node) is list:  # A path through several arrays gives one flat list.
        found = (_at(item, path) for item in node)
        return [leaf for value in found for leaf in (value if type(value) is list else [value])]
    if type(node) is not dict:
        return None
    if path in node:
        return node[path]
    key = next((key for key in node if path.startswith(f"{key}.")), None)
    return None if key is None else _at(node[key], path[len(key) + 1 :])


def read_json(file: TextIO, head: str, settings: DataSettings) -> Iterator[Record]:
    """JSON Lines is streamed; JSON that spreads a value over lines has to be read whole."""
    first_line = head.lstrip().partition("\n")[0].rstrip()
    spread = first_line.startswith("[") or first_line.endswith(("{", "[", ","))
    alone = spread or "\n" not in head.strip()
    for line, text in (
        [(1, _whole(file, settings))] if alone else enumerate(lines_of(file, settings), 1)
    ):
        for value in _values(text, line):
            for record in _unwrap(value, settings if alone else None):
                if not isinstance(record, dict):
                    where = "an item" if spread else f"line {line}"
                    raise UserError(f'{where} is not a JSON object like {{"text": "..."}}')
                yield record


def _whole(file: TextIO, settings: DataSettings) -> str:
    """Measure the file before reading it, so that one that is too large takes no memory."""
    size = since_record = 0
    while part := file.read(1 << 20):
        size += len(part)
        since_record = len(part) - part.rfind("}") if "}" in part else since_record + len(part)
        if since_record > longest_record(settings):
            raise UserError("a record is far longer than data.max_document_chars; shorten it")
        if size > _MOST_CHARS:
            raise UserError(
                f"it has over {_MOST_CHARS:,} characters; save it with one record a line"
            )
    file.seek(0)
    return file.read()


def _values(text: str, line: int) -> Iterator[Any]:
    end = 0
    try:
        while start := _VALUE_START.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            yield value
    except json.JSONDecodeError as error:
        line += text.count("\n", 0, min(error.pos, len(text) - 1))
        cause = error.msg.removesuffix(" at")
        raise UserError(f"line {line} is not JSON ({cause}); mend it, or set data.format") from None


def _unwrap(value: Any, settings: DataSettings | None) -> list[Any]:
    """The records in one value: an array, the one array in an API's reply, or the value itself.

    `settings` is given only when the value is the whole file. An object that has none of the known
    column names is then taken for a reply, and otherwise for a single record.
    """
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    arrays = [v for v in value.values() if type(v) is list and all(type(i) is dict for i in v[:1])]
    if len(arrays) != 1:
        return [value]
    scalars = [key for key in value if value[key] is not arrays[0]]
    is_reply = settings and arrays[0] and not count_known(_paths(value), settings)
    return arrays[0] if not scalars or is_reply else [value]


def read_blocks(lines: Iterable[str]) -> Iterator[Record]:
    """`review/text: ...` lines. The published files break some values over several lines."""
    record: dict[str, str] = {}
    name, after_blank = "", False
    for line in lines:
        if field := BLOCK_FIELD.match(line):
            name = field[1]
            if record and (after_blank or name in record):
                yield record
                record = {}
            record[name] = line[field.end() :].rstrip()
        elif record and not line.isspace():
            record[name] += "\n" + line.rstrip()
        after_blank = line.isspace()
    if record:
        yield record
