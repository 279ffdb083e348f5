"""What matching leaves: a vocabulary, and raw scores that can be memory-mapped by rows."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from es_features.matrix import Rows
from es_features.progress import progress
from es_features.skipgrams.vocabulary import ARRAYS, Vocabulary
from es_features.store.folder import Draft, Folder
from es_features.threads import run_all

if TYPE_CHECKING:
    import polars as pl

ROWS = "rows.parquet"
_CSR = {"data": np.float32, "indices": np.int32, "indptr": np.int64}


def write_vocabulary(draft: Draft, vocabulary: Vocabulary) -> None:
    draft.json("lemmas", vocabulary.lemmas)
    draft.meta |= {"columns": len(vocabulary), "n_documents": vocabulary.n_documents}
    for name, dtype in ARRAYS.items():
        draft.append(name, getattr(vocabulary, name), dtype)


def read_vocabulary(folder: Folder) -> Vocabulary:
    arrays = {name: np.array(folder.array(name, dtype)) for name, dtype in ARRAYS.items()}
    vocabulary = Vocabulary(folder.json("lemmas"), n_documents=folder.meta["n_documents"], **arrays)
    if not vocabulary.is_sound() or len(vocabulary) != folder.meta["columns"]:
        raise folder.damaged("(its vocabulary)")
    return vocabulary


def write_matrix(draft: Draft, split: str, blocks: Iterable[Rows], n_rows: int | None) -> None:
    def append(*arrays: Any) -> None:
        for (part, dtype), values in zip(_CSR.items(), arrays, strict=True):
            draft.append(f"{split}.{part}", values, dtype)

    size = 0
    append([], [], [0])
    with progress(f"Matching {split}", n_rows) as bar:
        for block in blocks:
            append(block.data, block.indices, block.indptr[1:] + size)
            size += len(block.data)
            bar.update(len(block))
    draft.meta.setdefault("values", {})[split] = size


def read_matrix(folder: Folder | Draft, name: str) -> Rows:
    # In threads, since opening an array verifies its checksum.
    data, indices, indptr = run_all(lambda part: folder.array(f"{name}.{part}", _CSR[part]), _CSR)
    return Rows(data, indices, indptr, folder.meta["columns"])


class Scores:
    def __init__(self, path: Path) -> None:
        self.folder = Folder(path, "scores")
        self.meta = self.folder.meta

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.folder)

    def rows(self, split: str) -> "pl.DataFrame":
        import polars as pl

        return pl.read_parquet(self.folder.file(ROWS), glob=False).filter(split=split)

    def matrix(self, split: str) -> Rows:
        rows = read_matrix(self.folder, split)
        if not rows.is_sound() or len(rows) != len(self.rows(split)):
            raise self.folder.damaged(f"{split}.indices.int32")
        return rows
