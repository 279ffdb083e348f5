"""The report: one HTML file that needs nothing else."""

from typing import Any

import numpy as np
import polars as pl
from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from es_features.kernels.arrays import Floats
from es_features.models.explanations.breakdown import breakdown
from es_features.models.explanations.display import on_scale
from es_features.models.model import SkipGramModel, TextModel
from es_features.models.tasks import Classes, Numbers
from es_features.reports.counted import Counted
from es_features.reports.mistakes import Mistake
from es_features.skipgrams.vocabulary import Vocabulary

MARK = '<meta name="generator" content="es-features">'
_MATRIX_CLASSES = 10  # beyond these, the list of confused pairs stands alone
_ROC_CLASSES = 6  # as many as there are colors that stay apart
_BANDS = 10


def render(
    name: str,
    model: TextModel,
    mined: Vocabulary,
    metrics: dict[str, Any],
    labels: list[Any],
    decisions: Floats,
    phrases: dict[Any, list[Counted]],
    mistakes: list[Mistake],
) -> str:
    task, figures = model.task, dict[str, Any]()
    if labels and isinstance(task, Classes):
        figures = {"matrix": _matrix(task, labels, decisions), "roc": _roc(task, labels, decisions)}
    if labels and isinstance(task, Numbers):
        figures = {"bands": _bands(task.encode(labels), task.predict(decisions))}
    if isinstance(model, SkipGramModel):
        table = breakdown(mined, model.vocabulary, model.skipgrams.weights)
        parts = pl.col("mined", "used", "weight")
        figures["kinds"] = table.with_columns((parts / parts.sum()).fill_nan(0)).to_dicts()
    scores = metrics.get("per_class", {})
    loader = PackageLoader("es_features.reports", ".")
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"as": format, "on_scale": on_scale}
    return templates.get_template("report.html").render(
        mark=Markup(MARK),
        name=name,
        metrics=metrics,
        scale=task.scale,
        keywords=model.fields.keywords,
        weakest=sorted(scores.items(), key=lambda item: (item[1]["f1"], -item[1]["support"])),
        phrases=phrases,
        mistakes=mistakes,
        **figures,
    )


def _matrix(task: Classes, labels: list[Any], decisions: Floats) -> dict[Any, list[int]]:
    """For each true class, even one that training never saw, the count of each prediction."""
    names = task.classes + sorted(set(labels) - set(task.classes))
    if len(names) > _MATRIX_CLASSES:
        return {}
    counts = np.zeros((len(names), len(task.classes)), int)
    np.add.at(counts, (Classes(names).encode(labels), task.winners(decisions)), 1)
    return dict(zip(names, counts.tolist(), strict=True))


def _roc(task: Classes, labels: list[Any], decisions: Floats) -> list[tuple[Any, float, Any]]:
    """Each curve's class, area, and a few hundred of its points."""
    if len(task.classes) > _ROC_CLASSES:
        return []
    curves = []
    for name, (false, true) in task.curves(task.encode(labels), decisions).items():
        kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, 300)))
        curves.append(
            (name, float(np.trapezoid(true, false)), np.column_stack([false, true])[kept])
        )
    return curves


def _bands(truth: Floats, predicted: Floats) -> list[dict[str, float]]:
    """The errors for each true value, or for each tenth of them if there are many."""
    edges = np.unique(truth)
    if len(edges) > _BANDS:
        edges = np.quantile(truth, np.arange(_BANDS) / _BANDS)
    table = pl.DataFrame({"truth": truth, "predicted": predicted})
    bands = table.group_by(band=pl.Series(np.searchsorted(edges, truth, "right"))).agg(
        low=pl.min("truth"),
        high=pl.max("truth"),
        count=pl.len(),
        predicted=pl.mean("predicted"),
        mae=(pl.col("predicted") - pl.col("truth")).abs().mean(),
    )
    return bands.sort("band").to_dicts()
