"""The separator and header of a text file, and whether it is a table at all."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from es_features.corpus.columns import plain, text_names
from es_features.corpus.formats.grid import SAMPLE_ROWS, Header, Row, find_header, is_blank
from es_features.corpus.settings import DataSettings, as_list
from es_features.errors import UserError

ONE_COLUMN = "\uffff"  # a separator that never occurs, so that commas stay in the text
SEPARATORS = {ONE_COLUMN: "one column", "\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}


class Layout(NamedTuple):
    separator: str
    header: Header
    lines_above: int  # the number of lines before the first data row
    fit: float  # the share of data rows that are as wide as the header, or 0 with one column
    spaced: bool  # a space follows the header's separator, as in prose


def find_layout(head: str, settings: DataSettings) -> Layout:
    csv.field_size_limit(max(csv.field_size_limit(), len(head), 2 * settings.max_document_chars))
    if separator := settings.separator or ("\t" if settings.format == "tsv" else None):
        return _layout(head, separator, settings)
    layouts = [_layout(head, separator, settings) for separator in SEPARATORS]
    if settings.columns:
        return max(layouts[1:], key=lambda x: x.fit) if settings.columns[1:] else layouts[0]
    if _names_the_text(layouts[0].header.cells, settings):
        return layouts[0]

    def plausibility(layout: Layout) -> tuple[bool, int, float]:
        is_prose = layout.spaced and layout.fit < 1
        return layout.header.known > 0 and not is_prose, layout.header.known, layout.fit

    best, lone = max(layouts, key=plausibility), layouts[0].header
    is_weak = best.header.known == 1 and not _names_the_text(best.header.cells, settings)
    if is_weak and lone.known and lone.position < best.header.position:
        doubt = f"{lone.cells[0]!r} may be a title or the header; set data.text"
        return best._replace(header=best.header._replace(doubt=doubt))
    return best


def is_table(layout: Layout, suffix: str, settings: DataSettings) -> bool:
    """Whether a file with no table's suffix is a table. Prose, too, can hold column names."""
    (position, cells, known, _), fit = layout.header, layout.fit
    if layout.header.width < 2:
        if _names_the_text(cells, settings):
            return True
        if not suffix and cells and plain(cells[0]) in text_names(settings):
            raise UserError(
                f"{cells[0]!r} may be a header or a document; set data.format to csv or lines"
            )
        return False
    if layout.spaced:
        return fit == 1 and (known == len(cells) or _names_the_text(cells, settings))
    if position:
        return known > 0 and fit == 1
    if known or (layout.separator == "\t" and cells[0]):
        return known > 1 or fit > 0.5
    return fit == 1 and all(re.fullmatch(r"[A-Za-z_]\w*( \w+)?", cell) for cell in cells)


def _names_the_text(cells: Row, settings: DataSettings) -> bool:
    names = {name.lower() for name in ["text", *as_list(settings.text)]}
    return any(cell.strip().lower() in names for cell in cells)


def _layout(head: str, separator: str, settings: DataSettings) -> Layout:
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=separator != " ")
    rows, ends = [], [0]
    with suppress(csv.Error):  # reading the file for real will name the line
        for row in islice(reader, SAMPLE_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    header = find_header(rows, settings)
    below = [row for row in rows[header.position + 1 :] if not is_blank(row)]
    if len(below) > 1 and not head.endswith("\n") and len(head) > 100_000:
        below.pop()  # The sample may end in the middle of this row.
    fitting = sum(len(row) == len(header.cells) > 1 for row in below)
    above = ends[min(header.position + 1, len(rows))]
    spaced = separator != "\t" and separator + " " in head.split("\n", above)[above - 1]
    return Layout(separator, header, above, fitting / max(1, len(below)), spaced and above > 0)
