"""Metrics as lines for a terminal."""

from collections.abc import Iterator
from typing import Any

Metrics = dict[str, Any]

_FEW_LABELS = 2000
_BRIEF = 10  # classes: beyond these, a run shows the weakest only


def training_lines(metrics: Metrics) -> Iterator[str]:
    """What `run` and `train` print."""
    n_train, n_features = metrics["n_train"], metrics["features_used"]
    basis = f"{n_train:,} documents" if n_train else "the names of the classes"
    yield f"Trained on {basis}, using {n_features:,} features"
    yield from _teaching(metrics)
    classes = _weakest_first(metrics)
    if metrics["n_test"]:
        yield from _headline(metrics)
        yield from _per_class(metrics, classes[:_BRIEF])
        yield from _confused(metrics, 3 if len(classes) > 2 else 0)
    if metrics.get("picked") and metrics["tested_on"] == "held-out":
        yield (
            f"No score counts the {metrics['picked']:,} documents that were picked for labelling, "
            "because they are not a random sample"
        )
    elif not n_train and not metrics["n_test"]:
        yield "With no labels there is no score, and the probabilities are not calibrated"
    elif metrics.get("tested_on") == "held-out" and not metrics["n_test"]:
        yield "There are too few labeled documents to hold any out, so there is no score"
    strongest = metrics.get("strongest", {})
    for label in list(strongest)[:_BRIEF]:
        yield f"Strongest for {label}: {' | '.join(strongest[label])}"
    if len(strongest) > _BRIEF:
        yield f"All {len(strongest):,} are in metrics.json, and in `es-features report`"


def evaluation_lines(metrics: Metrics) -> Iterator[str]:
    """What `evaluate` prints."""
    yield from _headline(metrics)
    yield from _against(metrics["against"]) if "against" in metrics else ()
    yield from _per_class(metrics, _weakest_first(metrics))
    yield from _confused(metrics, 10)
    if "calibration" in metrics:
        yield f"\nExpected calibration error {metrics['calibration']['ece']:.3f}"
    if rows := metrics.get("coverage"):
        shares = [name for name in rows[0] if name != "threshold"]
        yield "--min-probability" + "".join(f"{name:>11}" for name in shares)
        for row in rows:
            yield f"{row['threshold']:17.2f}" + "".join(f"{row[name]:11.1%}" for name in shares)


def _teaching(metrics: Metrics) -> Iterator[str]:
    """What became of the unlabeled documents and of the encoder."""
    validation = metrics.get("validation", {})
    account, encoder = validation.get("unlabeled", {}), validation.get("encoder", {})
    count = f"{account.get('documents', 0):,} unlabeled documents"
    if account.get("used"):
        who = f", labelled with the help of {encoder['name']}" if encoder.get("share") else ""
        gain = _gain(validation, account.get("without"), encoder.get("without"))
        yield f"Also learned from {account['used']:,} of {count}{who}{gain}"
    elif account.get("documents") and account["validated"]:
        yield f"Left out {count}, as validation showed no gain from them"
    elif account.get("documents"):
        yield f"Left out {count}: with so few labels, nothing could be validated"
    if "kept" in encoder:
        gain = _gain(validation, encoder["without"])
        yield f"The model keeps {encoder['name']}, for {encoder['kept']:.0%} of each decision{gain}"
    elif encoder and not encoder["share"]:
        yield "The encoder was given no weight, as validation showed no gain from it"
    elif not encoder and metrics["n_train"] < min(_FEW_LABELS, account.get("documents", 0)):
        yield (
            "With few labels, an encoder as teacher usually adds several points: "
            "--set model.encoder=all-MiniLM-L6-v2 (docs/few-labels.md has one for other languages)"
        )


def _gain(validation: Metrics, before: float | None, after: float | None = None) -> str:
    name, form = ("R²", ".3f") if "r2" in validation else ("accuracy", ".1%")
    after = validation.get("r2", validation.get("accuracy")) if after is None else after
    if before is None or after is None:
        return ". There are too few randomly chosen labels to measure the gain"
    documents = f"{validation['documents']:,} held-out documents"
    return f". On {documents}, that took the {name} from {before:{form}} to {after:{form}}"


def _against(against: dict[str, Any]) -> Iterator[str]:
    (low, high), difference = against["interval"], against["difference"]
    if is_error := against["metric"] == "rmse":
        yield f"The other model's RMSE is {against['other']:.4g}"
        gap = f"{difference:+.4g} (95% interval {low:+.4g} to {high:+.4g})"
    else:
        yield f"The other model scores {against['other']:.2%}"
        gap = f"{100 * difference:+.2f} points (95% interval {100 * low:+.2f} to {100 * high:+.2f})"
    verdict = "This may be chance"
    if against["p_value"] < 0.05:
        verdict = f"This model is {'worse' if (difference > 0) == is_error else 'better'}"
    yield f"Difference: {gap}. {verdict} (paired test, p = {against['p_value']:.2g})"
    for row in against["changed"][:5]:
        moved = f"F1 {row['f1']:.1%} against {row['other_f1']:.1%}"
        yield f"Moved: {row['label']}, {moved} on {row['support']:,} documents"


def _headline(metrics: Metrics) -> Iterator[str]:
    held = metrics.get("tested_on") == "held-out"
    documents = f"on {metrics['n_test']:,} {'held-out' if held else 'test'} documents"
    constant, (low, high) = metrics["constant"], metrics["interval"]
    sure = f"(95% interval {low:.1%} to {high:.1%}) {documents}"
    if "rmse" in metrics:
        yield f"RMSE {metrics['rmse']:.4g} (95% interval {low:.4g} to {high:.4g}) {documents}"
        errors = f"RMSE {constant['rmse']:.4g}, MAE {constant['mae']:.4g}"
        yield f"MAE {metrics['mae']:.4g}. Always guessing {constant['label']:.4g}: {errors}"
    elif "micro_f1" in metrics:
        yield f"Micro F1 {metrics['micro_f1']:.2%} {sure}"
        guess = f"{','.join(constant['label'])}: micro F1 {constant['micro_f1']:.2%}"
        yield f"Macro F1 {metrics['macro_f1']:.2%}. Always guessing {guess}"
    else:
        yield f"Accuracy {metrics['accuracy']:.2%} {sure}"
        auc = "" if metrics["auc"] is None else f", AUC {metrics['auc']:.4f}"
        guess = f"{constant['label']}: accuracy {constant['accuracy']:.2%}"
        yield f"Macro F1 {metrics['macro_f1']:.2%}{auc}. Always guessing {guess}"
    if held:
        yield "Each was predicted by a model that had not seen it. The saved model learned from all"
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
