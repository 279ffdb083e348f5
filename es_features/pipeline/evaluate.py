"""Test a saved model on labeled documents, and audit the labels that it was trained on."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from es_features.corpus.labeled import read_labeled
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.kernels.arrays import Floats
from es_features.models.default.audit import rank_labels
from es_features.pipeline.predictions import label_column, predictions
from es_features.pipeline.train import current_scores, measure, parse_labels, texts_of, training_set
from es_features.progress import progress
from es_features.store import folder
from es_features.store.model import model_folder, read_model

log = logging.getLogger(__name__)


def evaluate(directory: Path, files: Iterable[str], data: DataSettings) -> dict[str, Any]:
    """The keys of metrics.json, with the test metrics measured on these files."""
    saved = model_folder(directory)
    model, labels = read_model(saved), []
    task = replace(model.task, classes=list(map(str, model.classes)))  # as files spell them
    reading = saved.meta.get("reading") or {"text": saved.meta.get("text")}
    decisions: list[Floats] = [np.zeros((0, task.n_outputs))]
    with progress("Predicting", None) as bar:
        for file in files:
            notes: list[str] = []
            for batch in read_labeled(file, data, task.name, task.classes, reading, notes):
                labels += parse_labels(task, batch["label"])
                decisions.append(model.decide(batch["text"].to_list()))
                bar.update(batch.height)
            log.info("%s", printable(f"Read {file}: {'; '.join(notes)}"))
    if unlabeled := labels.count(None):
        log.info("%s documents have no label, and are left out", f"{unlabeled:,}")
    about = {"n_train": None, "features_used": None, **saved.meta.get("trained", {})}
    return measure(task, labels, np.concatenate(decisions)) | about | {"overlap": None}


def audit(job: Job, top: int) -> pl.DataFrame:
    """id, label, suggested, probability and text of the `top` most suspect training rows."""
    if top < 1:
        raise UserError("--top must be at least 1.")
    scores, chosen = current_scores(job), {}
    if not (index := texts_of(job, scores)):
        raise UserError("An audit shows the original texts. Run `es-features index` here first.")
    if folder.exists(job.out / "model"):
        chosen = model_folder(job.out).meta.get("trained", {}).get("validation", {})
    ranked, decisions, task = rank_labels(*training_set(job, scores), chosen)
    rows = scores.rows("train")[ranked]
    given = parse_labels(task, rows["label"])
    table = predictions(task, decisions).rename({"label": "suggested"})
    table = pl.DataFrame([rows["id"], label_column(task, given)]).hstack(table)
    table = table.with_columns(row=ranked).filter(pl.col("label") != pl.col("suggested")).head(top)
    wanted = np.isin(np.arange(index.size("train")), table["row"].to_numpy())
    texts = pl.Series("text", list(compress(index.texts("train"), wanted)), pl.String)
    return table.drop("row").with_columns(texts[table["row"].rank("ordinal") - 1])
