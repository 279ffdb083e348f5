"""Stage 3: stored scores to a saved model and its metrics. Nothing is matched again."""

import json
import logging
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from es_features.arrays import Floats, Ints
from es_features.corpus.export import write_csv
from es_features.errors import UserError
from es_features.job import Job
from es_features.models import auto
from es_features.models.metrics import measure
from es_features.models.model import SkipGramModel, TextModel, Weights
from es_features.models.settings import Baseline
from es_features.pipeline.freshness import check_unchanged
from es_features.skipgrams.settings import Weighting
from es_features.store import folder
from es_features.store.index import LocalIndex
from es_features.store.model import write_model
from es_features.store.scores import Scores

_MAX_CLASSES = 1000
log = logging.getLogger(__name__)


def train(job: Job) -> dict[str, Any]:
    """Returns the metrics."""
    scores = current_scores(job)
    key = model_key(job, scores.folder.key)
    folder.require_ours(job.out / "metrics.json", '"made_by": "es-features"')
    if all(folder.is_fresh(job.out / name, key) for name in ("model", "evaluation")):
        log.info("model: fresh")
    else:
        _fit(job, scores, key)
    metrics: dict[str, Any] = folder.Folder(job.out / "evaluation").meta["metrics"]
    with folder.writing_file(job.out / "metrics.json") as file:
        file.write(json.dumps(metrics, indent=2).encode() + b"\n")
    return metrics


def current_scores(job: Job) -> Scores:
    if not folder.exists(job.out / "scores"):
        raise UserError(f"There are no features in {job.out}. Run `es-features features` first.")
    scores = Scores(job.out / "scores")
    check_unchanged("analysis", job.analysis, scores.meta["index"]["analysis"], "run")
    check_unchanged("features", job.features, scores.meta["features"], "features")
    if not job.cluster.enabled and folder.exists(job.out / "index") and not texts_of(job, scores):
        raise UserError(f"The index in {job.out} has changed. Run `es-features features` first.")
    return scores


def texts_of(job: Job, scores: Scores) -> LocalIndex | None:
    """The local index behind these scores, if there is one: only it has the original texts."""
    path = job.out / "index"
    matches = folder.exists(path) and folder.Folder(path).key == scores.meta["index"]["key"]
    return LocalIndex(path) if matches else None


def model_key(job: Job, scores_key: str) -> str:
    return folder.digest(scores_key, job.model.model_dump(), _weighting(job))


def number_classes(labels: pl.Series, source: str | None) -> tuple[list[str], Ints]:
    """The sorted classes, and the class of each row: -1 where it has no label."""
    classes = sorted(labels.drop_nulls().unique())
    source = source or "The training set"
    if not classes:
        raise UserError(
            f"{source} has no labels. Name their column with data.label or data.rating."
        )
    if len(classes) == 1:
        raise UserError(f"{source} has only the label {classes[0]!r}. Training needs two classes.")
    if len(classes) > _MAX_CLASSES:
        raise UserError(
            f"{source} has {len(classes):,} distinct labels, and the limit is {_MAX_CLASSES:,}. "
            "Check that data.label names the right column."
        )
    return classes, class_numbers(labels, classes)


def class_numbers(labels: pl.Series, classes: list[str]) -> Ints:
    numbers = labels.cast(pl.Enum(classes), strict=False).to_physical()
    return numbers.cast(pl.Int64).fill_null(-1).to_numpy()


def group_numbers(rows: pl.DataFrame) -> Ints:
    return rows["group"].rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()


def _weighting(job: Job) -> Weighting:
    """The automatic model weighs columns itself. The others take what was exported."""
    if job.model.kind != "linear":
        return "score"
    if "weighting" in job.features.model_fields_set or not folder.exists(job.out / "features"):
        return job.features.weighting
    exported: Weighting = folder.Folder(job.out / "features").meta["weighting"]
    return exported


def _fit(job: Job, scores: Scores, key: str) -> None:
    rows, test = scores.rows("train"), scores.rows("test")
    classes, y = number_classes(rows["label"], job.data.train)
    with (
        folder.writing(job.out / "evaluation", "evaluation", key) as evaluation,
        folder.writing(job.out / "model", "model", key) as draft,
    ):
        model: TextModel
        if job.model.kind == "auto" or job.model.kind == "linear":
            model, decisions, facts = _fit_skipgrams(job, scores, classes, y)
        else:
            model, decisions, facts = _fit_baseline(
                job.model.kind, texts_of(job, scores), classes, y
            )
        write_model(draft, model)
        draft.meta |= {"text": scores.meta["index"]["text"], "settings": job.model.model_dump()}
        draft.meta["scores"] = scores.folder.key
        labeled = test["label"].is_not_null().to_numpy()
        known = model.ranking(decisions[labeled])
        metrics = measure(class_numbers(test["label"], classes)[labeled], known)
        metrics |= {"n_train": int((y >= 0).sum()), "n_test": len(known), "classes": classes}
        evaluation.meta["metrics"] = metrics | facts | {"made_by": "es-features"}
        evaluation.append("decisions", decisions, np.float64)
        if job.model.submission:
            _write_submission(model, test["id"], decisions, evaluation.path / "submission.csv")
    log.info("model: saved in %s", job.out / "model")


def _fit_skipgrams(
    job: Job, scores: Scores, classes: list[str], y: Ints
) -> tuple[TextModel, Floats, dict[str, Any]]:
    vocabulary, weighting, wanted = scores.vocabulary, _weighting(job), job.model
    matrix = vocabulary.weigh(scores.matrix("train"), weighting, job.out)
    if wanted.kind == "auto":
        groups = group_numbers(scores.rows("train"))
        weights, facts = auto.fit(matrix, vocabulary, y, groups, wanted.max_features)
    else:
        from es_features.models.solver import fit_linear  # the default model needs no SciPy

        costs = np.where(y >= 0, wanted.C, 0.0)
        if wanted.class_weight:
            sizes = np.bincount(y[y >= 0])
            costs *= sizes.mean() / sizes[y]
        fitted, _ = fit_linear(matrix, y, costs, wanted.loss, wanted.l1_ratio)
        weights, facts = Weights.of(fitted, wanted.loss), {}
    blocks = (vocabulary.weigh(block, weighting) for block in scores.matrix("test").blocks())
    decisions = np.concatenate([np.zeros((0, len(weights.coef))), *map(weights.decide, blocks)])
    analysis = scores.meta["index"]["analysis"]
    model = SkipGramModel.pruned(analysis, vocabulary, weighting, weights, classes)
    strongest = {
        label: [model.vocabulary.name(column) for column in columns]
        for label, columns in model.strongest(10).items()
    }
    counts = {"features": len(vocabulary), "features_used": len(model.vocabulary)}
    return model, decisions, counts | {"validation": facts, "strongest": strongest}


def _fit_baseline(
    kind: Baseline, index: LocalIndex | None, classes: list[str], y: Ints
) -> tuple[TextModel, Floats, dict[str, Any]]:
    from es_features.models.baselines import fit_baseline

    if not index:
        raise UserError("A baseline reads the original texts. Run `es-features index` here first.")
    texts = list(index.texts("train"))
    unlabeled = [*compress(texts, y < 0), *index.texts("unlabeled")]
    model = fit_baseline(kind, list(compress(texts, y >= 0)), y[y >= 0], classes, unlabeled)
    return model, model.decide(index.texts("test")), {"features_used": len(model.terms)}


def _write_submission(model: TextModel, ids: pl.Series, decisions: Floats, path: Path) -> None:
    """Kaggle ranks by AUC, so the file holds a score for the second class and not a label."""
    if len(model.classes) != 2:
        raise UserError("model.submission takes two classes.")
    score = decisions[:, 0] if model.link == "none" else model.probabilities(decisions)[:, 1]
    with path.open("wb") as file:
        write_csv(pl.DataFrame({"id": ids, "sentiment": score}), file)
