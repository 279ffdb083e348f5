"""Rows of cells, from CSV or a spreadsheet: find the header, then keep the rows that hold data."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_low, mode
from typing import NamedTuple

from es_features.corpus.columns import count_known, listed, plain
from es_features.corpus.formats.batches import Batch, Repeated, batched
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

SAMPLE_ROWS = 100

Row = Sequence[str]


class Header(NamedTuple):
    position: int  # -1 when the names come from data.columns
    cells: Row
    known: int
    is_doubtful: bool = False

    @property
    def width(self) -> int:
        return _span(self.cells)


def find_header(rows: Sequence[Row], settings: DataSettings) -> Header:
    """The first row that can be a header. The search never passes a row that fills the table."""
    if settings.columns:
        return Header(-1, settings.columns, count_known(settings.columns, settings))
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
    # One usual name proves little beside a number, or a value that comes again in its column.
    below = [row for row in rows[header.position + 1 :] if row != header.cells]
    recurs = any(a and a == b for row in below for a, b in zip(row, header.cells, strict=False))
    return header._replace(is_doubtful=recurs or any(map(str.isdigit, header.cells)))


def from_rows(header: Header, rows: Iterable[Row], notes: list[str]) -> Iterator[Batch]:
    """Batches of the rows below the header, each of which has at least `header.width` cells."""
    if header.is_doubtful:
        raise UserError(
            f"{listed(header.cells)} may be data; set data.text if it is the header, "
            "or data.columns if the file has no header"
        )
    if header.position > 0:
        notes.append(f"header in row {header.position + 1}")
    places: dict[str, list[int]] = {}
    for place, cell in enumerate(header.cells[: header.width]):
        places.setdefault(cell.strip() or f"column {place + 1}", []).append(place)
    rows = iter(rows)
    if header.width > 1:  # Files that were joined end to end repeat their header.
        rows = (row for row in rows if row != header.cells and not is_blank(row))
    first = list(islice(rows, 2))
    if header.position < 0 and first and count_known(first[0], DataSettings()) > 1:
        if list(map(plain, first[0])) != list(map(plain, header.cells)):
            raise UserError(
                f"{listed(first[0])} is a header; unset data.columns, or remove the row"
            )
        del first[0]
    if extra := max((i for i, row in enumerate(first, 1) if _is_survey(row, header)), default=0):
        notes.append(f"{extra} more header row(s) skipped")
    for batch in batched(chain(first[extra:], rows)):
        columns = list(zip(*batch, strict=False))
        yield {
            name: Repeated(columns[i] for i in at) if at[1:] else columns[at[0]]
            for name, at in places.items()
        }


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


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _span(row: Row) -> int:
    """Cells up to the last filled one: some programs end every line with a separator."""
    return max((i for i, cell in enumerate(row, 1) if cell.strip()), default=0)
