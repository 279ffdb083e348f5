"""Stage 1: documents to lemmas, in a local index and, if there is one, on the cluster."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from es_features.analysis.analyzer import Analyzer
from es_features.corpus.collect import Corpus
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.pipeline import cluster
from es_features.pipeline.keys import index_key
from es_features.pipeline.working_files import LEMMA_JOURNAL
from es_features.store import folder
from es_features.store.index import DOCUMENTS, LocalIndex, order_by_split, write_lemmas

log = logging.getLogger(__name__)


def index(job: Job, *, needs_labels: bool = False) -> None:
    """With `needs_labels`, data that no model could learn from is refused before analysis."""
    if job.source.index:
        with cluster.source_files(job, needs_labels) as data:
            _build(job, data, needs_labels)
    elif job.data.train:
        _build(job, job.data, needs_labels)
    else:
        raise UserError("There is nothing to read. Pass --train FILE, or set data.train in a job.")
    if job.publishes:
        cluster.publish(job)


def _build(job: Job, data: DataSettings, needs_labels: bool) -> None:
    path, key = job.out / "index", index_key(job, data)
    # An index with too few labels is read again, to be refused with its file's columns.
    if folder.is_fresh(path, key) and (not needs_labels or _has_labels(LocalIndex(path))):
        log.info("index: fresh")
        return
    if job.publishes:
        cluster.probe(job)
    analyzer = Analyzer(job.analysis, job.out / LEMMA_JOURNAL)
    with folder.writing(path, "index", key) as draft, TemporaryDirectory(dir=draft.path) as scratch:
        corpus = Corpus(data, Path(scratch))
        if needs_labels:
            corpus.require_labels()
        _report(corpus.notes)
        hashes = write_lemmas(draft, analyzer, corpus.texts(), corpus.rows.height)
        order_by_split(draft, corpus.split(hashes))
        _report(corpus.notes)
        corpus.write(draft.path / DOCUMENTS)
        draft.meta |= {"key": key, "analysis": analyzer.identity(), **corpus.meta()}
    log.info("index: %s documents in %s", f"{sum(draft.meta['sizes'].values()):,}", path)


def _has_labels(index: LocalIndex) -> bool:
    labels = index.documents.filter(split="train").select("label").drop_nulls().unique()
    return labels.collect().height > 1


def _report(notes: list[str]) -> None:
    while notes:
        log.info("%s", printable(notes.pop(0)))
