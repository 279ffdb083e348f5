"""The commands. Each imports what it needs, so that none waits for another's libraries."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec

from es_features.cluster.settings import ClusterSettings, SourceSettings
from es_features.errors import UserError, printable
from es_features.job import Job, load_job
from es_features.pipeline import freshness, report_state
from es_features.reports import summary
from es_features.store import folder, modes

_FLAGS = {"out": "out", "train": "data.train", "test": "data.test"}
# The rest of [data] is about labels and splits, which new documents do not have.
_READING = "text id format separator columns encoding max_document_chars"


def _given(options: Namespace) -> dict[str, str]:
    """The settings on the command line, each with the option that gave it."""
    given = {
        key: f"--{flag}" for flag, key in _FLAGS.items() if vars(options).get(flag) is not None
    }
    keys = [assignment.partition("=")[0].strip() for assignment in options.set]
    return given | {key: f"--set {key}" for key in keys}


def _refuse_unused(options: Namespace, used: list[str], when: str = "") -> None:
    for key, option in _given(options).items():
        if key not in used and key.partition(".")[0] not in used:
            raise UserError(f"{option} has no effect on `{options.command}`{when}. Leave it out.")


def _job(options: Namespace) -> Job:
    flags = {key: vars(options).get(flag) for flag, key in _FLAGS.items()}
    if empty := [flag for flag, key in _FLAGS.items() if flags[key] == ""]:
        raise UserError(f"--{empty[0]} is empty. Give it a path, or leave it out.")
    if options.command in ("report", "audit", "status", "clean") and options.directory:
        if "out" in _given(options):
            raise UserError("DIR is the same as --out. Give one of them.")
        flags["out"] = options.directory
    job = load_job(options.job, flags, options.set)
    _refuse_unused(options, ["out", *options.settings])
    if not (job.data.train or "file" in options or "source" in options.settings):
        _refuse_unused(
            options, [key for key in options.settings if key != "data"], " without --train"
        )
    return job


def _names_data(options: Namespace) -> bool:
    return any(key.startswith("data.") for key in _given(options))


def _scored_job(options: Namespace) -> Job:
    """A job whose stored scores are checked to come from the documents that it names."""
    job = _job(options)
    if folder.exists(job.out / "scores"):
        index = folder.Folder(job.out / "scores").meta["index"]
        freshness.check_data(job, index, required=_names_data(options))
    return job


def _check_index(job: Job, options: Namespace) -> None:
    from es_features.pipeline.cluster import open_index

    with open_index(job) as index:
        freshness.check_data(job, index.meta, required=_names_data(options))


def _applying_job(options: Namespace) -> Job:
    """A job that reads new documents: those of FILE, or else of its cluster."""
    job = _job(options)
    if options.file is None:
        _refuse_unused(options, ["out", "cluster", "features"], " without FILE")
    elif options.command == "predict" and "out" in _given(options):
        raise UserError("`predict` writes to --output FILE, not to --out.")
    else:
        _refuse_unused(options, ["out", *[f"data.{k}" for k in _READING.split()]], " with FILE")
    return job


@contextmanager
def _writing(job: Job, *stages: str) -> Iterator[None]:
    """Write to the job's folder alone, and as privately as its documents and `stages` are kept."""
    inputs = [*freshness.data_paths(job), *(job.out / stage for stage in stages)]
    with modes.as_private_as(inputs, job.out), folder.locked(job.out):
        yield


def _index(job: Job, *, needs_labels: bool = False) -> None:
    from es_features.pipeline import index

    with freshness.noting_input(job):
        index.index(job, needs_labels=needs_labels)


def _train(job: Job) -> None:
    from es_features.pipeline import train

    metrics = train.train(job)
    report_state.mark_if_old(job.out)
    _show(summary.training_lines(metrics))


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def run(options: Namespace) -> None:
    from es_features.pipeline import features

    job = _job(options)
    _ = job.matcher  # one that cannot run is refused before the long work
    with _writing(job):
        _index(job, needs_labels=True)
        features.features(job)
        _train(job)


def index(options: Namespace) -> None:
    job = _job(options)
    with _writing(job):
        _index(job)


def features(options: Namespace) -> None:
    from es_features.pipeline import features

    job = _job(options)
    if job.cluster.enabled and _names_data(options):
        for path in freshness.data_paths(job):
            path.stat()  # only those of a job file may be missing, as they are for a colleague
    with _writing(job, "index"):
        if job.data.train and not job.cluster.enabled:  # a cluster is all that a colleague has
            _index(job)
        if options.dry_run:
            _show(features.dry_run(job))
        else:
            features.features(job)


def train(options: Namespace) -> None:
    job = _scored_job(options)
    if job.model.kind != "linear" and "features.weighting" in _given(options):
        raise UserError("`train` uses features.weighting only with model.kind=linear.")
    with _writing(job, "index", "scores"):
        _train(job)


def predict(options: Namespace) -> None:
    from es_features.pipeline import apply

    job, choice = _applying_job(options), (options.top, options.min_probability)
    apply.predict(job, options.directory, options.file, options.output, *choice)


def evaluate(options: Namespace) -> None:
    from es_features.pipeline.evaluate import evaluate

    metrics = evaluate(options.directory, [options.file], _job(options).data)
    _show([json.dumps(metrics, indent=2)] if options.json else summary.evaluation_lines(metrics))


def audit(options: Namespace) -> None:
    from es_features.pipeline import apply
    from es_features.pipeline.evaluate import audit

    job = _scored_job(options)
    with modes.as_private_as([job.out / "index"], options.output or job.out):
        apply.write_table(iter([audit(job, options.top)]), options.output, None)


def transform(options: Namespace) -> None:
    from es_features.pipeline import apply

    apply.transform(_applying_job(options), options.directory, options.file)


def explain(options: Namespace) -> None:
    from es_features.store.model import load_skipgram_model

    text = sys.stdin.read() if options.text == "-" else options.text
    explanation = load_skipgram_model(options.directory).explain(text)
    print(explanation._repr_html_() if options.html else explanation.render(sys.stdout.isatty()))


def search(options: Namespace) -> None:
    from es_features.pipeline import show

    if options.top < 1:
        raise UserError("--top must be at least 1.")
    _check_index(job := _job(options), options)
    _show(show.search(job, options.phrase, options.slop).lines(options.top))


def report(options: Namespace) -> None:
    from es_features.pipeline import show

    job = _scored_job(options)
    with _writing(job, "index", "scores"):
        path = show.report(job)
        report_state.note_model(job.out)
    print(path)


def study(options: Namespace) -> None:
    from es_features.pipeline import cluster, study

    job = _job(options)
    if not job.source.index:
        _refuse_unused(
            options, [k for k in options.settings if k != "cluster"], " without [source]"
        )
    # A study splits and scans locally, so it reads from a cluster and puts nothing there.
    local = job.model_copy(update={"cluster": ClusterSettings()})
    with _writing(job):
        with cluster.source_files(job) if job.source.index else nullcontext(job.data) as data:
            files = local.model_copy(update={"data": data, "source": SourceSettings()})
            _index(files, needs_labels=True)
        _show(study.study(local))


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
    if _names_data(options):
        _check_index(job, options)
    with _writing(job):
        _show(upkeep.clean(job))
