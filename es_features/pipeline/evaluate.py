"""Test a saved model on labeled documents, and compare it with another."""

import logging
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from es_features.corpus.labeled import read_labeled
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError, printable
from es_features.kernels.arrays import Floats
from es_features.models.intervals import compare
from es_features.models.records import Records
from es_features.models.tasks import Task
from es_features.pipeline.train import measure
from es_features.pipeline.training import parse_labels
from es_features.progress import progress
from es_features.store.folder import Folder
from es_features.store.model import model_folder, read_model

_MOST_CHANGED = 10  # the most classes that a comparison lists
log = logging.getLogger(__name__)


class _Tested(NamedTuple):
    """One model's decisions on the documents that have a label."""

    task: Task
    labels: list[Any]
    decisions: Floats


def evaluate(
    directory: Path, file: str, data: DataSettings, against: Path | None = None
) -> dict[str, Any]:
    """The keys of metrics.json, with the test metrics measured on this file."""
    saved, other = model_folder(directory), against and model_folder(against)
    # Each model reads the input for its own fields, so a pipe must be copied to a file first.
    if other and (file == "-" or Path(file).is_fifo()):
        with TemporaryDirectory() as scratch, (copy := Path(scratch, "input")).open("wb") as spool:
            with sys.stdin.buffer if file == "-" else Path(file).open("rb") as pipe:
                shutil.copyfileobj(pipe, spool)
            spool.flush()
            return evaluate(directory, str(copy), data, against)
    ours = _test(saved, file, data, saved)
    about = {"n_train": None, "features_used": None, **saved.meta.get("trained", {})}
    metrics = measure(*ours) | about | {"overlap": None, "tested_on": "test", "picked": 0}
    if other:
        metrics["against"] = _against(ours, _test(other, file, data, saved), metrics)
    return metrics


def _test(saved: Folder, file: str, data: DataSettings, labels_like: Folder) -> _Tested:
    """Run the `saved` model on the file. Labels are read with the settings of `labels_like`."""
    model, labels, notes = read_model(saved), [], list[str]()
    task = replace(model.task, classes=list(map(str, model.classes)))  # as files spell them
    if (kind := labels_like.meta.get("task", {}).get("name", "multiclass")) != task.name:
        raise UserError(f"The models cannot be compared: one is {kind}, and one {task.name}.")
    reading = labels_like.meta.get("reading") or {}
    reading = reading | {role: saved.meta.get(role) for role in ("text", "keywords")}
    decisions = [model.decide([])]
    with progress("Predicting", None) as bar:
        for batch in read_labeled(file, data, task.name, task.classes, reading, notes):
            labels += parse_labels(task, batch["label"])
            decisions.append(model.decide(Records.read(batch.drop_nulls("label"))))
            bar.update(batch.height)
    if saved is labels_like:
        log.info("%s", printable(f"Read {file}: {'; '.join(notes)}"))
        if unlabeled := labels.count(None):
            log.info("%s documents have no label, and are left out", f"{unlabeled:,}")
    return _Tested(task, [y for y in labels if y is not None], np.concatenate(decisions))


def _against(ours: _Tested, other: _Tested, metrics: dict[str, Any]) -> dict[str, Any]:
    """Our main score minus the other model's, and the classes whose F1 differs most."""
    if len(ours.labels) != len(other.labels):
        raise UserError("The two models find labels on different rows. Set data.missing.")
    scores = [tested.task.main_score(*tested[1:]) for tested in (ours, other)]
    before = other.task.measure(*other[1:]).get("per_class", {})
    changed = [
        {"label": name, "f1": now["f1"], "other_f1": before[name]["f1"], "support": now["support"]}
        for name, now in metrics.get("per_class", {}).items()
        if name in before and now["f1"] != before[name]["f1"]
    ]
    changed.sort(key=lambda row: -abs(row["f1"] - row["other_f1"]))
    found = {"metric": ours.task.main_name, "other": scores[1].value}
    return found | compare(*scores) | {"changed": changed[:_MOST_CHANGED]}
