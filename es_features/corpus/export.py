"""Tables written a batch at a time. No format lets a spreadsheet run a cell as a formula."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TypeVar

import polars as pl

from es_features.corpus.formats.batches import BATCH_ROWS
from es_features.errors import UserError

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
# Many ids look like "-a1" or "@bob". Such a cell has no bracket, so it cannot call a function.
_NAME = r"^[+\-@][\p{L}\p{N}_.\-]*$"
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARS = 1_048_576, 16_384, 32_767
log = logging.getLogger(__name__)

Cells = TypeVar("Cells", pl.Series, pl.Expr)

#: Writes at least one batch of rows. All batches have the same columns.
TableWriter = Callable[[Iterable[pl.DataFrame], IO[bytes]], None]


def write_parquet(frames: Iterable[pl.DataFrame], file: Path | IO[bytes]) -> None:
    """Write at least one batch of rows. They wait on disk, so memory does not grow with them."""
    with TemporaryDirectory(dir=file.parent if isinstance(file, Path) else None) as scratch:
        parts: list[Path] = []
        for frame in frames:
            parts.append(Path(scratch, str(len(parts))))
            frame.write_ipc(parts[-1], compression="uncompressed")
        table, whole = pl.scan_ipc(parts, glob=False), Path(scratch, "whole")
        table.sink_parquet(whole, compression="snappy", row_group_size=BATCH_ROWS)
        if isinstance(file, Path):
            whole.replace(file)
        else:
            with whole.open("rb") as written:
                shutil.copyfileobj(written, file)


def table_writer(suffix: str) -> TableWriter:
    writers: dict[str, TableWriter] = {
        ".csv": _csv,
        ".jsonl": _jsonl,
        ".parquet": write_parquet,
        ".xlsx": _xlsx,
    }
    if suffix.lower() not in writers:
        raise UserError(f"The name of --output must end in one of: {' '.join(writers)}.")
    return writers[suffix.lower()]


def write_csv(frame: pl.DataFrame, file: IO[bytes], header: bool = True) -> int:
    """Write UTF-8 CSV, with an apostrophe before any text that would run as a formula.

    Returns the number of cells that got an apostrophe.
    """
    # Column names can come from the user's labels, so they are guarded like any cell.
    names = pl.DataFrame([frame.columns], orient="row")
    guarded = write_csv(names, file, header=False) if header else 0
    columns = _flat(frame).get_columns()
    for i, cells in enumerate(columns):
        if cells.dtype == pl.String:
            risky = cells.str.contains(_FORMULA) & ~cells.str.contains(f"{_NUMBER}|{_NAME}")
            columns[i] = ("'" + cells).zip_with(risky.fill_null(False), cells).alias(cells.name)
            guarded += int(risky.sum())
    # Writing the bytes ourselves lets a closed pipe or a full disk raise Python's usual errors.
    file.write(pl.DataFrame(columns).write_csv(include_header=False).encode())
    return guarded


def unguarded(cells: Cells) -> Cells:
    """The cells without the apostrophe that `write_csv` puts before a formula."""
    return cells.str.replace(f"^'{_FORMULA[1:]}", "${1}")


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Categories as text, and lists as text with commas."""
    return pl.DataFrame(
        [
            cells.cast(pl.List(pl.String)).list.join(",")
            if cells.dtype == pl.List
            else cells.cast(pl.String)
            if cells.dtype in (pl.Categorical, pl.Enum)
            else cells
            for cells in frame
        ]
    )


def _csv(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    if guarded := sum(write_csv(frame, file, header=not i) for i, frame in enumerate(frames)):
        log.warning(
            "warning: %s got a leading apostrophe, or a spreadsheet would run a formula. "
            "For exact values, use --output with .jsonl, .parquet or .xlsx.",
            "1 cell" if guarded == 1 else f"{guarded:,} cells",
        )


def _jsonl(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    file.writelines(frame.write_ndjson().encode() for frame in frames)


def _xlsx(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with TemporaryDirectory() as scratch:
        book = Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet, text = book.add_worksheet(), book.add_format({"num_format": "@"})
        try:
            for row, cells in enumerate(_sheet_rows(frames)):
                for column, cell in enumerate(cells):
                    if isinstance(cell, str):
                        sheet.write_string(row, column, cell, text)
                    elif cell is not None:
                        sheet.write(row, column, cell)
        finally:
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None  # the OSError that it wraps


def _sheet_rows(frames: Iterable[pl.DataFrame]) -> Iterator[Sequence[object]]:
    rows = 1
    for i, frame in enumerate(map(_flat, frames)):
        rows += frame.height
        texts = [cells for cells in frame if cells.dtype == pl.String]
        too_long = any((cells.str.len_chars() > _EXCEL_CHARS).any() for cells in texts)
        if too_long or rows > _EXCEL_ROWS or frame.width > _EXCEL_COLUMNS:
            raise UserError(
                f"A worksheet holds {_EXCEL_ROWS:,} rows, {_EXCEL_COLUMNS:,} columns and "
                f"{_EXCEL_CHARS:,} characters in a cell. Write .csv, .jsonl or .parquet."
            )
        if not i:
            yield frame.columns
        yield from frame.fill_nan(None).iter_rows()
