"""The paper's models as a scikit-learn estimator."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from es_features.errors import UserError
from es_features.kernels.arrays import Floats
from es_features.kernels.matrix import Rows
from es_features.models.solvers.products import matvec
from es_features.models.solvers.solver import fit_linear
from es_features.models.tasks import Classes
from es_features.settings import Section

_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class _Parameters(Section):
    loss: Literal["logistic", "squared_hinge"]
    C: float = Field(gt=0)
    l1_ratio: float = Field(ge=0, le=1)
    fit_intercept: bool = Field(strict=True)
    class_weight: Literal["balanced"] | dict[Any, float] | None
    tol: float = Field(gt=0)
    max_iter: int = Field(ge=1)


class LinearClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression or a squared-hinge SVM, with any mix of L1 and L2 penalties.

    Minimizes ``C * sum(loss) + l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|^2``. The intercept is
    the weight of a constant feature, and is penalized too. More than two classes are fitted one
    against the rest.

    Parameters
    ----------
    loss : {"logistic", "squared_hinge"}
    C : float
        The weight of the losses: smaller values regularize more.
    l1_ratio : float in [0, 1]
    fit_intercept : bool
    class_weight : dict, "balanced" or None
    tol : float
        Stop once the duality gap proves the objective to be within this share of its minimum.
        With ``l1_ratio=1``, a cautious estimate of that share also counts.
    max_iter : int
        Passes over the rows, or Newton steps.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) beyond two classes
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : int
    """

    def __init__(
        self,
        *,
        loss: str = "logistic",
        C: float = 4.0,
        l1_ratio: float = 0.1,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        self.loss = loss
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        _Parameters.checked(**self.get_params())
        X, y = validate_data(self, X, y, **_INPUT)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError(f"Training needs two classes, and got one class: {self.classes_[0]}.")
        weights = _weights(sample_weight, len(y))
        by_class = compute_class_weight(
            self.class_weight, classes=self.classes_, y=y, sample_weight=weights
        )
        fitted, self.n_iter_ = fit_linear(
            _rows(X),
            classes,
            self.C * weights * by_class[classes],
            self.loss,
            self.l1_ratio,
            intercept=self.fit_intercept,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        self.coef_, self.intercept_ = fitted[:, :-1], fitted[:, -1]
        return self

    def decision_function(self, X: Any) -> Floats:
        values = self._decisions(X)
        return values[:, 0] if values.shape[1] == 1 else values

    def predict(self, X: Any) -> Any:
        winners = self._task().winners(self._decisions(X))
        return self.classes_[winners]

    @available_if(lambda self: self.loss == "logistic")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        return self._task().probabilities(self._decisions(X))

    def _task(self) -> Classes:
        check_is_fitted(self)
        return Classes(self.classes_.tolist(), "one_vs_rest")

    def _decisions(self, X: Any) -> Floats:
        check_is_fitted(self)
        rows = _rows(validate_data(self, X, reset=False, **_INPUT))
        values: Floats = np.column_stack([matvec(rows, w) for w in self.coef_]) + self.intercept_
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _weights(given: Any, count: int) -> Floats:
    if given is None or np.isscalar(given):
        given = np.full(count, 1 if given is None else given)
    weights: Floats = check_array(given, ensure_2d=False, dtype=float, ensure_non_negative=True)
    if weights.shape != (count,):
        raise UserError(f"sample_weight has shape {weights.shape}, and there are {count} rows.")
    if not weights.any():
        raise UserError("Every sample weight is zero. Give some rows a positive weight.")
    return weights


def _rows(X: Any) -> Rows:
    matrix = X if hasattr(X, "indptr") else csr_matrix(X)
    if not Rows.of(matrix).is_sound():
        raise UserError("The sparse matrix is malformed: its indices lie outside its shape.")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Rows.of(matrix)
