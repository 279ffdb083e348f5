"""Labels that changed after their documents were published, which need not be sent again.

A generation's documents are read-only, so the changes lie in its mapping, where colleagues find
them too. The job keeps the labels that it published, and so finds the changes with no search.
"""

from contextlib import suppress
from pathlib import Path

import polars as pl

from es_features.cluster.published.generations import Generation
from es_features.store import folder

_MOST = 2_000  # Every node keeps the mapping in memory, so more changes are published anew.


def fixed_part(rows: pl.DataFrame, content: str) -> str:
    """A digest of all that is published of the documents, apart from their labels."""
    return folder.digest(content, rows.drop("label").write_csv())


def find(rows: pl.DataFrame, live: Generation, note: Path) -> list[tuple[int, str | None]] | None:
    """The rows whose label is not the published one. None if they are too many, or not known."""
    with suppress(OSError, pl.exceptions.PolarsError):
        published = pl.read_parquet(note.read_bytes())[live.name]
        changed = rows.select("label").with_row_index().filter(rows["label"].ne_missing(published))
        return changed.rows() if len(changed) <= _MOST else None
    return None


def remember(rows: pl.DataFrame, generation: Generation, note: Path) -> None:
    with folder.writing_file(note) as file:
        rows.select(pl.col("label").alias(generation.name)).write_parquet(file)
