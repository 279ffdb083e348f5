"""What matching leaves: a vocabulary, and raw scores that can be memory-mapped by rows."""

from collections.abc import Iterable
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import are_indices, are_offsets
from es_features.kernels.matrix import Rows
from es_features.kernels.threads import run_all
from es_features.progress import progress
from es_features.skipgrams.vocabulary import ARRAYS, Vocabulary
from es_features.store.folder import Draft, Folder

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


def write_test_tokens(draft: Draft, tokens: Tokens) -> None:
    used = np.zeros(len(tokens.lemmas), bool)
    used[tokens.ids] = True
    draft.json("test.lemmas", list(compress(tokens.lemmas, used)))
    draft.append("test.ids", (np.cumsum(used, dtype=np.int32) - 1)[tokens.ids], np.int32)
    draft.append("test.offsets", tokens.offsets, np.int64)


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
        return self._checked(split).rows(0, len(self.rows(split)))

    def mined(self) -> Rows:
        """The training rows, then the sample of the unlabeled split that was mined with them."""
        return self._checked("train")

    def test_tokens(self) -> Tokens | None:
        """Subwords need the lemmas that have no column too. Format 1 did not keep them."""
        if "test.ids.int32" not in self.folder.files:
            return None
        ids = self.folder.array("test.ids", np.int32)
        offsets = self.folder.array("test.offsets", np.int64)
        tokens = Tokens(ids, offsets, self.folder.json("test.lemmas"))
        if not (are_indices(ids, len(tokens.lemmas)) and are_offsets(offsets, len(ids))):
            raise self.folder.damaged("test.ids.int32")
        return tokens

    def _checked(self, split: str) -> Rows:
        rows, more = read_matrix(self.folder, split), self.meta.get("unlabeled", 0)
        if not rows.is_sound() or len(rows) != len(self.rows(split)) + more * (split == "train"):
            raise self.folder.damaged(f"{split}.indices.int32")
        return rows
