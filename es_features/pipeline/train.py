"""Stage 3: stored scores to a saved model and its metrics. Nothing is matched again."""

import json
import logging
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from es_features.corpus.export import write_csv
from es_features.errors import UserError
from es_features.job import Job
from es_features.kernels.arrays import Floats, Ints
from es_features.models.decisions import as_numbers
from es_features.models.default.validation import HeldOut
from es_features.models.explanations.strongest import Phrase, strongest
from es_features.models.fit import Fitted, cross_validate, fit_model
from es_features.models.intervals import interval
from es_features.models.model import SkipGramModel, TextModel
from es_features.models.settings import BASELINES, Baseline
from es_features.models.splits import name_hashes
from es_features.models.targets import Targets
from es_features.models.tasks import Classes, Task
from es_features.pipeline.inputs import labels_file
from es_features.pipeline.keys import model_key, model_weighting
from es_features.pipeline.training import Stored, current_scores, holdout_of, parse_labels
from es_features.reports.written import as_written
from es_features.store import folder
from es_features.store.model import write_model
from es_features.store.versions import keeping_previous

_STRONGEST = 10  # phrases for each class
log = logging.getLogger(__name__)


def train(job: Job) -> dict[str, Any]:
    """Returns the metrics."""
    stored = Stored(job, current_scores(job))
    _ = stored.encoder  # The key covers its revision, which is known only once it is here.
    key = model_key(job, stored.scores.folder.key, stored.meta)
    folder.require_ours(job.out / "metrics.json", '"made_by": "es-features"')
    if all(folder.is_fresh(job.out / name, key) for name in ("model", "evaluation")):
        log.info("model: fresh")
    else:
        _fit(stored, key)
    metrics: dict[str, Any] = folder.Folder(job.out / "evaluation").meta["metrics"]
    with folder.writing_file(job.out / "metrics.json") as file:
        file.write(json.dumps(metrics, indent=2).encode() + b"\n")
    return metrics


def _fit(stored: Stored, key: str) -> None:
    job, meta, targets = stored.job, stored.meta, stored.targets
    if job.model.submission and not (
        isinstance(targets.task, Classes) and targets.task.n_outputs == 1
    ):
        raise UserError("model.submission takes two classes.")
    with (
        stored.caching_vectors(),
        folder.writing(job.out / "evaluation", "evaluation", key) as evaluation,
        folder.writing(job.out / "model", "model", key, keeping_previous(job.out)) as draft,
    ):
        fit = _fit_baseline if job.model.kind in BASELINES else _fit_skipgrams
        (model, held, held_decisions, _), decisions, facts = fit(stored)
        write_model(draft, model)
        draft.meta |= {name: meta.get(name) for name in ("text", "id", "reading")}
        draft.meta |= {"settings": job.model.model_dump(), "scores": stored.scores.folder.key}
        index = {name: meta[name] for name in ("key", "content") if name in meta}
        draft.meta |= {"index": index, "labels": stored.labels_key, "named": job.data.classes}
        facts |= {"n_train": len(targets.rows), "overlap": meta.get("overlap")}
        draft.meta["trained"] = facts
        rows, tested_on = stored.labels.rows.filter(split="test"), "test"
        groups, held_share = name_hashes(rows["group"].to_list()), 0.0
        if job.model.submission:
            _write_submission(model, rows["id"], decisions, evaluation.path / "submission.csv")
        if holdout_of(meta):
            rows, decisions, groups = stored.rows[held], held_decisions, targets.groups[held]
            tested_on, held_share = "held-out", len(held) / max(len(targets.rows), 1)
        metrics = measure(
            model.task, parse_labels(model.task, rows["label"]), decisions, groups, held_share
        )
        picked = int(targets.picked[targets.rows].sum())
        evaluation.meta["metrics"] = metrics | facts | {"tested_on": tested_on, "picked": picked}
        evaluation.meta["labels_file"] = labels_file(job)
        evaluation.append("rows", rows["row"].to_numpy(), np.int64)
        evaluation.append("decisions", as_numbers(decisions), np.float64)
    log.info("model: saved in %s", job.out / "model")


def measure(
    task: Task,
    labels: list[Any],
    decisions: Floats,
    groups: Ints | None = None,
    held_share: float = 0,
) -> dict[str, Any]:
    """The metrics on the rows that have a label."""
    labeled = np.array([label is not None for label in labels], bool)
    labels, decisions = list(compress(labels, labeled)), decisions[labeled]
    metrics, groups = task.measure(labels, decisions), None if groups is None else groups[labeled]
    bounds = interval(task.main_score(labels, decisions), groups, held_share) if labels else None
    about = {"n_test": len(labels), "classes": task.classes, "made_by": "es-features"}
    return {"task": task.name} | metrics | {"interval": bounds} | about


def _fit_skipgrams(stored: Stored) -> tuple[Fitted, Floats, dict[str, Any]]:
    """Also gives the decisions on the test split, and facts about the model."""
    job, training, targets = stored.job, stored.training, stored.targets
    settings = job.model, model_weighting(job), holdout_of(stored.meta), stored.names
    fitted = fit_model(training, targets, *settings)
    model = cast(SkipGramModel, fitted.model)
    phrases = as_written(strongest_phrases(stored, model), stored.index)
    names = {label: [*dict.fromkeys(p.text for p in found)] for label, found in phrases.items()}
    facts = {"features": len(training.vocabulary), "features_used": model.n_features}
    decisions = model.decide_documents(stored.test()[1])
    return fitted, decisions, facts | {"validation": fitted.validation, "strongest": names}


def strongest_phrases(stored: Stored, model: SkipGramModel) -> dict[Any, list[Phrase]]:
    """Each phrase's `rows` are those of the index."""
    training, targets = stored.training, stored.targets
    if not len(targets.rows):  # With no labels, the model's own answers show what it has learned.
        answers = model.task.verdicts(model.skipgrams.decide(training.documents) + model.intercept)
        targets = Targets.of(model.task, answers.labels, targets.hashes)
    found = strongest(model.skipgrams, training, targets, _STRONGEST)
    rows = stored.rows["row"].to_numpy()
    return {name: [p._replace(rows=rows[p.rows]) for p in each] for name, each in found.items()}


def _fit_baseline(stored: Stored) -> tuple[Fitted, Floats, dict[str, Any]]:
    from es_features.studies.baselines import BaselineModel, fit_baseline

    targets, kind, rows = stored.targets, cast(Baseline, stored.job.model.kind), stored.labels.rows
    for setting in {"weight", "keywords"}.intersection(rows.columns) | (
        {"classes"} if stored.names else set()
    ):
        raise UserError(f"data.{setting} does not apply to a baseline.")
    texts = np.array(stored.texts(rows["row"], "A baseline"), object)
    own = texts[stored.rows["row"].to_numpy()]
    unlabeled = texts[(rows["label"].is_null() & (rows["split"] != "test")).to_numpy()]

    def fit(known: Targets) -> BaselineModel:
        fitted = known.rows
        return fit_baseline(kind, list(own[fitted]), known.values[fitted], known.task, unlabeled)

    holdout, model = holdout_of(stored.meta), fit(targets)
    held_out = HeldOut.enough(targets, holdout) if holdout else HeldOut(targets, [])
    held = cross_validate(held_out, lambda known, scored: fit(known).decide(own[scored]))
    decisions = model.decide(texts[(rows["split"] == "test").to_numpy()])
    return Fitted.of(model, held_out, held, {}), decisions, {"features_used": len(model.terms)}


def _write_submission(model: TextModel, ids: pl.Series, decisions: Floats, path: Path) -> None:
    """Kaggle ranks by AUC, so the file holds a score for the second class and not a label."""
    bare = cast(Classes, model.task).link == "none"
    score = decisions[:, 0] if bare else model.task.probabilities(decisions)[:, 1]
    with path.open("wb") as file:
        write_csv(pl.DataFrame({"id": ids, "sentiment": score}), file)
