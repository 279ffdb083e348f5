"""Label the documents of a live index with a saved model."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import Forbidden, Unavailable
from es_features.cluster.settings import WorkerShare
from es_features.cluster.source.fields import FieldReader
from es_features.cluster.source.labeller import Labeller, Outcome
from es_features.cluster.source.scroll import Hit
from es_features.cluster.source.target import Target
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.models.records import Records
from es_features.pipeline.drift import DriftMonitor
from es_features.pipeline.predictions import predictions
from es_features.pipeline.source import columns_of, records_of
from es_features.store.model import model_folder, read_model
from es_features.store.versions import stamp

POLL = 2.0  # seconds between looks for new documents
SHOWN = 10
log = logging.getLogger(__name__)


@contextmanager
def labelling(
    job: Job, directory: Path, min_probability: float | None, part: WorkerShare | None
) -> Iterator[tuple[Labeller, DriftMonitor]]:
    saved = model_folder(directory)
    model, columns = read_model(saved), columns_of(job, saved.meta)
    predictions(model.task, model.decide([]), None, min_probability)  # refuses a bad one at once
    monitor = DriftMonitor(model)

    def answer(fields: FieldReader, hits: list[Hit]) -> Iterable[tuple[Any, Any]]:
        decisions = monitor.decide(Records.read(records_of(fields, hits, columns)))
        return predictions(model.task, decisions, None, min_probability).rows()

    identity = stamp(saved, list(columns.text), min_probability).version
    target = Target(job.source.write_to, "keyword" if model.classes else "double")
    fields = list(dict.fromkeys([*columns.text, *columns.keywords]))
    log.info("%s", printable(f"Model {identity} reads '{' + '.join(fields)}'"))
    try:
        with Connection(job.cluster) as connection:
            yield Labeller(connection, job.source, target, fields, identity, answer, part), monitor
    except Forbidden as error:
        raise Forbidden(error.why, "docs/label.md") from None
    finally:
        monitor.report()


def dry_run(labeller: Labeller, everything: bool) -> Iterator[str]:
    total, hits, outcome = labeller.preview(everything, SHOWN)
    yield f"{total:,} documents to {'check' if everything else 'label'} in {labeller.source.index}"
    answers = labeller.answer(labeller.fields, hits) if hits else []
    for hit, (label, probability) in zip(hits, answers, strict=True):
        yield f"{hit['_id']}: {'no label' if label is None else label}" + (
            f" ({probability})" if probability else ""
        )
    yield from _omissions(outcome)


def label(labeller: Labeller, everything: bool) -> Iterator[str]:
    labeller.refresh()
    outcome = labeller.run(everything)
    yield _summary(labeller, outcome)
    if outcome.edited:
        log.info("%s documents kept changing: run again for them", f"{len(outcome.edited):,}")
    yield from _omissions(outcome)


def follow(labeller: Labeller, monitor: DriftMonitor, everything: bool) -> None:
    """Label until stopped. `everything` applies to the first pass."""
    warned: list[str] = []
    while True:
        try:
            outcome, everything = labeller.run(everything), False
            warnings = _skipped(outcome) + _left(outcome)
            if outcome.written:
                log.info("%s", printable(_summary(labeller, outcome)))
                monitor.report()
        except Unavailable:
            warnings = ["the cluster is not answering: waiting for it"]
        for warning in warnings:
            if warning not in warned:
                log.warning("warning: %s", printable(warning))
        warned = warnings
        # Every look lists the documents that were left alone, so many of them call for fewer looks.
        time.sleep(POLL * max(1, len(labeller.given_up) / 10_000))


def _summary(labeller: Labeller, outcome: Outcome) -> str:
    source = labeller.source
    return f"Labelled {outcome.written:,} documents in {source.index}, under {source.write_to}"


def _omissions(outcome: Outcome) -> Iterator[str]:
    """Read-only indices are a normal part of a data stream. Any other omission fails the run."""
    yield from _skipped(outcome)
    if outcome.left:
        raise UserError("; ".join(_left(outcome)))


def _skipped(outcome: Outcome) -> list[str]:
    counts = outcome.read_only
    if not counts:
        return []
    where = min(counts) + (f" and {len(counts) - 1:,} more" if len(counts) > 1 else "")
    return [f"Skipped {counts.total():,} documents in read-only indices ({where})"]


def _left(outcome: Outcome) -> list[str]:
    return [
        f"{count:,} documents are left alone, as {kind}. One is {outcome.examples[kind]}"
        for kind, count in outcome.left.items()
    ]
