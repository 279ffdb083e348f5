"""Matrices and tables in the formats that other programs read."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from es_features.kernels.matrix import Rows
from es_features.kernels.resources import memory_budget


def fits(n_values: int) -> bool:
    """Whether matrices with this many values fit easily in memory, and so can be exported whole."""
    return n_values * 8 < memory_budget() // 4


def write_npz(rows: Rows, path: Path) -> None:
    """Write the format of `scipy.sparse.save_npz`, without the slow import of SciPy."""
    index = np.int32 if len(rows.data) < 2**31 else np.int64
    np.savez(  # compressing would take longer than matching
        path,
        indices=rows.indices.astype(index, copy=False),
        indptr=rows.indptr.astype(index),
        format=b"csr",
        shape=(len(rows), rows.n_columns),
        data=rows.data,
    )


def write_parquet(table: pl.DataFrame, path: Path) -> None:
    # With one chunk and one size of row group, the bytes do not depend on how it was built.
    with path.open("wb") as file:
        table.rechunk().write_parquet(file, compression="snappy", row_group_size=2**18)


def write_libsvm(blocks: Iterable[Rows], y: list[int], path: Path) -> None:
    from sklearn.datasets import dump_svmlight_file

    done = 0
    with path.open("wb") as file:
        for block in blocks:
            labels, done = y[done : done + len(block)], done + len(block)
            dump_svmlight_file(block.csr().copy(), labels, file, zero_based=False)
