"""The commands. Each imports what it needs, so that none waits for another's libraries."""

import json
import logging
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from es_features.cluster.settings import ClusterSettings, Part, SourceSettings
from es_features.errors import UserError, printable
from es_features.job import Job, load_job
from es_features.pipeline import freshness, report_state
from es_features.reports import summary
from es_features.store import folder, modes

_FLAGS = {"out": "out", "train": "data.train", "test": "data.test"}
# The rest of [data] is about labels and splits, which new documents do not have.
_READING = "text id format separator columns encoding max_document_chars"
_STAGES = ("index", "features", "train")
# The command that uses each section. A script may pass the same settings to every stage.
_USED_BY = {"source": "index", "features": "features", "model": "train", "study": "study"}
log = logging.getLogger(__name__)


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
    used = ["out", *options.settings]
    if options.command in _STAGES:
        for key in _given(options):
            if (section := key.partition(".")[0]) in _USED_BY and section not in used:
                log.info("%s is not stored: give it to `%s` too", printable(key), _USED_BY[section])
        used += _USED_BY
    _refuse_unused(options, used)
    reads = "file" in options or options.command in ("run", "index", "study", "label")
    if not (job.data.train or reads or (job.source.index and options.command in _STAGES)):
        _refuse_unused(options, [key for key in used if key != "data"], " without --train")
    return job


def _part(options: Namespace, job: Job) -> Part | None:
    if options.part is None:
        return None
    if vars(options).get("file") or not job.source.index:
        raise UserError("--part shares source.index among workers. Set that, and give no FILE.")
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", options.part)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= 1024:
        raise UserError("--part takes K/N, such as 2/3, with K from 1 to N and N up to 1,024.")
    return Part(int(found[1]), int(found[2]))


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
    if options.file is None and job.source.index:
        used = ["cluster", "source", "data.text", "data.id"]
        _refuse_unused(options, used + ["out"] * (options.command == "transform"), " with [source]")
    elif options.file is None:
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
    given = {key.removeprefix("features.") for key in _given(options)}
    if folder.exists(job.out / "features"):  # these two act on the export, so it must have them
        exported = freshness.exported(folder.Folder(job.out / "features"))
        unused = given - ({"weighting"} if job.model.kind == "linear" else set())
        recorded = {key: exported[key] for key in unused & exported.keys()}
        freshness.check_unchanged("features", job.features, recorded, "features")
    with _writing(job, "index", "scores"):
        _train(job)


def predict(options: Namespace) -> None:
    from es_features.pipeline import apply

    job, choice = _applying_job(options), (options.top, options.min_probability)
    apply.predict(
        job, options.directory, options.file, options.output, *choice, _part(options, job)
    )


def label(options: Namespace) -> None:
    job = _job(options)
    if not job.source.index:
        raise UserError("`label` writes to source.index. Set it with --job FILE or --set.")
    if options.follow and options.dry_run:
        raise UserError("--dry-run writes nothing, so it cannot --follow. Give one of them.")
    part = _part(options, job)
    from es_features.cluster.client.connection import Connection
    from es_features.pipeline import label

    with Connection(job.cluster) as connection:
        labeller = label.labeller(connection, job, options.directory, options.min_probability, part)
        if options.follow:
            label.follow(labeller, options.all)
        else:
            _show((label.dry_run if options.dry_run else label.label)(labeller, options.all))


def evaluate(options: Namespace) -> None:
    from es_features.pipeline.evaluate import evaluate

    job = _job(options)
    if options.file is not None:
        _refuse_unused(options, ["data"], " with FILE")
        metrics = evaluate(options.directory, [options.file], job.data)
    elif job.source.index:
        from es_features.pipeline.source import evaluation_file
        from es_features.store.model import model_folder

        with TemporaryDirectory() as scratch:
            data = evaluation_file(job, model_folder(options.directory).meta, Path(scratch))
            metrics = evaluate(options.directory, [str(data.test)], data)
    else:
        raise UserError("Pass a FILE, or set ES_URL and source.index to read from a cluster.")
    _show([json.dumps(metrics, indent=2)] if options.json else summary.evaluation_lines(metrics))


def audit(options: Namespace) -> None:
    from es_features.pipeline import apply
    from es_features.pipeline.evaluate import audit

    job = _scored_job(options)
    with modes.as_private_as([job.out / "index"], options.output or job.out):
        apply.write_table(iter([audit(job, options.top)]), options.output, None)


def transform(options: Namespace) -> None:
    from es_features.pipeline import apply

    job = _applying_job(options)
    apply.transform(job, options.directory, options.file, _part(options, job))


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
    if not (find_spec("matplotlib") and find_spec("gensim")):
        raise UserError("Studies need an extra. In a clone: pip install '.[study]'.")
    from es_features.pipeline import cluster, study

    job = _job(options)
    if not job.source.index:
        _refuse_unused(
            options, [k for k in options.settings if k != "cluster"], " without [source]"
        )
    # A study splits and scans locally, so it reads from a cluster and puts nothing there.
    local = job.model_copy(update={"cluster": ClusterSettings()})
    reading = cluster.source_files(job, True) if job.source.index else nullcontext(job.data)
    with _writing(job):
        with reading as data:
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
