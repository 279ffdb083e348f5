import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from es_features import LinearClassifier
from es_features.models.solvers import primal

pytestmark = pytest.mark.filterwarnings("error:The solver stopped")
LOSSES = pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])


@parametrize_with_checks([LinearClassifier(), LinearClassifier(loss="squared_hinge", l1_ratio=1)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_common_checks(estimator, check):
    check(estimator)


def problem(shape=(200, 1000), density=0.05, seed=0):
    rng = np.random.default_rng(seed)
    X = sp.random(*shape, density, "csr", random_state=rng)
    margin = X @ rng.normal(size=shape[1]) + 0.3 * rng.normal(size=shape[0])
    return X, np.where(margin > np.quantile(margin, 0.4), 1, -1)


def objective(w, X, y, loss, l1, costs):
    margin = y * (X @ w[:-1] + w[-1])
    losses = np.logaddexp(0, -margin) if loss == "logistic" else np.maximum(0, 1 - margin) ** 2
    return (costs * losses).sum() + l1 * np.abs(w).sum() + (1 - l1) / 2 * w @ w


def reference(X, y, loss, l1, costs):
    """scikit-learn's weights where it has the model, and SciPy's where it has not."""
    X = sp.hstack([X, np.ones((len(y), 1))], "csr")
    tight = {"fit_intercept": False, "tol": 1e-9, "max_iter": 10**5, "random_state": 0}
    if loss == "logistic":
        peer = LogisticRegression(
            l1_ratio=l1, solver="saga" if 0 < l1 < 1 else "liblinear", **tight
        )
    elif l1 in (0, 1):
        peer = LinearSVC(penalty="l1" if l1 else "l2", dual=False, **tight)
    else:

        def split(parts):
            w = np.subtract(*np.split(parts, 2))
            short = np.maximum(0, 1 - y * (X @ w))
            slope = X.T @ (-2 * costs * short * y) + (1 - l1) * w
            value = costs @ short**2 + l1 * parts.sum() + (1 - l1) / 2 * w @ w
            return value, np.append(slope + l1, l1 - slope)

        size, options = 2 * X.shape[1], {"ftol": 1e-15, "gtol": 1e-10}
        found = minimize(
            split, np.zeros(size), jac=True, bounds=[(0, None)] * size, options=options
        )
        return np.subtract(*np.split(found.x, 2))
    return peer.fit(X, y, sample_weight=costs).coef_[0]


@LOSSES
@pytest.mark.parametrize("l1", [0, 0.3, 1])
@pytest.mark.parametrize(("shape", "dtype"), [((60, 40), np.float64), ((200, 1000), np.float32)])
def test_reaches_the_reference_objective(loss, l1, shape, dtype, monkeypatch):
    monkeypatch.setattr(primal, "_FIRST_COLUMNS", 30)
    X, y = problem(shape)
    X = X.astype(dtype)
    weight = np.random.default_rng(1).choice([0.5, 1, 2], len(y))
    model = LinearClassifier(loss=loss, l1_ratio=l1, C=2, class_weight={1: 1, -1: 1.5})
    ours = np.append(model.fit(X, y, weight).coef_, model.intercept_).astype(float)
    given = (X.astype(float), y, loss, l1, 2 * weight * np.where(y < 0, 1.5, 1))
    assert np.count_nonzero(ours) > 5
    assert objective(ours, *given) == pytest.approx(objective(reference(*given), *given), rel=1e-6)


@LOSSES
@pytest.mark.parametrize("l1", [0, 1])
def test_one_badly_scaled_column(loss, l1):
    X, y = problem()
    X = (X @ sp.diags([1e4] + [1.0] * 999)).tocsr()
    model = LinearClassifier(loss=loss, l1_ratio=l1, C=1).fit(X, y)
    given = (X, y, loss, l1, np.ones(len(y)))
    best = objective(reference(*given), *given)
    assert objective(np.append(model.coef_, model.intercept_), *given) <= best * (1 + 1e-6)


@pytest.mark.parametrize("l1", [0.1, 1])
def test_warns_when_it_stops_early(l1):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LinearClassifier(max_iter=1, l1_ratio=l1).fit(*problem())


def test_several_classes_are_fitted_against_the_rest():
    X, _ = problem()
    y = np.array(["a", "b", "c", "d"])[X[:, :400].toarray().reshape(200, 4, -1).sum(2).argmax(1)]
    model = LinearClassifier(l1_ratio=0, fit_intercept=False, tol=1e-12).fit(X, y)
    peer = LogisticRegression(C=4, fit_intercept=False, tol=1e-10).fit(X, y == "c")
    np.testing.assert_allclose(model.coef_[2], peer.coef_[0], atol=1e-4)
    assert not model.intercept_.any()
    assert not hasattr(LinearClassifier(loss="squared_hinge"), "predict_proba")


@LOSSES
def test_the_matrix_is_not_copied(loss):
    X, y = problem((1000, 4000), 0.25)
    X = (X / 30).astype(np.float32)
    LinearClassifier(loss=loss, l1_ratio=0).fit(X, y)  # compiles
    tracemalloc.start()
    LinearClassifier(loss=loss, l1_ratio=0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.data.nbytes / 4


def test_a_matrix_over_strided_arrays_is_read_like_any_other():
    rng = np.random.default_rng(0)
    plain, y = sp.csr_matrix(rng.random((200, 40))), np.arange(200) % 2
    arrays = (np.repeat(plain.data, 2)[::2], np.repeat(plain.indices, 2)[::2], plain.indptr)
    strided = sp.csr_matrix(arrays, plain.shape)
    assert not strided.data.flags.c_contiguous
    expected = LinearClassifier().fit(plain, y).decision_function(plain)
    found = LinearClassifier().fit(strided, y).decision_function(strided)
    np.testing.assert_array_equal(found, expected)
