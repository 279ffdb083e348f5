"""Our solvers beside skglm and liblinear, on IMDB's training set at n=5, slop=2, min_df=5.

Each peer runs once. Our time is that of the loosest `tol` that gets an objective as low.
"""

import numpy as np
from scipy.sparse import csr_matrix, hstack
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from benchmarks.common import arguments, header, read, row, timed
from es_features import LinearClassifier, SkipGramVectorizer


def objective(weights, X, y, loss, C, l1_ratio):
    weights = np.ravel(weights).astype(float)
    margins = y * (X @ weights)
    losses = np.logaddexp(0, -margins) if loss == "logistic" else np.maximum(0, 1 - margins) ** 2
    penalty = l1_ratio * np.abs(weights).sum() + (1 - l1_ratio) / 2 * weights @ weights
    return C * losses.sum() + penalty


def skglm(X, y, loss, C, l1_ratio):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    def fit(X, y):
        penalty = penalties.L1_plus_L2(1 / (C * len(y)), l1_ratio)
        solver = solvers.ProxNewton(tol=1e-5, fit_intercept=False)
        return GeneralizedLinearEstimator(datafits.Logistic(), penalty, solver).fit(X, y)

    X = X.astype(float).tocsc()  # its own format, and its compiling, are not timed
    fit(X[:200, :2000], y[:200])
    return timed(fit, X, y)


def liblinear(X, y, loss, C, l1_ratio):
    options = {"C": C, "fit_intercept": False, "dual": not l1_ratio, "random_state": 0}
    if loss == "logistic":
        return timed(LogisticRegression(solver="liblinear", l1_ratio=l1_ratio, **options).fit, X, y)
    return timed(LinearSVC(penalty="l1" if l1_ratio else "l2", **options).fit, X, y)


CASES = {
    "Elastic-net LR": (skglm, "logistic", 4, 0.1),
    "L2 LR": (liblinear, "logistic", 4, 0),
    "L2 SVM": (liblinear, "squared_hinge", 0.0625, 0),
    "L1 LR": (liblinear, "logistic", 4, 1),
    "L1 SVM": (liblinear, "squared_hinge", 0.25, 1),
}


def main():
    options = arguments(__doc__, models={"nargs": "+", "choices": CASES, "default": list(CASES)})
    texts, labels = read(options.data, "imdb/train")
    y = np.where(labels == labels.max(), 1, -1)
    # The constant is a plain column, since the peers do not all treat an intercept alike.
    constant = csr_matrix(np.ones((len(y), 1), np.float32))
    X = hstack([SkipGramVectorizer(min_df=5).fit_transform(texts), constant], "csr")
    header(
        "Model", "Peer", "Its time", "Its objective", "Our time", "Our objective", "tol", "Ratio"
    )
    for name in options.models:
        peer, loss, C, l1_ratio = CASES[name]
        theirs, fitted = peer(X, y, loss, C, l1_ratio)
        goal = objective(fitted.coef_, X, y, loss, C, l1_ratio)
        model = LinearClassifier(loss=loss, C=C, l1_ratio=l1_ratio, fit_intercept=False)
        model.fit(X[:200], y[:200])  # compiles
        for tol in 10.0 ** -np.arange(2, 11):
            seconds, _ = timed(model.set_params(tol=tol).fit, X, y)
            reached = objective(model.coef_, X, y, loss, C, l1_ratio)
            if reached <= goal * (1 + 1e-9):
                break
        cells = f"{theirs:.1f} s", f"{goal:.6f}", f"{seconds:.1f} s", f"{reached:.6f}", f"{tol:.0e}"
        row(name, peer.__name__, *cells, f"{theirs / seconds:.1f}x")


if __name__ == "__main__":
    main()
