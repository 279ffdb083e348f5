"""The stored result of matching: a vocabulary, and raw scores that are memory-mapped by rows."""

from collections.abc import Iterable
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Ints, are_indices, are_offsets
from es_features.kernels.matrix import Rows
from es_features.kernels.threads import run_all
from es_features.progress import progress
from es_features.skipgrams.vocabulary import Vocabulary
from es_features.store.folder import Draft, Folder

if TYPE_CHECKING:
    import polars as pl

ROWS = "rows.parquet"
MATCHED = ["train", "test"]  # the splits that get a matrix
_BATCH_TOKENS = 2**24
_CSR = {"data": np.float32, "indices": np.int32, "indptr": np.int64}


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


def write_tokens(draft: Draft, split: str, tokens: Tokens) -> None:
    used = np.zeros(len(tokens.lemmas), bool)
    used[tokens.ids] = True
    numbers = np.cumsum(used, dtype=np.int32) - 1
    draft.json(f"{split}.lemmas", list(compress(tokens.lemmas, used)))
    for start in range(0, len(tokens.ids) + 1, _BATCH_TOKENS):
        draft.append(f"{split}.ids", numbers[tokens.ids[start : start + _BATCH_TOKENS]], np.int32)
    draft.append(f"{split}.offsets", tokens.offsets, np.int64)


def read_matrix(folder: Folder | Draft, name: str) -> Rows:
    # Opening an array verifies its checksum, so the three are opened in parallel.
    data, indices, indptr = run_all(lambda part: folder.array(f"{name}.{part}", _CSR[part]), _CSR)
    return Rows(data, indices, indptr, folder.meta["columns"])


class Scores:
    def __init__(self, path: Path) -> None:
        self.folder = Folder(path, "scores")
        self.meta = self.folder.meta

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.read(self.folder)

    def rows(self) -> "pl.DataFrame":
        """The table of training and test documents, as it was when they were matched."""
        import polars as pl

        return pl.read_parquet(self.folder.file(ROWS), glob=False)

    def size(self, split: str) -> int:
        return int(self.meta["index"]["sizes"][split])

    def matrix(self, split: str) -> Rows:
        return self._checked(split).rows(0, self.size(split))

    def mined(self) -> Rows:
        """The training rows, then the sample of the unlabeled split that was mined with them."""
        return self._checked("train")

    def sample(self) -> Ints:
        """Which rows of the unlabeled split were mined. Earlier formats did not record that."""
        has_places = "sample.int64" in self.folder.files
        return self.folder.array("sample", np.int64) if has_places else np.zeros(0, np.int64)

    def tokens(self, split: str) -> Tokens | None:
        """All tokens of the `mined` or the test rows, or None if an earlier format lacks them.

        They are stored because subwords also come from lemmas that have no column.
        """
        if f"{split}.ids.int32" not in self.folder.files:
            return None
        ids = self.folder.array(f"{split}.ids", np.int32)
        offsets = self.folder.array(f"{split}.offsets", np.int64)
        tokens = Tokens(ids, offsets, self.folder.json(f"{split}.lemmas"))
        if not (are_indices(ids, len(tokens.lemmas)) and are_offsets(offsets, len(ids))):
            raise self.folder.damaged(f"{split}.ids.int32")
        return tokens

    def _checked(self, split: str) -> Rows:
        rows, more = read_matrix(self.folder, split), self.meta.get("unlabeled", 0)
        if not rows.is_sound() or len(rows) != self.size(split) + more * (split == "train"):
            raise self.folder.damaged(f"{split}.indices.int32")
        return rows
