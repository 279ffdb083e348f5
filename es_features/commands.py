"""The commands. Each imports what it needs, so that none waits for another's libraries."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from es_features.cluster.settings import ClusterSettings
from es_features.errors import UserError, printable
from es_features.job import Job, load_job
from es_features.store.folder import locked


def _job(options: Namespace) -> Job:
    given = vars(options)
    out = options.out
    if options.command in ("report", "status", "clean"):
        out = options.directory or out
    flags = {"out": out, "data.train": given.get("train"), "data.test": given.get("test")}
    return load_job(options.job, flags, options.set)


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def _show_metrics(metrics: dict[str, Any]) -> None:
    lines = [
        f"Trained on {metrics['n_train']:,} documents, using {metrics['features_used']:,} features"
    ]
    if metrics["n_test"]:
        auc = "" if metrics["auc"] is None else f", AUC {metrics['auc']:.4f}"
        lines += [
            f"Accuracy {metrics['accuracy']:.2%}{auc} on {metrics['n_test']:,} test documents"
        ]
    for label, names in metrics.get("strongest", {}).items():
        lines += [f"Strongest for {label}: {' | '.join(names)}"]
    _show(lines)


def run(options: Namespace) -> None:
    from es_features.pipeline import features, index, train

    job = _job(options)
    with locked(job.out):
        index.index(job)
        features.features(job)
        _show_metrics(train.train(job))


def index(options: Namespace) -> None:
    from es_features.pipeline import index

    job = _job(options)
    with locked(job.out):
        index.index(job)


def features(options: Namespace) -> None:
    from es_features.pipeline import features, index

    job = _job(options)
    with locked(job.out):
        if job.data.train and not job.cluster.enabled:  # a cluster is all that a colleague has
            index.index(job)
        if options.dry_run:
            _show(features.dry_run(job))
        else:
            features.features(job)


def train(options: Namespace) -> None:
    from es_features.pipeline import train

    job = _job(options)
    with locked(job.out):
        _show_metrics(train.train(job))


def predict(options: Namespace) -> None:
    from es_features.pipeline import apply

    apply.predict(_job(options), options.directory, options.file, sys.stdout.buffer)


def transform(options: Namespace) -> None:
    from es_features.pipeline import apply

    apply.transform(_job(options), options.directory, options.file)


def explain(options: Namespace) -> None:
    from es_features.store.model import load_skipgram_model

    text = sys.stdin.read() if options.text == "-" else options.text
    explanation = load_skipgram_model(options.directory).explain(text)
    print(explanation._repr_html_() if options.html else explanation.render(sys.stdout.isatty()))


def search(options: Namespace) -> None:
    from es_features.pipeline import show

    _show(show.search(_job(options), options.phrase, options.slop).lines(options.top))


def report(options: Namespace) -> None:
    from es_features.pipeline import show

    job = _job(options)
    with locked(job.out):
        print(show.report(job))


def study(options: Namespace) -> None:
    from es_features.pipeline import index, study

    job = _job(options)
    job = job.model_copy(update={"cluster": ClusterSettings()})  # it splits and scans locally
    with locked(job.out):
        index.index(job)
        _show(study.study(job))


def serve(options: Namespace) -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise UserError("Serving needs an extra: pip install 'es-features[serve]'.")
    from es_features.service.server import serve

    serve(options.directory, options.host, options.port)


def status(options: Namespace) -> None:
    from es_features.pipeline import upkeep

    _show(upkeep.status(_job(options)))


def clean(options: Namespace) -> None:
    from es_features.pipeline import upkeep

    job = _job(options)
    with locked(job.out):
        _show(upkeep.clean(job))
