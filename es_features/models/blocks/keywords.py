"""The block of keywords: a column for each whole value of a field, such as `product = PDE`."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from es_features.analysis.tokens import Span
from es_features.kernels.arrays import Floats
from es_features.kernels.matrix import Rows
from es_features.kernels.view import View
from es_features.models.blocks.block import Block, Explainer, Scales, Terms, TrainingBlock
from es_features.models.default import constants
from es_features.models.default.recipe import Recipe
from es_features.models.records import Documents, Keywords
from es_features.models.targets import Targets
from es_features.models.weights import Weights

if TYPE_CHECKING:
    from es_features.store.folder import Draft, Folder

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_BINS = 16  # a field with more distinct numbers than this is cut into as many quantiles


@dataclass(frozen=True)
class KeywordValues:
    """The (field, value) of each column, and the edges of the bins of each numeric field."""

    pairs: list[tuple[str, str]]
    edges: dict[str, list[float]]

    @classmethod
    def found_in(cls, records: Sequence[Keywords]) -> Self:
        counts = Counter(
            (field, value) for record in records for field in record for value in record[field]
        )
        by_field: dict[str, dict[str, int]] = {}
        for (field, value), count in counts.items():
            by_field.setdefault(field, {})[value] = count
        edges = {field: found for field in sorted(by_field) if (found := _edges(by_field[field]))}
        # A value goes by its commonest spelling.
        spellings: dict[tuple[str, str], str] = {}
        for field, value in sorted(counts, key=lambda pair: (-counts[pair], pair)):
            value = _binned(value, edges.get(field))
            spellings.setdefault((field, normalized(value)), value)
        return cls([(field, spellings[field, key]) for field, key in sorted(spellings)], edges)

    @cached_property
    def _columns(self) -> dict[tuple[str, str], int]:
        return {(field, normalized(value)): i for i, (field, value) in enumerate(self.pairs)}

    def rows(self, records: Sequence[Keywords]) -> View:
        """The values of one field share a squared length of 1, so a long list drowns no other."""
        known: dict[tuple[str, str], int] = {}
        data: list[float] = []
        indices: list[int] = []
        indptr = [0]
        for record in records:
            for field in sorted(record):
                found = set()
                for value in record[field]:
                    if (column := known.get((field, value))) is None:
                        key = field, normalized(_binned(value, self.edges.get(field)))
                        column = known[field, value] = self._columns.get(key, -1)
                    found.add(column)
                columns = sorted(found - {-1})
                indices += columns
                data += [1 / math.sqrt(len(found) or 1)] * len(columns)
            indptr.append(len(indices))
        arrays = np.array(data, np.float32), np.array(indices, np.int32), np.array(indptr)
        return View.of(Rows(*arrays, len(self.pairs)))


def normalized(value: str) -> str:
    """Letter case makes no other value. Nor does the 3.0 that pandas makes of a 3."""
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(value)) else value.casefold()


def _number(value: str) -> float | None:
    try:
        return number if math.isfinite(number := float(value)) else None
    except ValueError:
        return None


def _edges(counts: dict[str, int]) -> list[float]:
    """The quantiles of a field that holds numbers, apart from a few words such as "unknown"."""
    numbers = [(number, n) for value, n in counts.items() if (number := _number(value)) is not None]
    if len({number for number, _ in numbers}) <= _BINS or len(numbers) < 0.8 * len(counts):
        return []
    values, weights = np.array(numbers).T
    shares = np.arange(1, _BINS) / _BINS
    edges = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    # Most records may hold the lowest number, which then needs a bin of its own.
    return sorted({*edges.clip(values[values > values.min()].min()).tolist()})


def _binned(value: str, edges: list[float] | None) -> str:
    if not edges or (number := _number(value)) is None:
        return value
    if not (at := bisect_right(edges, number)):
        return f"under {edges[0]:.12g}"
    high = f"to under {edges[at]:.12g}" if at < len(edges) else "or more"
    return f"{edges[at - 1]:.12g} {high}"


@dataclass(eq=False, repr=False)
class KeywordBlock(Block):
    name = "keywords"

    values: KeywordValues
    weights: Weights

    def __len__(self) -> int:
        return len(self.weights)

    def names(self) -> list[str]:
        return [f"{field} = {value}" for field, value in self.values.pairs]

    def decide(self, documents: Documents) -> Floats:
        return self.weights.decide(self.values.rows(documents.keywords))

    def explainer(self, document: Documents, spans: list[Span]) -> Explainer:
        row = self.values.rows(document.keywords)
        names = [" = ".join(self.values.pairs[column]) for column in row.indices.tolist()]
        return lambda direction: Terms(names, self.weights.terms(row, direction))

    def write(self, draft: "Draft") -> None:
        draft.json("keywords", {"pairs": self.values.pairs, "edges": self.values.edges})
        self.weights.write(draft, "keywords.")

    @classmethod
    def read(cls, folder: "Folder", n_outputs: int) -> Self:
        stored = folder.json("keywords")
        values = KeywordValues([(f, value) for f, value in stored["pairs"]], stored["edges"])
        return cls(values, Weights.read(folder, "keywords.", len(values.pairs), n_outputs))


class TrainingKeywords(TrainingBlock):
    budget_share = constants.KEYWORD_BUDGET_SHARE

    def __init__(self, records: Sequence[Keywords]) -> None:
        self._values = KeywordValues.found_in(records)
        self._rows = self._values.rows(records)
        self._n_fields = len({field for field, _ in self._values.pairs}) or 1

    @property
    def rows(self) -> View:
        return self._rows

    def share(self, recipe: Recipe) -> float:
        return recipe.keyword_share

    def scales(self, targets: Targets, exponent: float) -> Scales:
        """All values count alike. Scaling them as words are scaled did no better on folds."""
        return super().scales(targets, exponent=0)

    def added_squares(self, squares: Floats) -> Floats:
        """Every row has the same length, so a value adds the same whatever stands beside it."""
        return np.full(len(self._rows.starts), self._n_fields, np.float32)

    def fitted(self, weights: Weights) -> KeywordBlock:
        weights = Weights(weights.times(self._n_fields**-0.5).coef)
        values = KeywordValues([self._values.pairs[i] for i in weights.used()], self._values.edges)
        return KeywordBlock(values, weights.pruned())
