"""The block of subwords, by which a word counts even if training never saw it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from es_features.analysis.tokens import Span, Tokens
from es_features.kernels.arrays import Floats, Ints, runs
from es_features.kernels.compiled import data_pointer, kernel
from es_features.kernels.matrix import Rows, stack
from es_features.kernels.resources import require_memory
from es_features.kernels.threads import in_threads
from es_features.kernels.view import View
from es_features.models.blocks.bags import Bags
from es_features.models.blocks.block import Block, Explainer, Outline, Terms, TrainingBlock
from es_features.models.blocks.spelling import LONGEST, Subwords
from es_features.models.default import constants
from es_features.models.default.recipe import Recipe
from es_features.models.records import Documents
from es_features.models.weights import Weights, dense_product, squared_lengths
from es_features.skipgrams.vocabulary import escape

if TYPE_CHECKING:
    from es_features.store.folder import Draft, Folder

_TASK_TOKENS = 2**16  # of the documents that one thread takes at a time
_FEW_TASKS = 16  # give too few subwords to be worth a check of the memory


@dataclass(eq=False, repr=False)
class SubwordBlock(Block):
    """A row's length is summed lemma by lemma, so that predicting needs one look-up a lemma."""

    name = "subwords"

    subwords: Subwords
    weights: Weights

    def __len__(self) -> int:
        return len(self.subwords)

    def decide(self, documents: Documents) -> Floats:
        tokens = documents.tokens
        sums, squares = self.weights.sums(View.of(self.subwords.spelling(tokens.lemmas)))
        sums = sums.astype(np.float32)

        def decide(run: tuple[int, int]) -> Floats:
            bags = Bags.of(tokens.rows(*run)).rows
            products, lengths = dense_product(bags, sums), squared_lengths(bags, squares) ** 0.5
            products /= np.where(lengths > 0, lengths, 1)[:, None]
            return products

        parts = in_threads(decide, runs(tokens.offsets, _TASK_TOKENS))
        return np.concatenate([np.zeros((0, self.weights.n_outputs)), *parts])

    def explainer(self, document: Documents, spans: list[Span]) -> Explainer:
        """All the subwords of a word make one term, which is named as its unigram is."""
        tokens = document.tokens
        weights, bag = self._of_lemmas(tokens.lemmas), Bags.of(tokens).rows
        names, counts = list(map(escape, tokens.lemmas)), np.bincount(tokens.ids)

        def terms(direction: Floats) -> Terms:
            values = np.zeros(len(names))
            values[bag.indices[: bag.stops[0]]] = weights.terms(bag, direction)
            return Terms(names, values, values[tokens.ids] / counts[tokens.ids])

        return terms

    def _of_lemmas(self, lemmas: list[str]) -> Weights:
        """The same weights with a feature for each lemma, be it known or not."""
        sums, squares = self.weights.sums(View.of(self.subwords.spelling(lemmas)))
        return Weights.of(sums.T, np.sqrt(squares).astype(np.float32))

    def write(self, draft: "Draft") -> None:
        draft.append("subwords", self.subwords.codes, np.uint32)
        self.weights.write(draft, "subwords.")

    @classmethod
    def read(cls, folder: "Folder", n_outputs: int) -> Self:
        codes = np.array(folder.array("subwords", np.uint32))
        if len(codes) % LONGEST:
            raise folder.damaged("subwords.uint32")
        subwords = Subwords(codes.reshape(-1, LONGEST))
        return cls(subwords, Weights.read(folder, "subwords.", len(subwords), n_outputs))


class TrainingSubwords(TrainingBlock):
    """The subwords of every lemma, even of those that were too rare to be mined."""

    budget_share = constants.SUBWORD_BUDGET_SHARE

    def __init__(self, tokens: Tokens, scratch: Path | None, held_bytes: int = 0) -> None:
        self._scratch = scratch  # a folder for rows that are too large for memory
        self._held_bytes = held_bytes  # the memory that other blocks already take
        self._bags = Bags.of(tokens).rows
        # Subwords are numbered in the lemmas' sorted order, which the documents' order cannot move.
        df = np.bincount(self._bags.indices[: self._bags.stops[-1]], minlength=len(tokens.lemmas))
        order = sorted(np.flatnonzero(df).tolist(), key=tokens.lemmas.__getitem__)
        every, spelling = Subwords.found_in([tokens.lemmas[i] for i in order])
        holders = np.repeat(df[order], np.diff(spelling.indptr))
        shared = np.flatnonzero(np.bincount(spelling.indices, holders, len(every)) > 1)
        self._subwords = Subwords(every.codes[shared])
        self._spelling = View.of(self._subwords.spelling(tokens.lemmas))

    @cached_property
    def rows(self) -> View:
        """The bags of lemmas, times the lemmas' spelling."""
        bags, spelling = self._bags, self._spelling
        lengths, longest = bags.sizes, int(spelling.sizes.max(initial=0))

        def part(run: tuple[int, int]) -> Rows:
            sizes = lengths[slice(*run)]
            capacity = int(np.minimum(sizes * longest, spelling.n_columns).sum()) + 1
            data, indices = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
            indptr, sums = np.zeros(len(sizes) + 1, np.int64), np.zeros(spelling.n_columns, "f")
            _multiply(bags, run[0], spelling, sums, data, indices, indptr)
            return Rows(data[: indptr[-1]], indices[: indptr[-1]], indptr, spelling.n_columns)

        tasks = runs(np.append(0, lengths.cumsum()), _TASK_TOKENS // 2)
        if self._scratch is None and len(tasks) > _FEW_TASKS:
            values = len(part(tasks[len(tasks) // 2]).data) * len(tasks)
            remedy = "Use the command line, which keeps matrices on disk."
            require_memory(8 * values + self._held_bytes, "Training with subwords", remedy)
        parts = in_threads(part, tasks)
        return View.of(stack(parts, len(lengths), spelling.n_columns, scratch=self._scratch))

    @property
    def outline(self) -> Outline:
        return Outline(self._bags, self._spelling)

    def share(self, recipe: Recipe) -> float:
        return recipe.subword_share

    def added_squares(self, squares: Floats) -> Floats:
        return squared_lengths(self._bags, squared_lengths(self._spelling, squares))

    def fitted(self, weights: Weights) -> SubwordBlock:
        return SubwordBlock(Subwords(self._subwords.codes[weights.used()]), weights.pruned())


@kernel
def _multiply(
    left: View, first: int, right: View, sums: Floats, data: Floats, indices: Ints, indptr: Ints
) -> None:
    """Fill the CSR arrays with `left[first:] @ right`, where `right` holds only ones.

    `sums` is one row of zeros to add up in. A row's columns come out in no order.
    """
    total, found, columns = data_pointer(sums), data_pointer(indices), data_pointer(right.indices)
    filled = 0
    for row in range(len(indptr) - 1):
        for i in range(left.starts[first + row], left.stops[first + row]):
            value, middle = left.data[i], left.indices[i]
            for j in range(right.starts[middle], right.stops[middle]):
                found[filled] = columns[j]
                filled += total[columns[j]] == 0
                total[columns[j]] += value
        for i in range(indptr[row], filled):
            data[i], total[found[i]] = total[found[i]], 0
        indptr[row + 1] = filled
