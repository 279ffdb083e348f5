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
from es_features.kernels.arrays import Floats
from es_features.kernels.matrix import Rows
from es_features.kernels.threads import in_threads
from es_features.models.explanations.strongest import strongest
from es_features.models.features.bags import Bags
from es_features.models.features.reach import longest_gram
from es_features.models.features.training import FeatureBlocks
from es_features.models.fit import fit_model
from es_features.models.model import TextModel
from es_features.models.settings import BASELINES, Baseline
from es_features.models.targets import Targets
from es_features.models.tasks import TASKS, Classes, Task
from es_features.pipeline.freshness import check_unchanged
from es_features.pipeline.keys import insists_on_default_max_n, model_key, model_weighting
from es_features.reports.written import as_written
from es_features.skipgrams.settings import FeatureSettings
from es_features.store import folder
from es_features.store.index import LocalIndex
from es_features.store.model import write_model
from es_features.store.scores import Scores

_TEST_VALUES = 2**23  # in a block: many, since each looks the kept columns up anew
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
    if not job.publishes and folder.exists(job.out / "index") and not texts_of(job, scores):
        raise UserError(f"The index in {job.out} has changed. Run `es-features features` first.")
    return scores


def texts_of(job: Job, scores: Scores) -> LocalIndex | None:
    """The local index behind these scores, if there is one: only it has the original texts."""
    path = job.out / "index"
    matches = folder.exists(path) and folder.Folder(path).key == scores.meta["index"]["key"]
    return LocalIndex(path) if matches else None


def training_set(job: Job, scores: Scores) -> tuple[FeatureBlocks, Targets]:
    """The training rows, and then the sample of the unlabeled split."""
    rows, kind = scores.rows("train"), TASKS[scores.meta["index"].get("task", Classes.name)]
    labels = parse_labels(kind, rows["label"])
    try:
        task = kind.found_in(labels)
    except UserError as error:
        raise UserError(f"{job.data.train or 'The training set'}: {error}") from None
    weights = rows["weight"].to_numpy() if "weight" in rows else None
    targets = Targets.of(task, labels, weights, rows["group"].to_list())
    matrix = scores.mined()
    features = FeatureBlocks(scores.vocabulary, matrix, _max_n(job, scores), job.out)
    return features, targets.with_unlabeled(len(matrix) - len(rows))


def parse_labels(task: Task | type[Task], cells: pl.Series) -> list[Any]:
    return [None if cell is None else task.parse(cell) for cell in cells.to_list()]


def _max_n(job: Job, scores: Scores) -> int:
    """The matrices' own if the user chose it, and else the default model's."""
    mined: int = scores.meta["features"]["max_n"]
    if mined != FeatureSettings().max_n or insists_on_default_max_n(job):
        return mined
    tokens = int(scores.rows("train")["length"].sum()) + scores.meta.get("unlabeled_tokens", 0)
    return longest_gram(tokens)


def _fit(job: Job, scores: Scores, key: str) -> None:
    features, targets = training_set(job, scores)
    index, test = scores.meta["index"], scores.rows("test")
    if job.model.submission and not (
        isinstance(targets.task, Classes) and targets.task.n_outputs == 1
    ):
        raise UserError("model.submission takes two classes.")
    with (
        folder.writing(job.out / "evaluation", "evaluation", key) as evaluation,
        folder.writing(job.out / "model", "model", key) as draft,
    ):
        fit = _fit_baseline if job.model.kind in BASELINES else _fit_skipgrams
        model, decisions, facts = fit(job, scores, features, targets)
        write_model(draft, model)
        draft.meta |= {name: index.get(name) for name in ("text", "id", "reading")}
        draft.meta |= {"settings": job.model.model_dump(), "scores": scores.folder.key}
        facts |= {"n_train": len(targets.rows), "overlap": index.get("overlap")}
        draft.meta["trained"] = facts
        labels = parse_labels(model.task, test["label"])
        evaluation.meta["metrics"] = measure(model.task, labels, decisions) | facts
        evaluation.append("decisions", decisions, np.float64)
        if job.model.submission:
            _write_submission(model, test["id"], decisions, evaluation.path / "submission.csv")
    log.info("model: saved in %s", job.out / "model")


def measure(task: Task, labels: list[Any], decisions: Floats) -> dict[str, Any]:
    """The metrics on the rows that have a label."""
    labeled = np.array([label is not None for label in labels], bool)
    metrics = task.measure(list(compress(labels, labeled)), decisions[labeled])
    about = {"n_test": int(labeled.sum()), "classes": task.classes, "made_by": "es-features"}
    return {"task": task.name} | metrics | about


def _fit_skipgrams(
    job: Job, scores: Scores, features: FeatureBlocks, targets: Targets
) -> tuple[TextModel, Floats, dict[str, Any]]:
    analysis, mined = scores.meta["index"]["analysis"], scores.vocabulary
    model, columns, validation = fit_model(
        features, targets, job.model, analysis, model_weighting(job)
    )
    test, tokens = scores.matrix("test"), scores.test_tokens()

    def decide(block: Rows) -> Floats:
        return model.from_skipgrams(model.vocabulary.weigh(block.columns(columns), model.weighting))

    decisions = model.from_spelling(
        Bags.of_scores(test, mined) if tokens is None else Bags.of(tokens)
    )
    decisions += np.concatenate([decisions[:0], *in_threads(decide, test.blocks(_TEST_VALUES))])
    phrases = as_written(strongest(model, features, targets, 10), texts_of(job, scores))
    names = {label: [*dict.fromkeys(p.text for p in found)] for label, found in phrases.items()}
    counts = {"features": len(mined), "features_used": model.n_features}
    return model, decisions, counts | {"validation": validation, "strongest": names}


def _fit_baseline(
    job: Job, scores: Scores, features: FeatureBlocks, targets: Targets
) -> tuple[TextModel, Floats, dict[str, Any]]:
    from es_features.studies.baselines import fit_baseline

    if not (index := texts_of(job, scores)):
        raise UserError("A baseline reads the original texts. Run `es-features index` here first.")
    if "weight" in scores.rows("train"):
        raise UserError("data.weight does not apply to a baseline.")
    texts, labeled = list(index.texts("train")), targets.labeled
    unlabeled = [*compress(texts, ~labeled), *index.texts("unlabeled")]
    known = list(compress(texts, labeled)), targets.values[labeled]
    model = fit_baseline(cast(Baseline, job.model.kind), *known, targets.task, unlabeled)
    return model, model.decide(index.texts("test")), {"features_used": len(model.terms)}


def _write_submission(model: TextModel, ids: pl.Series, decisions: Floats, path: Path) -> None:
    """Kaggle ranks by AUC, so the file holds a score for the second class and not a label."""
    bare = cast(Classes, model.task).link == "none"
    score = decisions[:, 0] if bare else model.task.probabilities(decisions)[:, 1]
    with path.open("wb") as file:
        write_csv(pl.DataFrame({"id": ids, "sentiment": score}), file)
