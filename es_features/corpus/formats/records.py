"""Formats in which every record names its fields: JSON, JSON Lines and Amazon's 2013 blocks."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from es_features.errors import UserError

Record = dict[str, Any]

JSON_START = re.compile(r"""\s*(\[\s*(\{|"|\]\s*$)|\{\s*["'}])""")
BLOCK_FIELD = re.compile(r"((?:product|review)/\w+): ?")

_VALUE_START = re.compile(r"[^ \t\r\n]")
# Numbers stay as they were written, so that long ids keep every digit.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
)


def read_json(file: TextIO, head: str) -> Iterator[Record]:
    """JSON Lines is streamed; JSON that spreads a value over lines has to be read whole."""
    first_line = head.lstrip().partition("\n")[0].rstrip()
    spread = first_line.startswith("[") or first_line.endswith(("{", "[", ","))
    for line, text in [(1, file.read())] if spread else enumerate(file, 1):
        for value in _values(text, line):
            for record in _unwrap(value):
                if not isinstance(record, dict):
                    where = "an item" if spread else f"line {line}"
                    raise UserError(f'{where} is not a JSON object like {{"text": "..."}}')
                yield record


def _values(text: str, line: int) -> Iterator[Any]:
    end = 0
    try:
        while start := _VALUE_START.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            yield value
    except json.JSONDecodeError as error:
        line += text.count("\n", 0, min(error.pos, len(text) - 1))
        raise UserError(f"line {line} is not JSON ({error.msg.removesuffix(' at')})") from None
    except RecursionError:
        raise UserError(f"the JSON at line {line} is nested too deeply") from None


def _unwrap(value: Any) -> list[Any]:
    """The records in one value: an array, an array under a lone key, or the value itself."""
    if isinstance(value, dict) and len(value) == 1:
        [inner] = value.values()
        value = inner if isinstance(inner, list) else value
    return value if isinstance(value, list) else [value]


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
