"""The commands. Each imports what it needs, so that none waits for another's libraries."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from es_features.cli.options import (
    applying_job,
    check_index,
    given_settings,
    job_of,
    names_data,
    part_of,
    refuse_unused,
    scored_job,
)
from es_features.cluster.settings import ClusterSettings, SourceSettings
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.pipeline import freshness, inputs, report_state
from es_features.reports import summary
from es_features.store import folder, modes


@contextmanager
def _writing(job: Job, *stages: str) -> Iterator[None]:
    """Lock the job's folder, and make new files as private as its documents and `stages` are."""
    read = [*freshness.data_paths(job), *(job.out / stage for stage in stages)]
    read += [Path(job.data.labels).expanduser()] if job.data.labels else []
    with modes.as_private_as(read, job.out), folder.locked(job.out):
        inputs.check_not_stored(job)
        yield


def _index(job: Job, *, needs_labels: bool = False) -> None:
    from es_features.pipeline import index

    with freshness.noting_input(job):
        index.index(job, needs_labels=needs_labels)
    inputs.remember(job)


def _train(job: Job) -> None:
    from es_features.pipeline import train

    metrics = train.train(job)
    inputs.remember(job)
    report_state.mark_if_old(job.out)
    _show(summary.training_lines(metrics))


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def run(options: Namespace) -> None:
    from es_features.pipeline import features

    job = job_of(options)
    # Refuse an unusable matcher or an unavailable encoder before the long work starts.
    _ = job.matcher
    if job.model.encoder:
        from es_features.analysis.encoder import Encoder

        Encoder.named(job.model.encoder)
    with _writing(job):
        _index(job, needs_labels=True)
        features.features(job)
        _train(job)


def index(options: Namespace) -> None:
    job = job_of(options)
    with _writing(job):
        _index(job)


def features(options: Namespace) -> None:
    from es_features.pipeline import features

    job = job_of(options)
    if job.publishes and names_data(options):
        # Files on the command line must exist. A colleague may lack those that a job file names.
        for path in freshness.data_paths(job):
            path.stat()
    with _writing(job, "index"):
        if job.data.train and not job.publishes:  # A published index is read from the cluster.
            _index(job)
        if options.dry_run:
            _show(features.dry_run(job))
        else:
            features.features(job)


def train(options: Namespace) -> None:
    job = scored_job(options)
    given = {key.removeprefix("features.") for key in given_settings(options)}
    if folder.exists(job.out / "features"):  # `weighting` and `libsvm` must match the export.
        exported = freshness.exported(folder.Folder(job.out / "features"))
        unused = given - ({"weighting"} if job.model.kind == "linear" else set())
        recorded = {key: exported[key] for key in unused & exported.keys()}
        freshness.check_unchanged("features", job.features, recorded, "features")
    with _writing(job, "index", "scores"):
        _train(job)


def predict(options: Namespace) -> None:
    from es_features.pipeline import apply

    job, choice = applying_job(options), (options.top, options.min_probability)
    apply.predict(
        job, options.directory, options.file, options.output, *choice, part_of(options, job)
    )


def label(options: Namespace) -> None:
    job = job_of(options)
    if not job.source.index:
        raise UserError("`label` writes to source.index. Set it with --job FILE or --set.")
    if options.follow and options.dry_run:
        raise UserError("--dry-run writes nothing, so it cannot --follow. Give one of them.")
    part = part_of(options, job)
    from es_features.pipeline import label

    with label.labelling(job, options.directory, options.min_probability, part) as started:
        labeller, monitor = started
        if options.follow:
            label.follow(labeller, monitor, options.all)
        else:
            _show((label.dry_run if options.dry_run else label.label)(labeller, options.all))


def evaluate(options: Namespace) -> None:
    from es_features.pipeline.evaluate import evaluate

    job = job_of(options)
    if options.file is not None:
        refuse_unused(options, ["data"], " with FILE")
        metrics = evaluate(options.directory, options.file, job.data, options.against)
    elif job.source.index:
        from es_features.pipeline.source import evaluation_file
        from es_features.store.model import model_folder

        with TemporaryDirectory() as scratch:
            data = evaluation_file(job, model_folder(options.directory).meta, Path(scratch))
            metrics = evaluate(options.directory, str(data.test), data, options.against)
    else:
        raise UserError("Pass a FILE, or set ES_URL and source.index to read from a cluster.")
    _show([json.dumps(metrics, indent=2)] if options.json else summary.evaluation_lines(metrics))


def audit(options: Namespace) -> None:
    from es_features.pipeline import apply
    from es_features.pipeline.audit import audit

    job = scored_job(options)
    with modes.as_private_as([job.out / "index"], options.output or job.out):
        apply.write_table(iter([audit(job, options.top)]), options.output, None)


def suggest(options: Namespace) -> None:
    from es_features.pipeline import apply, suggest

    job = job_of(options)
    if options.output:
        suggest.refuse_filled_in(options.output, job)
    with modes.as_private_as([job.out / "index"], options.output or job.out):
        table = suggest.suggest(job, options.count, required=names_data(options))
        apply.write_table(iter([table]), options.output, None)


def transform(options: Namespace) -> None:
    from es_features.pipeline import apply

    job = applying_job(options)
    apply.transform(job, options.directory, options.file, part_of(options, job))


def explain(options: Namespace) -> None:
    from es_features.models.records import as_document
    from es_features.store.model import model_folder, read_skipgram_model

    text = sys.stdin.read() if options.text == "-" else options.text
    model = read_skipgram_model(model_folder(options.directory))
    explanation = model.explain(as_document(text, model.fields))
    print(explanation._repr_html_() if options.html else explanation.render(sys.stdout.isatty()))


def search(options: Namespace) -> None:
    from es_features.pipeline import show

    if options.top < 1:
        raise UserError("--top must be at least 1.")
    check_index(job := job_of(options), options)
    _show(show.search(job, options.phrase, options.slop).lines(options.top))


def report(options: Namespace) -> None:
    from es_features.pipeline import show

    job = scored_job(options)
    with _writing(job, "index", "scores"):
        path = show.report(job)
        report_state.note_model(job.out)
    print(path)


def study(options: Namespace) -> None:
    if not (find_spec("matplotlib") and find_spec("gensim")):
        raise UserError("Studies need an extra. In a clone: pip install '.[study]'.")
    from es_features.pipeline import cluster, study

    job = job_of(options)
    if job.data.labels:
        raise UserError("A study uses the documents' own labels. Unset data.labels.")
    if not job.source.index:
        refuse_unused(options, [k for k in options.settings if k != "cluster"], " without [source]")
    # A study splits and scans locally, so it reads from a cluster and puts nothing there.
    local = job.model_copy(update={"cluster": ClusterSettings()})
    reading = cluster.source_files(job, True) if job.source.index else nullcontext(job.data)
    with _writing(job):
        with reading as data:
            files = local.model_copy(update={"data": data, "source": SourceSettings()})
            _index(files, needs_labels=True)
        _show(study.study(local))


def _require_server() -> None:
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
        raise UserError("Serving needs an extra. In a clone: pip install '.[serve]'.")


def annotate(options: Namespace) -> None:
    _require_server()
    from es_features.annotate.app import annotate
    from es_features.service.access import Access

    job, access = job_of(options), Access.of(options.host)
    if not job.data.labels:
        raise UserError("Name the file to keep the labels in: --set data.labels=labels.csv.")
    if job.data.train or job.source.index:
        with _writing(job):
            _index(job)
    elif folder.exists(job.out / "index"):
        inputs.remember(job)
    # The labels file repeats the documents' texts.
    with modes.as_private_as([job.out / "index"], Path(job.data.labels).expanduser()):
        annotate(job, access, options.port)


def serve(options: Namespace) -> None:
    _require_server()
    from es_features.service.app import serve

    serve(options.directory, options.host, options.port, options.watch)


def status(options: Namespace) -> None:
    from es_features.pipeline import upkeep

    _show(upkeep.status(job_of(options)))


def clean(options: Namespace) -> None:
    from es_features.pipeline import upkeep

    job = job_of(options)
    if names_data(options):
        check_index(job, options)
    with _writing(job):
        _show(upkeep.clean(job))
