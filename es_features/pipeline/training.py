"""A job's stored scores and its labels, as what `fit_model` takes."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from es_features.analysis.encoder import Encoder
from es_features.analysis.tokens import Tokens
from es_features.corpus.overlay import lay_over
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.kernels.arrays import Ints
from es_features.models.names import described
from es_features.models.records import Documents, Fields, parse_keywords
from es_features.models.targets import Holdout, Targets
from es_features.models.tasks import TASKS, Classes, Task
from es_features.models.training import TrainingSet, document_hashes, longest_gram
from es_features.pipeline.cluster import open_index
from es_features.pipeline.freshness import check_unchanged
from es_features.pipeline.keys import content_key, insists_on_default_max_n, labels_key
from es_features.skipgrams.settings import FeatureSettings
from es_features.store import folder
from es_features.store.index import LocalIndex
from es_features.store.scores import Scores
from es_features.store.vectors import caching

log = logging.getLogger(__name__)


class Labels(NamedTuple):
    """For each document of the index, in order: its `row`, id, split, label and the like."""

    rows: pl.DataFrame
    kind: type[Task]


def current_scores(job: Job) -> Scores:
    if not folder.exists(job.out / "scores"):
        raise UserError(f"There are no features in {job.out}. Run `es-features features` first.")
    scores = Scores(job.out / "scores")
    check_unchanged("analysis", job.analysis, scores.meta["index"]["analysis"], "run")
    check_unchanged("features", job.features, scores.meta["features"], "features")
    if not job.publishes and folder.exists(job.out / "index") and not texts_of(job, scores):
        raise UserError(f"The index in {job.out} has changed. Run `es-features features` first.")
    return scores


def texts_of(job: Job, scores: Scores) -> LocalIndex | None:
    """The local index behind these scores, if there is one: only it has the original texts."""
    index = LocalIndex(job.out / "index") if folder.exists(job.out / "index") else None
    return index if index and content_key(index.meta) == content_key(scores.meta["index"]) else None


def index_meta(job: Job, scores: Scores) -> dict[str, Any]:
    """Of the index as it is now. Its labels may have changed since the scores were made."""
    meta: dict[str, Any] = index.meta if (index := texts_of(job, scores)) else scores.meta["index"]
    return meta


def own_labels(job: Job, scores: Scores) -> Labels:
    """The labels that the documents came with."""
    rows = index.rows() if (index := texts_of(job, scores)) else scores.rows()
    kind = TASKS[index_meta(job, scores).get("task", Classes.name)]
    return Labels(rows.with_row_index("row").with_columns(picked=False), kind)


def training_rows(job: Job, scores: Scores, *, missing_ok: bool = False) -> Labels:
    """The documents' own labels, with data.labels laid over them. See `lay_over`."""
    own = own_labels(job, scores)
    if not job.data.labels:
        return own
    documents = index.documents if (index := texts_of(job, scores)) else own.rows.lazy()
    rows, task, notes = lay_over(
        documents, index_meta(job, scores), job.data, missing_ok=missing_ok
    )
    for note in notes:
        log.info("%s", printable(note))
    return Labels(own.rows.with_columns(rows), TASKS[task])


def parse_labels(task: Task | type[Task], cells: pl.Series) -> list[Any]:
    return [None if cell is None else task.parse(cell) for cell in cells.to_list()]


def holdout_of(meta: dict[str, Any]) -> Holdout | None:
    """None if an index has a test split, or if its job asked to hold nothing out."""
    share, seed = meta.get("holdout", (0, 0))
    return Holdout(share, seed) if share and not meta["sizes"]["test"] else None


def targets_of(
    rows: pl.DataFrame, task: Task | type[Task], hashes: Ints, classes: Sequence[Any] = ()
) -> Targets:
    weights = rows["weight"].to_numpy() if "weight" in rows else None
    groups = rows["group"].to_list() if rows["group"].count() else None
    labels = parse_labels(task, rows["label"])
    return Targets.of(task, labels, hashes, weights, groups, rows["picked"].to_numpy(), classes)


@dataclass(frozen=True)
class Stored:
    """What a job has stored for training."""

    job: Job
    scores: Scores

    @cached_property
    def index(self) -> LocalIndex | None:
        return texts_of(self.job, self.scores)

    @cached_property
    def meta(self) -> dict[str, Any]:
        return index_meta(self.job, self.scores)

    @cached_property
    def labels(self) -> Labels:
        return training_rows(self.job, self.scores)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The training set's: those that were mined, and then any others that have a label."""
        rows, sizes = self.labels.rows, self.meta["sizes"]
        sample = self.scores.sample() + sizes["train"] + sizes["test"]
        if not self.index:  # nothing but its lemmas is known of the sample
            blank = pl.DataFrame({"row": sample, "split": "unlabeled", "picked": False})
            return pl.concat([rows.filter(split="train"), blank], how="diagonal_relaxed")
        mined = np.append(np.arange(sizes["train"]), sample)
        labeled = rows.filter(pl.col("label").is_not_null(), split="unlabeled")["row"].to_numpy()
        return rows[np.append(mined, np.setdiff1d(labeled, sample))]

    @cached_property
    def training(self) -> TrainingSet:
        tokens, rows, keywords = self.tokens("train"), self.rows["row"], parse_keywords(self.rows)
        texts = self.texts(rows, "An encoder") if self.encoder else None
        size, fields = len(tokens), Fields.of(self.meta.get("text"), self.meta.get("keywords"))
        training = TrainingSet(
            Documents(tokens, keywords[:size], texts and texts[:size]),
            self.scores.vocabulary,
            self.scores.mined().rows(0, size),
            self._max_n(tokens),
            self.meta["analysis"],
            fields,
            self.job.out,
            self.encoder,
        )
        if self.index and len(rows) > size:
            more = self.index.all_tokens.select(
                np.isin(np.arange(len(self.labels.rows)), rows[size:])
            )
            return training.extended(Documents(more, keywords[size:], texts and texts[size:]))
        return training

    @cached_property
    def encoder(self) -> Encoder | None:
        return Encoder.named(self.job.model.encoder) if self.job.model.encoder else None

    def caching_vectors(self) -> AbstractContextManager[Any]:
        """Around any work that may encode texts."""
        return caching(self.encoder, self.job.out / "vectors") if self.encoder else nullcontext()

    @cached_property
    def names(self) -> dict[Any, str]:
        """The text that stands for each class of data.classes."""
        if not self.job.data.classes:
            return {}
        used = parse_labels(self.labels.kind, self.rows["label"].unique())
        return described(self.job.data.classes, used)

    @cached_property
    def targets(self) -> Targets:
        documents = self.training.documents
        hashes = document_hashes(documents.tokens, documents.keywords)
        try:
            return targets_of(self.rows, self.labels.kind, hashes, [*self.names])
        except UserError as error:
            files = " with ".join(filter(None, [self.job.data.train, self.job.data.labels]))
            raise UserError(f"{files or 'The training set'}: {error}") from None

    @cached_property
    def labels_key(self) -> str:
        """Changes whenever a label, weight, group or keyword may have."""
        return folder.digest(*labels_key(self.job, self.meta))

    def trained(self, saved: folder.Folder) -> bool:
        """Whether this saved model was trained on these scores and labels."""
        same_labels = saved.meta.get("labels", self.labels_key) == self.labels_key
        return saved.meta.get("scores") == self.scores.folder.key and same_labels

    def test(self) -> tuple[pl.DataFrame, Documents]:
        rows = self.labels.rows.filter(split="test")
        vectors = None
        if self.encoder and self.job.model.keep_encoder:
            vectors = self.encoder.cached(self.texts(rows["row"], "An encoder"), exact=True)
        return rows, Documents(self.tokens("test"), parse_keywords(rows), vectors=vectors)

    def tokens(self, split: str) -> Tokens:
        """Earlier formats kept no lemmas beside the scores, so those come from the index."""
        if (tokens := self.scores.tokens(split)) is not None:
            return tokens
        if self.index:
            return self.index.tokens(split)
        with open_index(self.job) as index:
            if index.meta["key"] != self.meta["key"]:
                raise UserError("The index has changed. Run `es-features features` first.")
            return index.tokens(split)

    def texts(self, rows: Any, needed_for: str) -> list[str]:
        """The original texts of these rows of the index, in the order given."""
        if not self.index:
            raise UserError(f"{needed_for} needs the original texts. Run `es-features index` here.")
        return self.index.texts_at(np.asarray(rows, np.int64))

    def _max_n(self, tokens: Tokens) -> int:
        """The matrices' own if the user chose it, and else the default model's."""
        mined: int = self.scores.meta["features"]["max_n"]
        if mined != FeatureSettings().max_n or insists_on_default_max_n(self.job):
            return mined
        return longest_gram(tokens)
