"""Each column's scale: its idf, times a power of its evidence. Zero leaves the column out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.threads import run_all
from es_features.models.default import evidence
from es_features.models.features.block import Block
from es_features.models.features.training import FeatureBlocks
from es_features.models.targets import Targets
from es_features.skipgrams.settings import SHORT_N

DEFAULT_BUDGET = 500_000  # columns: about 12 MB
_EVIDENCE_POWER = 0.6
_TYPICAL_DECAY = 0.8  # by which a budget ranks longer grams, before a recipe is chosen


class BlockScales(NamedTuple):
    squares: Floats  # of the scales
    df: Floats


class Scales(NamedTuple):
    skipgrams: BlockScales
    subwords: BlockScales

    @property
    def size(self) -> int:
        return sum(int(np.count_nonzero(block.squares)) for block in self)

    def within(self, budget: int, orders: Ints, subwords: bool) -> "Scales":
        """With the `budget` of columns that make up most of the rows' length.

        `subwords`, if they are wanted, get a third at most.
        """
        second = _keep(self.subwords, 1, budget // 3 if subwords else 0)
        decay = np.float32(_TYPICAL_DECAY**2) ** np.arange(9, dtype=np.float32)
        room = budget - np.count_nonzero(second.squares)
        return Scales(_keep(self.skipgrams, decay[orders], int(room)), second)


def scale_all(features: FeatureBlocks, targets: Sequence[Targets], subwords: bool) -> list[Scales]:
    """The scales that each of `targets` gives."""
    blocks = [
        features.skipgrams,
        features.subwords.rows if subwords else features.unigrams.emptied(),
    ]
    # A power for all scales. In a short text, sharp ones would let a rare word drown the rest.
    lemmas = features.unigrams.sizes[targets[0].labeled].mean() + 1
    sharpness = float(np.clip(0.6 + np.log2(lemmas / 12) / 4, 0.6, 1.1))
    private = features.private

    def scale(task: tuple[Targets, int]) -> BlockScales:
        known, block = task[0], blocks[task[1]]
        if task[1]:
            return _scale(block, known, sharpness, 2)
        return _scale(block, known, sharpness, _least_df(features, known), private)

    found = run_all(scale, [(known, block) for known in targets for block in (0, 1)])
    return list(map(Scales, found[::2], found[1::2]))


def _scale(
    block: Block,
    targets: Targets,
    sharpness: float,
    least_df: Floats | int,
    barred: Flags | None = None,
) -> BlockScales:
    rows = targets.rows
    classes = [rows[members] for members in targets.task.members(targets.values[rows])]
    df, strength = evidence.weigh(block, targets.weights, classes)
    idf = 1 + np.log((len(rows) + 1) / (df + 1))
    # Powers as one exponential, which NumPy computes several times faster.
    squares = np.exp(2 * sharpness * (_EVIDENCE_POWER * np.log(strength + 1e-6) + np.log(idf)))
    squares *= df >= least_df
    return BlockScales(squares if barred is None else squares * ~barred, df)


def _least_df(features: FeatureBlocks, targets: Targets) -> Floats:
    """Per column, what mining asked of all rows, in proportion to the rows that have a label.

    A fold asks the same, or it would keep columns that only its held-out rows got mined.
    """
    sizes, df = features.unigrams.sizes, features.vocabulary.df
    share = (sizes[targets.labeled | (targets.weights > 0)].sum() + 1) / (sizes.sum() + 1)
    least = np.full(features.skipgrams.n_columns, max(1, round(df.min() * share)), np.float32)
    long = slice(features.vocabulary.level_ends[:SHORT_N][-1], None)
    least[long] = max(least[0], df[long].min(initial=2))
    return least


def _keep(block: BlockScales, factors: Floats | int, count: int) -> BlockScales:
    if np.count_nonzero(block.squares) <= count:
        return block
    kept = largest(block.squares * block.df * factors, count)
    return BlockScales(block.squares * kept, block.df)


def largest(worth: Floats, count: int) -> Flags:
    """Flags for the `count` largest of the values above zero."""
    if np.count_nonzero(worth) <= count:
        return worth > 0
    last = np.sort(worth)[-count - 1]  # quicker than a partition, among so many equal values
    kept: Flags = worth > last
    kept[np.flatnonzero(worth == last)[: count - np.count_nonzero(kept)]] = True
    return kept
