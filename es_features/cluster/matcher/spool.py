"""Scores on disk, written column by column and read back as blocks of rows."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Floats, Ints, mapped, runs
from es_features.kernels.compiled import kernel
from es_features.kernels.matrix import Rows

BLOCK = 2**24  # non-zeros in a block of rows


class SparseColumns(NamedTuple):
    """A run of columns, in compressed sparse column form."""

    sizes: Ints  # int32
    rows: Ints  # int32, ascending within a column
    scores: Floats  # float32


class Spool:
    """Three files that only grow. `sizes` is written last, so it says what survived a crash."""

    def __init__(self, folder: Path, boundaries: Ints) -> None:
        """Resume from the last of the column numbers `boundaries` that the files hold in full."""
        folder.mkdir(exist_ok=True)
        self._paths = {name: folder / name for name in ("rows", "scores", "sizes")}
        for path in self._paths.values():
            path.touch()
        held = {name: path.stat().st_size // 4 for name, path in self._paths.items()}
        ends = np.cumsum(np.fromfile(self._paths["sizes"], np.int32, held["sizes"]), dtype=np.int64)
        whole = np.searchsorted(ends, min(held["rows"], held["scores"]), "right")
        self.columns = int(boundaries[boundaries <= whole][-1])
        hits = int(ends[self.columns - 1]) if self.columns else 0
        for name, path in self._paths.items():
            os.truncate(path, 4 * (self.columns if name == "sizes" else hits))

    def append(self, columns: SparseColumns) -> None:
        for name, path in self._paths.items():
            try:
                with path.open("ab") as file:
                    file.write(getattr(columns, name).data)
            except OSError as error:
                raise UserError(
                    f"cannot write {path} ({error.strerror}): free some space, then run again"
                ) from None
        self.columns += len(columns.sizes)

    def read(self) -> SparseColumns:
        """What has been written so far, memory-mapped."""
        return SparseColumns(
            mapped(self._paths["sizes"], np.int32),
            mapped(self._paths["rows"], np.int32),
            mapped(self._paths["scores"], np.float32),
        )

    def blocks(self, rows: range) -> Iterator[Rows]:
        columns = self.read()
        ends = np.cumsum(columns.sizes, dtype=np.int64)
        cursors = ends - columns.sizes
        sizes = np.zeros(len(rows), np.int64)
        _count(columns.rows, cursors, ends, rows.start, sizes)
        offsets = np.append(0, np.cumsum(sizes))
        for start, stop in runs(offsets, BLOCK):
            indptr = offsets[start : stop + 1] - offsets[start]
            data, indices = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)
            places = indptr[:-1].copy()
            _transpose(*columns[1:], cursors, ends, rows.start + start, places, data, indices)
            yield Rows(data, indices, indptr, len(ends))


@kernel
def _count(rows: Ints, cursors: Ints, ends: Ints, first: int, sizes: Ints) -> None:
    """Count the non-zeros of the rows from `first` on, and move each column's cursor to them."""
    for column in range(len(ends)):
        for i in range(cursors[column], ends[column]):
            if rows[i] < first:
                cursors[column] = i + 1
            elif rows[i] - first < len(sizes):
                sizes[rows[i] - first] += 1


@kernel
def _transpose(
    rows: Ints,
    scores: Floats,
    cursors: Ints,
    ends: Ints,
    first: int,
    places: Ints,
    data: Floats,
    indices: Ints,
) -> None:
    """Copy the rows from `first` on to their `places`, and move the cursors past them."""
    for column in range(len(ends)):
        i = cursors[column]
        while i < ends[column] and 0 <= rows[i] - first < len(places):
            place = places[rows[i] - first]
            data[place], indices[place] = scores[i], column
            places[rows[i] - first] += 1
            i += 1
        cursors[column] = i
