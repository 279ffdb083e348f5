"""The local index: each document's original text, and its lemmas."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.hashes import token_hashes
from es_features.analysis.tokens import Numbering, Tokens
from es_features.kernels.arrays import Flags, Ints, are_indices, are_offsets, runs
from es_features.models.splits import SPLITS
from es_features.progress import progress
from es_features.store.folder import Draft, Folder

#: It is sorted by split, and has id, split, label, group, text, and any weight and keywords.
DOCUMENTS = "documents.parquet"
_BATCH_ROWS = 20_000
_BATCH_TOKENS = 2**23


class Index(Protocol):
    """What later stages ask of an index, be it local or on a cluster."""

    @property
    def meta(self) -> dict[str, Any]: ...
    def size(self, split: str) -> int: ...
    def rows(self) -> pl.DataFrame: ...
    def tokens(self, split: str) -> Tokens: ...
    def batches(self, split: str) -> Iterator[Tokens]: ...
    def containing(
        self, lemmas: list[str], slop: int
    ) -> Iterator[tuple[Tokens, list[str | None]]]: ...


def write_lemmas(draft: Draft, analyzer: Analyzer, texts: Iterable[str], count: int) -> Ints:
    """Analyze `count` texts a batch at a time, and return the hash of each one's tokens."""
    numbering, size, hashes = Numbering(), 0, []
    draft.append("offsets", [0], np.int64)
    with progress("Analyzing", count) as bar:
        for tokens in analyzer.batches(texts):
            draft.append("ids", numbering.renumber(tokens), np.int32)
            draft.append("offsets", tokens.offsets[1:] + size, np.int64)
            hashes.append(token_hashes(tokens))
            size += len(tokens.ids)
            bar.update(len(tokens))
    draft.json("lemmas", numbering.lemmas)
    return np.concatenate(hashes)


def order_by_split(draft: Draft, splits: dict[str, Flags]) -> None:
    """Sort the draft's tokens by split. Rows that no split has flagged are dropped."""
    draft.meta["sizes"] = {split: int(splits[split].sum()) for split in SPLITS}
    order = np.concatenate([np.flatnonzero(splits[split]) for split in SPLITS])
    if np.array_equal(order, np.arange(len(splits["train"]))):
        return
    tokens = Tokens(draft.array("ids", np.int32), draft.array("offsets", np.int64), [])
    draft.append("new-offsets", np.concatenate([[0], tokens.lengths[order].cumsum()]), np.int64)
    for split in SPLITS:
        for start, stop in runs(tokens.offsets, _BATCH_TOKENS):
            part = tokens.rows(start, stop).select(splits[split][start:stop])
            draft.append("new-ids", part.ids, np.int32)
    del tokens  # Windows cannot replace a mapped file
    for name in ("ids.int32", "offsets.int64"):
        (draft.path / f"new-{name}").replace(draft.path / name)


def _texts(documents: pl.LazyFrame, start: int, stop: int) -> Iterator[str]:
    for at in range(start, stop, _BATCH_ROWS):
        rows = documents.slice(at, min(_BATCH_ROWS, stop - at))
        yield from rows.select("text").collect()["text"].to_list()


class LocalIndex:
    def __init__(self, path: Path) -> None:
        self._folder = Folder(path, "index")
        self.meta = self._folder.meta

    def size(self, split: str) -> int:
        return int(self.meta["sizes"][split])

    def rows(self) -> pl.DataFrame:
        """Every document's id, split, label, group and length, and any weight and keywords."""
        rows = self.documents.drop("text").collect().with_columns(length=self.all_tokens.lengths)
        return rows.select(pl.exclude("weight"), pl.col("^weight$").cast(pl.Float64))

    def texts(self, split: str) -> Iterator[str]:
        return _texts(self.documents, *self._bounds(split))

    def texts_at(self, rows: Ints) -> list[str]:
        """The texts of these rows, in the order given. Rows are numbered across all splits."""
        wanted, places = np.unique(rows, return_inverse=True)
        documents = (
            self.documents.select("text").with_row_index().head(int(rows.max(initial=0)) + 1)
        )
        documents = documents.filter(
            pl.col("index").is_in(pl.Series(wanted, dtype=pl.UInt32).implode())
        )
        return documents.collect(engine="streaming")["text"].gather(places).to_list()

    def tokens(self, split: str) -> Tokens:
        return self.all_tokens.rows(*self._bounds(split))

    def batches(self, split: str) -> Iterator[Tokens]:
        yield self.tokens(split)  # They are memory-mapped, so one batch can hold them all.

    def containing(self, lemmas: list[str], slop: int) -> Iterator[tuple[Tokens, list[str | None]]]:
        """Documents that may hold a skip-gram, with their labels. Here, that is all of them."""
        for start in range(0, len(self._labels), _BATCH_ROWS):
            stop = start + _BATCH_ROWS
            yield self.all_tokens.rows(start, stop), self._labels[start:stop]

    @cached_property
    def _labels(self) -> list[str | None]:
        return self.documents.select("label").collect()["label"].to_list()

    @cached_property
    def all_tokens(self) -> Tokens:
        folder = self._folder
        ids, offsets = folder.array("ids", np.int32), folder.array("offsets", np.int64)
        lemmas = folder.json("lemmas")
        if not are_indices(ids, len(lemmas)):
            raise folder.damaged("ids.int32")
        if not are_offsets(offsets, len(ids)) or len(offsets) != self._bounds(SPLITS[-1])[1] + 1:
            raise folder.damaged("offsets.int64")
        return Tokens(ids, offsets, lemmas)

    @property
    def documents(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._folder.file(DOCUMENTS), glob=False)

    def _bounds(self, split: str) -> tuple[int, int]:
        start = sum(map(self.size, SPLITS[: SPLITS.index(split)]))
        return start, start + self.size(split)
