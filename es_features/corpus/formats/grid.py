"""Rows of cells, from CSV or a spreadsheet: find the header, then keep the rows that hold data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_low, mode
from typing import NamedTuple

from es_features.corpus.columns import count_known, listed, plain, text_names
from es_features.corpus.formats.batches import Batch, Repeated, batched
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

SAMPLE_ROWS = 100

Row = Sequence[str]

# Matched against a row's filled cells, joined by tabs.
_UNITS = re.compile(r"((-+|\[[^\t]{1,9}\]|\([^\t]{1,9}\))(\t|$))+")
_TOTALS = re.compile(r"(grand )?(totals?|sum):?(\t[-+\d.,% ]+)+", re.I)


class Header(NamedTuple):
    position: int  # -1 when the names come from data.columns
    cells: Row
    known: int  # how many of the cells are known column names
    doubt: str = ""  # if not empty, the error to raise should this header be used

    @property
    def width(self) -> int:
        return _span(self.cells)


def find_header(rows: Sequence[Row], settings: DataSettings) -> Header:
    """The row that is most like a header. The search ends at the first row that is full."""
    if settings.columns:
        return _given_header(rows, settings.columns, settings)
    if not (used := [row for row in rows if not is_blank(row)]):
        return Header(0, [], 0)
    width, span = mode(map(len, reversed(used))), median_low(map(_span, used))
    full = max(_filled(row) for row in used if len(row) == width)
    candidates = []
    for position, row in enumerate(rows):
        known = count_known(row, settings)
        # A title has fewer cells than the table. So has a header that leaves a column unnamed.
        if _filled(row) >= full or _span(row) >= span or known > 1:
            candidates.append(Header(position, row, known))
        if _filled(row) >= full:
            break
    # pandas leaves the first cell of a header empty.
    header = max(candidates, key=lambda h: (h.known, _filled(h.cells) + (not h.cells[0])))
    if header.known != 1 or settings.text or len(header.cells) == 1:
        return header
    # A row with just one known name may be data, if it also holds a number or a value that recurs
    # further down its column.
    below = [row for row in rows[header.position + 1 :] if row != header.cells]
    recurs = any(a and a == b for row in below for a, b in zip(row, header.cells, strict=False))
    if recurs or any(map(str.isdigit, header.cells)):
        doubt = "may be data; set data.text if it is the header, or data.columns if there is none"
        return header._replace(doubt=f"{listed(header.cells)} {doubt}")
    return header


def _given_header(rows: Sequence[Row], names: Row, settings: DataSettings) -> Header:
    """With data.columns the first row is data, unless it holds those very names."""
    header = Header(-1, names, count_known(names, settings))
    first, *below = [row for row in rows if not is_blank(row)] or [[]]
    if list(map(plain, first)) == list(map(plain, names)):
        return header._replace(position=rows.index(first))
    is_title = _span(first) == 1 and plain(names[0]) not in text_names(settings)
    is_title &= all(_filled(row) > 1 and row[:1] != first[:1] for row in below) and bool(below)
    if is_title or count_known(first, DataSettings()) > 1:
        doubt = "is a header or a title; remove the row, or unset data.columns"
        return header._replace(doubt=f"{listed(first)} {doubt}")
    return header


def from_rows(header: Header, rows: Iterable[Row], notes: list[str]) -> Iterator[Batch]:
    """Batches of the rows below the header, each of which has at least `header.width` cells."""
    if header.doubt:
        raise UserError(header.doubt)
    if header.position > 0:
        notes.append(f"header in row {header.position + 1}")
    places: dict[str, list[int]] = {}
    for place, cell in enumerate(header.cells[: header.width]):
        places.setdefault(cell.strip() or f"column {place + 1}", []).append(place)
    rows = iter(rows)
    if header.width > 1:  # Files that were joined end to end repeat their header.
        rows = (row for row in rows if row != header.cells and not is_blank(row))
    first = list(islice(rows, 2))
    if first and header.width > 1 and _UNITS.fullmatch(_joined(first[0])):
        raise UserError(f"the first row, {listed(first[0])}, looks like units; remove it")
    if extra := max((i for i, row in enumerate(first, 1) if _is_survey(row, header)), default=0):
        notes.append(f"{extra} more header row(s) skipped")
    batch: list[Row] = [[]]
    for batch in batched(chain(first[extra:], rows)):
        columns = list(zip(*batch, strict=False))
        yield {
            name: Repeated(columns[i] for i in at) if at[1:] else columns[at[0]]
            for name, at in places.items()
        }
    if _TOTALS.fullmatch(_joined(batch[-1])):
        raise UserError(f"the last row, {listed(batch[-1])}, looks like totals; remove it")


def _is_survey(row: Row, header: Header) -> bool:
    """Whether this is one of the extra header rows of Qualtrics or SurveyMonkey."""
    return any(
        cell.startswith('{"ImportId"')
        or cell == "Open-Ended Response"
        or plain(cell) == plain(name) in ("startdate", "enddate", "recordeddate", "responseid")
        or (name, cell) == ("V1", "ResponseID")
        for name, cell in zip(header.cells, row, strict=False)
    )


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def _joined(row: Row) -> str:
    return "\t".join(filter(None, map(str.strip, row)))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _span(row: Row) -> int:
    """The width without trailing empty cells, since some programs end lines with a separator."""
    return max((i for i, cell in enumerate(row, 1) if cell.strip()), default=0)
