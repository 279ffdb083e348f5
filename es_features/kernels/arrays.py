"""The arrays that pass between stages. Ragged ones are a flat array plus offsets."""

import os
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


def runs(offsets: Ints, size: int) -> list[tuple[int, int]]:
    """Split the rows into (start, stop) ranges that hold about `size` items each."""
    cuts = np.searchsorted(offsets, np.arange(size, offsets[-1], size)).tolist()
    return list(pairwise(sorted({0, *cuts, len(offsets) - 1})))


def are_offsets(offsets: Ints, size: int) -> bool:
    ends = len(offsets) > 0 and offsets[0] == 0 and offsets[-1] == size
    return bool(ends and (offsets[1:] >= offsets[:-1]).all())


def are_indices(indices: Ints, size: int) -> bool:
    # Read as unsigned, a negative index is a huge one.
    return not len(indices) or bool(indices.view(np.uint32).max() < size)


def mapped(path: Path, dtype: Any) -> Any:
    """The file's content as a read-only array."""
    with path.open("rb") as file:
        return _mapped(file, dtype)


def spilled(parts: Iterable[Any], dtype: Any, folder: Path | None = None) -> Any:
    """Concatenate arrays in a memory-mapped temporary file, so that they need not fit in memory."""
    with TemporaryFile(dir=folder) as file:
        file.writelines(part.data for part in parts)
        return _mapped(file, dtype)


def _mapped(file: IO[bytes], dtype: Any) -> Any:
    """Map an open file as an array, which stays valid after the file is closed."""
    if not file.seek(0, os.SEEK_END):
        return np.frombuffer(b"", dtype)  # an empty file cannot be mapped
    return np.asarray(np.memmap(file, dtype, "r"))
