"""CSV and TSV.

The standard library parses them, because it refuses a stray quotation mark. The other fast parsers
silently merge rows there.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, TextIO

from es_features.corpus.formats.batches import Batch
from es_features.corpus.formats.decoding import lines_of
from es_features.corpus.formats.grid import Row, from_rows, is_blank
from es_features.corpus.formats.layout import SEPARATORS, Layout
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

# A way of quoting is trusted once it has read this many lines that have a quoted cell.
ENOUGH_QUOTED_LINES = 1000

Quoting = Literal["doubled", "backslash", "none"]
QUOTINGS: tuple[Quoting, ...] = ("doubled", "backslash", "none")


def read_delimited(
    file: TextIO, layout: Layout, settings: DataSettings, notes: list[str]
) -> Iterator[Batch]:
    def from_the_start() -> Iterator[str]:
        file.seek(0)
        return lines_of(file, settings)

    # If no way of quoting fits, the usual way gives the most helpful error.
    quoting = next((way for way in QUOTINGS if _fits(from_the_start(), layout, way)), QUOTINGS[0])
    notes.append(SEPARATORS.get(layout.separator, f"separated by {layout.separator!r}"))
    yield from from_rows(layout.header, _rows(from_the_start(), layout, quoting), notes)


def _fits(file: Iterable[str], layout: Layout, quoting: Quoting) -> bool:
    """Whether this way of quoting reads the file without contradiction."""
    quoted_lines = 0

    def lines() -> Iterator[str]:
        nonlocal quoted_lines
        for line in file:
            quoted_lines += line.startswith('"') or layout.separator + '"' in line
            yield line

    try:
        for row in _rows(lines(), layout, quoting):
            if any(_is_misread(cell, layout.separator, quoting) for cell in row):
                return False
            if quoted_lines > ENOUGH_QUOTED_LINES:
                break
    except UserError:
        return False
    return True


def _is_misread(cell: str, separator: str, quoting: Quoting) -> bool:
    if quoting == "none":  # Escaped marks inside a quoted cell show that the file does quote.
        return cell[:1] == cell[-1:] == '"' and ('""' in cell[1:-1] or '\\"' in cell)
    # In plain TSV, two stray marks pair up and swallow the rows between them.
    return separator == "\t" and "\n" in cell and "\t" in cell


def _rows(lines: Iterable[str], layout: Layout, quoting: Quoting) -> Iterator[Row]:
    """The rows below the header, all checked to be as wide as it is."""
    above, width = layout.lines_above, layout.header.width
    lines = islice(lines, above, None)
    if quoting == "backslash":  # csv's own escapechar would eat every other backslash too.
        lines = (re.sub(r'\\([\\"])', _unescape, line) for line in lines)
    reader = csv.reader(
        lines,
        delimiter=layout.separator,
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        skipinitialspace=layout.separator != " ",
        strict=True,
    )
    line = above + 1
    try:
        for row in reader:
            if len(row) >= width and is_blank(row[width:]):
                yield row
            elif not is_blank(row):
                raise UserError(
                    f"line {line} has {len(row)} cell(s) where the header has {width}; add any "
                    "missing cell, quote text that holds a separator or line break, or set "
                    "data.separator (or data.columns, if the file has no header)"
                )
            line = above + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise UserError(
                f"line {line} has an unclosed quotation mark, or a cell longer than "
                "data.max_document_chars; close the mark, or raise that setting"
            ) from None
        raise UserError(
            f"line {line} has a stray or unclosed quotation mark; close it, "
            'or write it as "" inside a quoted cell'
        ) from None


def _unescape(match: re.Match[str]) -> str:
    return '""' if match[1] == '"' else match[1]
