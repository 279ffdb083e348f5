"""The two sides of every block: its columns in training, and its part of a fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from es_features.analysis.tokens import Span
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.view import View
from es_features.models.default import constants
from es_features.models.default.ratios import count_ratios
from es_features.models.default.recipe import Recipe
from es_features.models.records import Documents
from es_features.models.targets import Targets
from es_features.models.weights import Weights

if TYPE_CHECKING:
    from es_features.store.folder import Draft, Folder


class Terms(NamedTuple):
    """One block's part of one document's decision, as named terms that add up to it."""

    names: Sequence[str]
    values: Floats
    #: The same sum, spread over the document's tokens. None if the terms lie outside its text.
    tokens: Floats | None = None
    #: Before each token and after the last: the sum of the matches that span that place.
    links: Floats | float = 0.0
    #: The tokens that it knows as whole words. None if it judges them in another way.
    known: Flags | None = None


#: Gives the terms of `decisions @ direction`, for a direction with a factor for each output.
Explainer = Callable[[Floats], Terms]


class Block(ABC):
    """A model's decision is its intercept plus the parts of its blocks."""

    name: ClassVar[str]

    @abstractmethod
    def __len__(self) -> int:
        """The number of features."""

    @abstractmethod
    def decide(self, documents: Documents) -> Floats:
        """This block's part of the decisions, of shape (documents, outputs)."""

    @abstractmethod
    def explainer(self, document: Documents, spans: list[Span]) -> Explainer:
        """For a single document, whose tokens lie at these `spans` of its text."""

    @abstractmethod
    def write(self, draft: "Draft") -> None: ...

    @classmethod
    @abstractmethod
    def read(cls, folder: "Folder", n_outputs: int) -> Self: ...


class Scales(NamedTuple):
    """For each column: the square of the factor that training applies to it, and its df."""

    squares: Floats  # zero leaves the column out
    df: Floats


class Outline(NamedTuple):
    """A short form of a block's rows, which is enough to estimate their decisions."""

    rows: View  # by the block's first columns, or by lemmas if there is a `spelling`
    spelling: View | None = None  # lemmas by the block's columns


class TrainingBlock(ABC):
    """A block's columns for all training documents, and the way that training scales them."""

    #: The largest share of the feature budget that it may take. Earlier blocks get what is left.
    budget_share: ClassVar[float] = 1.0
    #: Whether a row's length includes its own scaled values, or is `added_squares` alone.
    measures_rows: ClassVar[bool] = False

    @property
    @abstractmethod
    def rows(self) -> View: ...

    @property
    def outline(self) -> Outline:
        return Outline(self.rows)

    @property
    def level_ends(self) -> Ints:
        """Where the columns of each gram length end. A recipe discounts each later level."""
        return np.array([self.rows.n_columns])

    @abstractmethod
    def share(self, recipe: Recipe) -> float:
        """The squared length that each row is brought to."""

    def scales(self, targets: Targets, exponent: float) -> Scales:
        """Each column's idf times a power of its naive Bayes log-ratio, raised to `exponent`."""
        rows = targets.rows
        df, log_ratio = count_ratios(self.rows, rows, targets.weights, targets.members)
        log_idf = np.log(1 + np.log((len(rows) + 1) / (df + 1)))
        # NumPy computes one exponential several times faster than two powers.
        logs = constants.RATIO_POWER * np.log(log_ratio + 1e-6) + log_idf
        return Scales(np.exp(2 * exponent * logs) * self.allowed(df, targets), df)

    def allowed(self, df: Floats, targets: Targets) -> Flags:
        """The columns that a model may keep. One that a single document holds predicts nothing."""
        return df >= 2

    @abstractmethod
    def added_squares(self, squares: Floats) -> Floats:
        """What each row's squared length has besides its own values, given the squared scales."""

    @abstractmethod
    def fitted(self, weights: Weights) -> Block:
        """The block of a model, which keeps only the columns that `weights` uses."""


def by_level(block: TrainingBlock, decay: float) -> Floats:
    """For each column, `decay` to the power of its level."""
    sizes = np.diff(block.level_ends, prepend=0)
    return np.repeat(np.float32(decay) ** np.arange(len(sizes), dtype=np.float32), sizes)
