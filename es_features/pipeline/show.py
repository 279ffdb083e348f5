"""Look into a finished job: the phrases behind a skip-gram, and the report."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from es_features.analysis.analyzer import Analyzer
from es_features.errors import UserError
from es_features.job import Job
from es_features.kernels.arrays import Ints
from es_features.models.decisions import from_numbers
from es_features.models.fit import fit_model
from es_features.models.model import SkipGramModel, TextModel
from es_features.pipeline.cluster import open_index
from es_features.pipeline.train import measure, strongest_phrases
from es_features.pipeline.training import Stored, current_scores, parse_labels
from es_features.reports.counted import Counted, count_forms
from es_features.reports.keywords import count_keywords
from es_features.reports.mistakes import find_mistakes
from es_features.reports.phrases import Phrases, count_phrases
from es_features.store import folder
from es_features.store.model import model_folder, read_model

_MAX_SLOP = 20
log = logging.getLogger(__name__)


def search(job: Job, phrase: str, slop: int) -> Phrases:
    if not 0 <= slop <= _MAX_SLOP:
        raise UserError(f"--slop must be from 0 to {_MAX_SLOP}.")
    with open_index(job) as index:
        lemmas = Analyzer.recorded(index.meta["analysis"]).analyze([phrase]).document(0)
        if not lemmas:
            raise UserError("The phrase has no words.")
        return count_phrases(index.containing(lemmas, slop), lemmas, slop)


def report(job: Job) -> Path:
    from es_features.reports import page

    path, scores = job.out / "report.html", current_scores(job)
    saved, evaluation = model_folder(job.out), folder.Folder(job.out / "evaluation")
    stored = Stored(job.with_classes(saved.meta.get("named")), scores)
    if not stored.trained(saved) or saved.key != evaluation.key:
        raise UserError(f"The model in {job.out} is out of date. Run `es-features train` first.")
    folder.require_ours(path, page.MARK)
    model, index, test = read_model(saved), stored.index, stored.labels.rows
    # Earlier formats tested on the test split alone, and so listed no rows.
    has_rows = "rows.int64" in evaluation.files
    test = test[evaluation.array("rows", np.int64)] if has_rows else test.filter(split="test")
    decisions = from_numbers(evaluation.array("decisions", np.float64), model.task.n_outputs)
    decisions, test = decisions[test["label"].is_not_null().to_numpy()], test.drop_nulls("label")
    labels = parse_labels(model.task, test["label"])
    # They also stored fewer metrics.
    metrics = measure(model.task, labels, decisions) | evaluation.meta["metrics"]
    phrases, mistakes, train_without = {}, [], None
    if isinstance(model, SkipGramModel):
        phrases = _strongest(stored, model)
        if metrics.get("tested_on") == "held-out":
            train_without = partial(_train_without, stored, saved.meta["settings"], model)
    if index and labels:
        mistakes = find_mistakes(model, index, test, labels, decisions, train_without)
    name = job.out.resolve().name
    html = page.render(
        name, model, scores.vocabulary, metrics, labels, decisions, phrases, mistakes
    )
    with folder.writing_file(path) as file:
        file.write(html.encode())
    return path


def _strongest(stored: Stored, model: SkipGramModel) -> dict[Any, list[Counted]]:
    """For each class, its strongest keywords and then its strongest phrases."""
    training, targets, rows = stored.training, stored.targets, stored.rows["row"].to_numpy()
    found = strongest_phrases(stored, model)
    phrases = count_forms(found, targets, stored.index, training.scores, rows)
    keywords = count_keywords(model, training.documents.keywords, targets)
    return {name: keywords.get(name, []) + table for name, table in phrases.items()}


def _train_without(
    stored: Stored, settings: dict[str, Any], model: SkipGramModel, rows: Ints
) -> TextModel:
    """The same training as that of `model`, without these rows of the index and their copies."""
    log.info("Training once more without the worst mistakes, in order to explain them")
    wanted = stored.job.model.model_copy(update=settings)
    stored = Stored(stored.job.model_copy(update={"model": wanted}), stored.scores)
    with stored.caching_vectors():
        hashes = stored.targets.hashes
        unseen = np.isin(hashes, hashes[np.isin(stored.rows["row"].to_numpy(), rows)])
        targets, weighting = (
            stored.targets.without(np.flatnonzero(unseen)),
            model.skipgrams.weighting,
        )
        return fit_model(stored.training, targets, wanted, weighting, names=stored.names).model
