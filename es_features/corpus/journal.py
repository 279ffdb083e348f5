"""A second copy of the labels that were given on the page of `annotate`.

A spreadsheet that saves the labels file writes back the rows that it opened, and so drops those
that were added meanwhile. Each row has a rising number in `entry`, which shows what was dropped.
"""

from pathlib import Path

import polars as pl

ENTRY = pl.col("entry").cast(pl.Float64, strict=False)  # pandas may have written 12 as 12.0


def journal_of(labels: Path) -> Path:
    return labels.resolve().with_name(f"{labels.resolve().name}.journal")


def last_entry(rows: pl.DataFrame) -> int:
    return int(rows.select(ENTRY.max()).item() or 0)


def lost_rows(given: pl.DataFrame, journal: pl.DataFrame) -> pl.DataFrame:
    """The rows of the journal that are newer than all those `given` in the labels file.

    An older row is missing because someone deleted it. And a label that was typed into the file
    stands, unless the page was used to correct that document, which leaves `chosen` empty.
    """
    typed = given.filter(ENTRY.is_null(), pl.col("label").is_not_null())["id"]
    superseded = pl.col("id").is_in(typed.implode()) & pl.col("chosen").is_not_null()
    return journal.filter(last_entry(given) < ENTRY, pl.col("label").is_not_null(), ~superseded)
