"""The keyword values that speak most for each class, counted in the training documents."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from es_features.kernels.matrix import Rows
from es_features.kernels.view import View
from es_features.models.blocks.keywords import KeywordBlock
from es_features.models.explanations.strongest import LIFT, largest_classes
from es_features.models.model import SkipGramModel
from es_features.models.records import Keywords
from es_features.models.targets import Targets
from es_features.models.tasks.task import Side
from es_features.models.weights import Weights
from es_features.reports.counted import Count, Counted, split_by

_SHOWN = 3  # for each class


def count_keywords(
    model: SkipGramModel, records: Sequence[Keywords], targets: Targets
) -> dict[Any, list[Counted]]:
    """For each class, values that are typical of it, ranked as phrases are."""
    tables: dict[Any, list[Counted]] = defaultdict(list)
    for block in model.blocks:
        if isinstance(block, KeywordBlock):
            rows, names = block.values.rows(records), block.names()
            for side in largest_classes(targets):
                tables[side.name] += _strongest(block.weights, names, rows, targets, side)
    return tables


def _strongest(
    weights: Weights, names: list[str], rows: View, targets: Targets, side: Side
) -> Iterator[Counted]:
    groups = split_by(targets, side)
    sizes = [int(group.sum()) for group in groups]
    here, elsewhere = (
        np.bincount(rows.indices[np.repeat(group, rows.sizes)], minlength=len(names))
        for group in groups
    )
    typical = np.flatnonzero((here > 0) & (here * sizes[1] >= LIFT * elsewhere * sizes[0]))
    # A record that holds all of these values has a term for each one's weight.
    ones, ends = np.ones(len(typical), np.float32), np.array([0, len(typical)])
    record = View.of(Rows(ones, typical.astype(np.int32), ends, len(names)))
    direction = float(side.sign) * (np.arange(weights.n_outputs) == side.output)
    merit = weights.terms(record, direction) * np.sqrt(here[typical])
    order = np.argsort(-merit, kind="stable")[: min(_SHOWN, np.count_nonzero(merit > 0))]
    for i in typical[order].tolist():
        inside, outside = map(Count, (int(here[i]), int(elsewhere[i])), sizes)
        yield Counted(names[i], None, inside, outside)
