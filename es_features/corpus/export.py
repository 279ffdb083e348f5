"""Tables written a batch at a time: Parquet, and CSV that is safe to open in a spreadsheet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from es_features.corpus.formats.batches import BATCH_ROWS

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


@contextmanager
def parquet_writer(path: Path, columns: Sequence[str]) -> Iterator[Callable[[pl.DataFrame], None]]:
    """A function that appends rows of strings. How they are batched does not show in the file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(dict.fromkeys(columns, pa.large_string()))
    waiting = pa.Table.from_batches([], schema)  # `empty_table` would import pandas
    small = ["split", "label", "group"]

    def write(frame: pl.DataFrame) -> None:
        nonlocal waiting
        waiting = pa.concat_tables([waiting, frame.to_arrow().cast(schema)])
        while len(waiting) >= BATCH_ROWS:
            writer.write_table(waiting[:BATCH_ROWS])
            waiting = waiting[BATCH_ROWS:]

    with pq.ParquetWriter(
        path, schema, compression="snappy", use_dictionary=small, write_statistics=small
    ) as writer:
        yield write
        if len(waiting):
            writer.write_table(waiting)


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
