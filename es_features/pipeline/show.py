"""Look into a finished job: the phrases behind a skip-gram, and the report."""

from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from es_features.analysis.analyzer import Analyzer
from es_features.arrays import Floats, Ints
from es_features.errors import UserError
from es_features.job import Job
from es_features.models.explanations.explanation import Explanation
from es_features.models.explanations.strongest import strongest as strongest_columns
from es_features.models.model import SkipGramModel
from es_features.models.tasks import Classes
from es_features.pipeline.cluster import open_index
from es_features.pipeline.train import current_scores, texts_of
from es_features.reports.phrases import Phrases, count_phrases
from es_features.store import folder
from es_features.store.index import LocalIndex
from es_features.store.model import load_model, model_folder

_MAX_SLOP = 20
_STRONGEST, _MISTAKES = 12, 6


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
    model, test = load_model(job.out), scores.rows("test").with_row_index()
    decisions = evaluation.array("decisions", np.float64)
    decisions = decisions.reshape(len(test), model.task.n_outputs)
    test = test.drop_nulls("label")
    truth, decisions = (
        model.task.encode(list(map(model.task.parse, test["label"]))),
        decisions[test["index"]],
    )
    strongest, mistakes = {}, []
    if isinstance(model, SkipGramModel):
        strongest = _strongest(job, model)
        if index := texts_of(job, scores):
            mistakes = _mistakes(index, model, test, truth, decisions)
    metrics = evaluation.meta["metrics"]
    html = page.render(model, scores.vocabulary, metrics, truth, decisions, strongest, mistakes)
    with folder.writing_file(path) as file:
        file.write(html.encode())
    return path


def _strongest(job: Job, model: SkipGramModel) -> dict[str, list[tuple[str, float, Phrases]]]:
    vocabulary = model.vocabulary
    with open_index(job) as index:

        def phrases(column: int) -> Phrases:
            lemmas, slop = vocabulary.words(column), int(vocabulary.slop[column])
            return count_phrases(index.containing(lemmas, slop), lemmas, slop)

        return {
            label: [(vocabulary.name(c), weight, phrases(c)) for c, weight in columns.items()]
            for label, columns in strongest_columns(model, _STRONGEST).items()
        }


def _mistakes(
    index: LocalIndex, model: SkipGramModel, test: pl.DataFrame, truth: Ints, decisions: Floats
) -> list[tuple[str, str, Explanation]]:
    if not isinstance(task := model.task, Classes):
        return []
    wrong = np.flatnonzero(task.winners(decisions) != truth)
    worst = wrong[np.argsort(-np.abs(decisions)[wrong].max(axis=1), kind="stable")[:_MISTAKES]]
    return [
        (id_, label, model.explain(next(islice(index.texts("test"), row, None))))
        for row, id_, label in test[worst].select("index", "id", "label").iter_rows()
    ]
