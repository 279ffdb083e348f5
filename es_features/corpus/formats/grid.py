"""Rows of cells, from CSV or a spreadsheet: find the header, then keep the rows that hold data."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from es_features.corpus.columns import count_known
from es_features.corpus.formats.batches import Batch, batched
from es_features.corpus.settings import DataSettings

HEADER_SEARCH_ROWS = 30

Row = Sequence[str]


class Header(NamedTuple):
    known: int
    position: int
    cells: Row

    @property
    def width(self) -> int:
        """Cells up to the last named one: some programs end every line with a separator."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell.strip()), default=0)


def find_header(rows: Sequence[Row], settings: DataSettings) -> Header:
    """The first row with the most known names or, with none known, the first of the fullest."""

    def evidence(header: Header) -> tuple[int, int]:
        filled = sum(map(bool, header.cells))
        # A lone cell such as "Reviews" is a title if a wider row is as convincing.
        return header.known, min(filled, 2) if header.known else filled

    headers = (Header(count_known(row, settings), i, row) for i, row in enumerate(rows))
    return max(headers, key=evidence, default=Header(0, 0, []))


def from_rows(header: Header, rows: Iterable[Row], notes: list[str]) -> Iterator[Batch]:
    """Batches of the rows below the header, each of which has at least `header.width` cells."""
    if header.position:
        notes.append(f"header in row {header.position + 1}")
    names: list[str] = []
    for number, cell in enumerate(header.cells[: header.width], 1):
        name = cell.strip() or f"column {number}"
        while name in names:  # Keep both, so that choosing between them is seen to be ambiguous.
            name += "'"
        names.append(name)
    if len(names) > 1:  # Files that were joined end to end repeat their header.
        rows = (row for row in rows if row != header.cells and not is_blank(row))
    for batch in batched(rows):
        yield dict(zip(names, zip(*batch, strict=False), strict=False))


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))
