"""CSV that is safe to open in a spreadsheet."""

from typing import BinaryIO

import polars as pl

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def write_csv(frame: pl.DataFrame, file: BinaryIO, header: bool = True) -> None:
    """Write UTF-8 CSV, with an apostrophe before any text that would run as a formula."""
    if header:  # Column names can come from the user's labels, so they are defused like any cell.
        write_csv(pl.DataFrame([frame.columns], orient="row"), file, header=False)
    cells = [
        _defuse(column.cast(pl.String))
        if column.dtype in (pl.String, pl.Categorical, pl.Enum)
        else column
        for column in frame
    ]
    # Writing the bytes ourselves lets a closed pipe or a full disk raise Python's usual errors.
    file.write(pl.DataFrame(cells).write_csv(include_header=False).encode())


def _defuse(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return pl.select(
        pl.when(risky).then("'" + cells).otherwise(cells).alias(cells.name)
    ).to_series()
