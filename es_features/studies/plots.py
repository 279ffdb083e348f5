"""The figures of a study. None uses pyplot, whose state belongs to the user."""

from io import BytesIO
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

_PARTS = {"mined": "Features mined", "used": "Features used", "weight": "Absolute weight"}


def png(figure: Figure) -> bytes:
    figure.savefig(buffer := BytesIO(), format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()


def _figure(panels: int, width: float, height: float = 3.2) -> tuple[Figure, Any]:
    figure = Figure((width * panels, height), layout="constrained")
    axes = figure.subplots(1, panels, sharey=True, squeeze=False)[0]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def roc_curves(curves: dict[str, Any]) -> Figure:
    figure, (axes,) = _figure(1, 4.4, 4)
    lines = [axes.plot(false, true)[0] for false, true in curves.values()]
    axes.plot([0, 1], [0, 1], ":", color="gray")
    axes.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(0, 1), ylim=(0, 1))
    names = [f"{name[:30]} ({np.trapezoid(y, x):.3f})" for name, (x, y) in curves.items()]
    if 0 < len(names) <= 10:
        for text in axes.legend(lines, names, title="AUC", frameon=False).get_texts():
            text.set_parse_math(False)  # a label may hold dollar signs
    return figure


def breakdown_bars(table: pl.DataFrame) -> Figure:
    figure, axes = _figure(len(_PARTS), 3.2)
    for panel, (part, title) in zip(axes, _PARTS.items(), strict=True):
        below = np.zeros(table["n"].to_numpy().max() + 1)
        for (slop,), rows in table.sort("slop").group_by("slop", maintain_order=True):
            n, share = rows["n"].to_numpy(), 100 * rows[part].to_numpy() / (table[part].sum() or 1)
            panel.bar(n, share, bottom=below[n], label=f"slop {slop}")
            below[n] += share
        panel.set(title=title, xlabel="n", xticks=range(1, len(below)))
    axes[0].set_ylabel("Share (%)")
    axes[0].legend(frameon=False)
    return figure


def accuracy_curves(table: pl.DataFrame) -> Figure:
    """Accuracy against n, with a line for each slop and a panel for each model (Figure 1)."""
    models = table.partition_by("model", maintain_order=True)
    figure, axes = _figure(len(models), 3)
    for panel, rows in zip(axes, models, strict=True):
        for slop in sorted(rows["max_slop"].unique()):
            line = rows.filter((pl.col("max_slop") == slop) | (pl.col("max_n") == 1)).sort("max_n")
            panel.plot(line["max_n"], 100 * line["accuracy"], "o-", label=f"max slop {slop}")
        panel.set(title=rows["model"][0], xlabel="max n", xticks=rows["max_n"].unique())
    axes[0].set_ylabel("Accuracy (%)")
    axes[0].legend(frameon=False)
    return figure
