"""The report: one HTML file that needs nothing else."""

from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from es_features.kernels.arrays import Floats
from es_features.models.explanations.breakdown import breakdown
from es_features.models.explanations.display import on_scale
from es_features.models.model import SkipGramModel, TextModel
from es_features.reports.counted import Counted
from es_features.reports.mistakes import Mistake
from es_features.skipgrams.vocabulary import Vocabulary

MARK = '<meta name="generator" content="es-features">'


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
    task = model.task
    figures = task.figures(labels, decisions) if labels else {}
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
