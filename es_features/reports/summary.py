"""Metrics as lines for a terminal."""

from collections.abc import Iterator
from typing import Any

Metrics = dict[str, Any]

_BRIEF = 10  # classes: beyond these, a run shows the weakest only


def training_lines(metrics: Metrics) -> Iterator[str]:
    """What `run` and `train` print."""
    n_train, n_features = metrics["n_train"], metrics["features_used"]
    yield f"Trained on {n_train:,} documents, using {n_features:,} features"
    if unlabeled := metrics.get("validation", {}).get("unlabeled"):
        count = f"{unlabeled['documents']:,} unlabeled documents"
        if unlabeled["used"]:
            yield f"Also learned from {unlabeled['used']:,} of {count}, as validation showed a gain"
        else:
            yield f"Left out {count}, as validation showed no gain from them"
    classes = _weakest_first(metrics)
    if metrics["n_test"]:
        yield from _headline(metrics)
        yield from _per_class(metrics, classes[:_BRIEF])
        yield from _confused(metrics, 3 if len(classes) > 2 else 0)
    strongest = metrics.get("strongest", {})
    for label in list(strongest)[:_BRIEF]:
        yield f"Strongest for {label}: {' | '.join(strongest[label])}"
    if len(strongest) > _BRIEF:
        yield f"All {len(strongest):,} are in metrics.json, and in `es-features report`"


def evaluation_lines(metrics: Metrics) -> Iterator[str]:
    """What `evaluate` prints."""
    yield from _headline(metrics)
    yield from _per_class(metrics, _weakest_first(metrics))
    yield from _confused(metrics, 10)
    if "calibration" in metrics:
        yield f"\nExpected calibration error {metrics['calibration']['ece']:.3f}"
    if rows := metrics.get("coverage"):
        shares = [name for name in rows[0] if name != "threshold"]
        yield "--min-probability" + "".join(f"{name:>11}" for name in shares)
        for row in rows:
            yield f"{row['threshold']:17.2f}" + "".join(f"{row[name]:11.1%}" for name in shares)


def _headline(metrics: Metrics) -> Iterator[str]:
    documents, constant = f"on {metrics['n_test']:,} test documents", metrics["constant"]
    if "rmse" in metrics:
        yield f"RMSE {metrics['rmse']:.4g}, MAE {metrics['mae']:.4g} {documents}"
        errors = f"RMSE {constant['rmse']:.4g}, MAE {constant['mae']:.4g}"
        yield f"Always guessing {constant['label']:.4g}: {errors}"
    elif "micro_f1" in metrics:
        yield f"Micro F1 {metrics['micro_f1']:.2%}, macro F1 {metrics['macro_f1']:.2%} {documents}"
        yield f"Always guessing {','.join(constant['label'])}: micro F1 {constant['micro_f1']:.2%}"
    else:
        auc = "" if metrics["auc"] is None else f", AUC {metrics['auc']:.4f}"
        yield f"Accuracy {metrics['accuracy']:.2%}{auc} {documents}"
        guess = f"Always guessing {constant['label']}: accuracy {constant['accuracy']:.2%}"
        yield f"Macro F1 {metrics['macro_f1']:.2%}. {guess}"
    if unseen := metrics.get("unseen"):
        names = ", ".join(f"{name} ({count:,})" for name, count in list(unseen.items())[:_BRIEF])
        more = f" and {len(unseen) - _BRIEF:,} more" if len(unseen) > _BRIEF else ""
        yield f"Never seen in training, and so counted as missed: {names}{more}"


def _weakest_first(metrics: Metrics) -> list[str]:
    scores = metrics.get("per_class", {})
    return sorted(scores, key=lambda name: (scores[name]["f1"], -scores[name]["support"]))


def _per_class(metrics: Metrics, shown: list[str]) -> Iterator[str]:
    """The name comes last, since it may be long, or of wide characters."""
    if shown:
        size = len(metrics["per_class"])
        weakest = f"  (the {len(shown)} weakest of {size:,})" if len(shown) < size else ""
        yield f"precision   recall       F1  support{weakest}"
    for name in shown:
        precision, recall, f1, support = metrics["per_class"][name].values()
        yield f"{precision:9.1%}{recall:9.1%}{f1:9.1%}{support:9,}  {name}"


def _confused(metrics: Metrics, count: int) -> Iterator[str]:
    for pair in metrics.get("confused", [])[:count]:
        yield f"Confused: {pair['label']} taken for {pair['predicted']} ({pair['count']:,})"
