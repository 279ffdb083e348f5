"""Look into a finished job: the phrases behind a skip-gram, and the report."""

from pathlib import Path

import numpy as np

from es_features.analysis.analyzer import Analyzer
from es_features.errors import UserError
from es_features.job import Job
from es_features.models.explanations.strongest import strongest
from es_features.models.model import SkipGramModel
from es_features.pipeline.cluster import open_index
from es_features.pipeline.train import current_scores, measure, parse_labels, texts_of, training_set
from es_features.reports.counted import count_forms
from es_features.reports.mistakes import find_mistakes
from es_features.reports.phrases import Phrases, count_phrases
from es_features.store import folder
from es_features.store.model import model_folder, read_model

_MAX_SLOP = 20
_STRONGEST = 10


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
    if saved.meta.get("scores") != scores.folder.key or saved.key != evaluation.key:
        raise UserError(f"The model in {job.out} is out of date. Run `es-features train` first.")
    folder.require_ours(path, page.MARK)
    model, index = read_model(saved), texts_of(job, scores)
    test = scores.rows("test").with_row_index("row", len(scores.rows("train")))
    decisions = evaluation.array("decisions", np.float64).reshape(len(test), model.task.n_outputs)
    decisions, test = decisions[test["label"].is_not_null().to_numpy()], test.drop_nulls("label")
    labels = parse_labels(model.task, test["label"])
    # Measured anew, since an earlier release stored fewer metrics.
    metrics = evaluation.meta["metrics"] | measure(model.task, labels, decisions)
    phrases, mistakes = {}, []
    if isinstance(model, SkipGramModel):
        features, targets = training_set(job, scores)
        found = strongest(model, features, targets, _STRONGEST)
        phrases = count_forms(found, targets, index, scores.matrix("train"))
    if index:
        mistakes = find_mistakes(model, index, test, labels, decisions)
    name = job.out.resolve().name
    html = page.render(
        name, model, scores.vocabulary, metrics, labels, decisions, phrases, mistakes
    )
    with folder.writing_file(path) as file:
        file.write(html.encode())
    return path
