"""The documents of an index that may be labelled next, and a model of the labels so far."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from es_features.analysis.encoder import Encoder
from es_features.corpus.overlay import Overlaid, lay_over
from es_features.corpus.sample import in_random_sample
from es_features.errors import UserError
from es_features.job import Job
from es_features.kernels.arrays import Flags, Ints
from es_features.models.choosing import Points, choose
from es_features.models.default.quick import QuickModel
from es_features.models.labels import spelt_as
from es_features.models.names import described
from es_features.models.records import Documents, Fields, parse_keywords
from es_features.models.splits import shuffled
from es_features.models.tasks import TASKS
from es_features.models.training import TrainingSet, document_hashes
from es_features.pipeline.training import parse_labels, targets_of
from es_features.store import folder
from es_features.store.index import LocalIndex
from es_features.store.vectors import caching

# A sample of this many unlabeled documents, or of this many tokens, bounds the time of a refit.
MOST_DOCUMENTS, _MOST_TOKENS = 20_000, 1_000_000
_FEWEST_DOCUMENTS = 2000  # however long they are


class Collection:
    """A job's local index. It needs no features and no label."""

    def __init__(self, job: Job) -> None:
        if not folder.exists(job.out / "index"):
            raise UserError(f"There is no index in {job.out}. Run `es-features index` first.")
        self.job, self.index = job, LocalIndex(job.out / "index")
        self.rows = self.index.rows().with_row_index("row")
        self.hashes = document_hashes(self.index.all_tokens, parse_keywords(self.rows))
        self.encoder = Encoder.named(job.model.encoder) if job.model.encoder else None
        self.names = described(job.data.classes, [])

    def require_unchanged(self) -> None:
        path = self.job.out / "index"
        if not folder.exists(path) or folder.Folder(path).key != self.index.meta["key"]:
            raise UserError(f"The index in {self.job.out} has changed. Start this command again.")

    def labels(self) -> Overlaid:
        """As they are on disk now."""
        self.require_unchanged()
        found = lay_over(self.index.documents, self.index.meta, self.job.data, missing_ok=True)
        unset = not found.rows["label"].count() and self.job.data.task != "auto"
        return found._replace(task=self.job.data.task) if unset else found

    def labeled(self, labels: Overlaid) -> Flags:
        """The documents that training would learn from."""
        return (labels.rows["label"].is_not_null() & (self.rows["split"] != "test")).to_numpy()

    def open_rows(self, seen: Flags) -> Ints:
        """One row for each distinct text that is not `seen` or tested on, in a seeded order."""
        rows = np.unique(shuffled(self.hashes, 0), return_index=True)[1]
        taken = self.hashes[seen | (self.rows["split"] == "test").to_numpy()]
        found: Ints = rows[~np.isin(self.hashes[rows], np.append(taken, np.uint64(0)))]
        return found


class Pool:
    """The labeled documents and a sample of the others, mined and matched in memory."""

    def __init__(self, collection: Collection, labeled: Flags, passed: Flags, least: int) -> None:
        """The sample has at least `least` documents, if so many are left."""
        index, self.collection = collection.index, collection
        rest = collection.open_rows(labeled | passed)
        fitting = np.searchsorted(index.all_tokens.lengths[rest].cumsum(), _MOST_TOKENS)
        size = max(min(int(fitting), MOST_DOCUMENTS), _FEWEST_DOCUMENTS, least)
        self._sample, self._is_whole = rest[:size], size >= len(rest)
        self.holds = labeled | passed
        self.holds[self._sample] = True
        if not self.holds.any():
            raise UserError("The index has no document with a word in it, apart from test ones.")
        self.rows, meta = collection.rows.filter(self.holds), index.meta
        self.hashes = collection.hashes[self.holds]
        self.texts = index.texts_at(np.flatnonzero(self.holds))
        self.reserved = in_random_sample(pl.Series(self.texts, dtype=pl.String)).to_numpy()
        tokens, keywords = index.all_tokens.select(self.holds), parse_keywords(self.rows)
        fields = Fields.of(meta.get("text"), meta.get("keywords"))
        documents, wanted = Documents(tokens, keywords, self.texts), collection.job.features
        training = TrainingSet.mined(documents, wanted, meta["analysis"], fields)
        if names := collection.names:
            training = training.with_names([*names.values()])
        self.training = replace(training, encoder=(encoder := collection.encoder))
        with caching(encoder, collection.job.out / "vectors") if encoder else nullcontext():
            self.points = Points.of(self.training)

    def text_of(self, row: int) -> str:
        """Of any row of the index."""
        if self.holds[row]:
            return self.texts[np.count_nonzero(self.holds[:row])]
        self.collection.require_unchanged()
        return self.collection.index.texts_at(np.array([row]))[0]

    def serves(self, labeled: Flags, passed: Flags) -> bool:
        """Whether it has every labeled document, and enough others left to choose from."""
        used_up = not self._is_whole and (labeled | passed)[self._sample].mean() > 0.5
        return not (used_up or (labeled & ~self.holds).any())


class Round:
    """A pool with its labels at one moment. Its rows are numbered as the pool's are."""

    def __init__(self, pool: Pool, labels: Overlaid) -> None:
        self.pool, self.kind = pool, TASKS[labels.task]
        self.rows = pool.rows.with_columns(labels.rows.filter(pool.holds))
        self.labeled = self.rows["label"].is_not_null().to_numpy()
        self.labels: list[Any] = parse_labels(self.kind, self.rows["label"])
        given = (label for label in self.labels if label is not None)
        #: How many documents have each class or tag.
        self.counts = Counter(name for label in given for name in self.kind.names_in(label))
        self._named = spelt_as(list(self.counts), list(pool.collection.names))
        self.counts.update(dict.fromkeys(self._named, 0))

    @cached_property
    def model(self) -> QuickModel | None:
        """None until the labels differ enough to learn from."""
        if self.rows["label"].drop_nulls().n_unique() < 2 and len(self._named) < 2:
            return None
        targets = targets_of(self.rows, self.kind, self.pool.hashes, self._named)
        return QuickModel(self.pool.training, targets.with_names(self._named))

    def choose(self, count: int, passed: Flags) -> Ints:
        """`passed` flags the documents of the whole index that were shown and got no label."""
        pool = self.pool
        known = pool.hashes, self.labeled, passed[pool.holds], pool.reserved
        return choose(pool.points, *known, self.model, count)
