"""Label the documents of a live index with a saved model."""

import logging
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from es_features.cluster.client.connection import Connection
from es_features.cluster.client.failures import Unavailable
from es_features.cluster.settings import Part
from es_features.cluster.source.fields import Fields
from es_features.cluster.source.labeller import Labeller, Outcome
from es_features.cluster.source.scroll import Hit
from es_features.cluster.source.target import Target
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.models.tasks import Numbers
from es_features.pipeline.predictions import predictions
from es_features.pipeline.source import columns_of, texts_of
from es_features.store.model import model_folder, read_model
from es_features.store.versions import stamp

POLL = 2.0  # seconds between looks for new documents
SHOWN = 10
log = logging.getLogger(__name__)


def labeller(
    connection: Connection,
    job: Job,
    directory: Path,
    min_probability: float | None,
    part: Part | None,
) -> Labeller:
    saved = model_folder(directory)
    model, columns = read_model(saved), columns_of(job, saved.meta)
    predictions(model.task, model.decide([]), None, min_probability)  # refuses a bad one at once

    def answer(fields: Fields, hits: list[Hit]) -> Iterable[tuple[Any, Any]]:
        decisions = model.decide(texts_of(fields, hits, columns).to_list())
        return predictions(model.task, decisions, None, min_probability).rows()

    identity = stamp(saved, list(columns.text), min_probability).version
    target = Target(job.source.write_to, "double" if isinstance(model.task, Numbers) else "keyword")
    log.info("%s", printable(f"Model {identity} reads '{' + '.join(columns.text)}'"))
    return Labeller(connection, job.source, target, list(columns.text), identity, answer, part)


def dry_run(labeller: Labeller, everything: bool) -> Iterator[str]:
    hits, total = labeller.preview(everything, SHOWN)
    yield f"{total:,} documents to {'check' if everything else 'label'} in {labeller.source.index}"
    answers = labeller.answer(labeller.fields, hits) if hits else []
    for hit, (label, probability) in zip(hits, answers, strict=True):
        yield f"{hit['_id']}: {'no label' if label is None else label}" + (
            f" ({probability})" if probability else ""
        )


def label(labeller: Labeller, everything: bool) -> Iterator[str]:
    labeller.refresh()
    outcome = labeller.run(everything)
    yield _summary(labeller, outcome)
    if outcome.edited:
        log.info("%s documents kept changing, and are left", f"{len(outcome.edited):,}")
    if outcome.refused:
        raise UserError(_refusals(outcome))


def follow(labeller: Labeller, everything: bool) -> None:
    """Label until stopped. `everything` applies to the first pass."""
    warned = ""
    while True:
        try:
            outcome, everything = labeller.run(everything), False
            warning = _refusals(outcome) if outcome.refused else ""
            if outcome.written:
                log.info("%s", printable(_summary(labeller, outcome)))
        except Unavailable:
            warning = "the cluster is not answering: waiting for it"
        if warning and warning != warned:
            log.warning("warning: %s", printable(warning))
        warned = warning
        time.sleep(POLL)


def _summary(labeller: Labeller, outcome: Outcome) -> str:
    source = labeller.source
    return f"Labelled {outcome.written:,} documents in {source.index}, under {source.write_to}"


def _refusals(outcome: Outcome) -> str:
    id_, why = min(outcome.refused.items())
    return f"the cluster would not update {len(outcome.refused):,} documents, e.g. {id_!r} ({why})"
