"""The report: one HTML file that needs nothing else."""

from base64 import b64encode
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from es_features.arrays import Floats, Ints
from es_features.models.explanations.explanation import Explanation
from es_features.models.model import SkipGramModel, TextModel
from es_features.models.tasks import Classes
from es_features.reports.phrases import Phrases
from es_features.skipgrams.vocabulary import Vocabulary
from es_features.studies import plots

MARK = '<meta name="generator" content="es-features">'


def render(
    model: TextModel,
    mined: Vocabulary,
    metrics: dict[str, Any],
    truth: Ints,
    decisions: Floats,
    strongest: dict[str, list[tuple[str, float, Phrases]]],
    mistakes: list[tuple[str, str, Explanation]],
) -> str:
    figures = {}
    confusion = np.zeros((len(model.classes),) * 2, int)
    if isinstance(task := model.task, Classes):
        if curves := task.curves(truth, decisions):
            figures["roc"] = plots.roc_curves({str(name): curve for name, curve in curves.items()})
        np.add.at(confusion, (truth[truth >= 0], task.winners(decisions)[truth >= 0]), 1)
    if isinstance(model, SkipGramModel):
        table = plots.breakdown(mined, model.vocabulary, model.weights)
        figures["breakdown"] = plots.breakdown_bars(table)
    templates = Environment(loader=PackageLoader("es_features.reports", "."), autoescape=True)
    return templates.get_template("report.html").render(
        mark=Markup(MARK),
        metrics=metrics,
        classes=model.classes,
        confusion=confusion.tolist(),
        figures={name: b64encode(plots.png(figure)).decode() for name, figure in figures.items()},
        strongest=strongest,
        mistakes=[(id_, label, Markup(why._repr_html_())) for id_, label, why in mistakes],
    )
