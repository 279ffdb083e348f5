"""Stage 1: analyze the documents into a local index, and publish it if the job has a cluster."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xxhash

from es_features.analysis.analyzer import Analyzer
from es_features.corpus.collect import Corpus
from es_features.corpus.overlay import lay_over, require_labels_file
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
    if needs_labels and job.data.labels:
        require_labels_file(job.data)
        needs_labels = False  # The documents then need none of their own.
    needs_labels &= not job.data.classes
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
    # If a fresh index has too few labels, read the file again, so that the error lists its columns.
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
        _add_lemmas(draft, corpus, analyzer, path)
        if data.labels and folder.exists(path):
            _note_row_numbers(path, data)
        _report(corpus.notes)
        corpus.write(draft.path / DOCUMENTS)
        draft.meta |= {"key": key, "analysis": analyzer.identity(), **corpus.meta()}
    log.info("index: %s documents in %s", f"{sum(draft.meta['sizes'].values()):,}", path)


def _add_lemmas(draft: folder.Draft, corpus: Corpus, analyzer: Analyzer, previous: Path) -> None:
    """Analyze and split the documents, or copy the lemmas of the `previous` index if they fit.

    Two digests go into the meta. `texts` covers the texts and the analyzer, and `content` also
    covers each text's split. Neither covers labels, weights, groups or keywords.
    """
    texts = folder.digest(corpus.digest(), analyzer.identity())
    old = _index_of(texts, previous)
    if old:
        hashes = np.array(old.array("hashes", np.uint64))
    else:
        hashes = write_lemmas(draft, analyzer, corpus.texts(), corpus.rows.height)
    draft.append("hashes", hashes, np.uint64)
    splits = corpus.split(hashes)
    members = [xxhash.xxh3_128_hexdigest(flags.tobytes()) for flags in splits.values()]
    draft.meta |= {"texts": texts, "content": folder.digest(texts, members)}
    if old and old.meta["content"] == draft.meta["content"]:
        log.info("index: the texts are unchanged, so their lemmas are kept")
        for name in ("lemmas.json", "ids.int32", "offsets.int64"):
            shutil.copyfile(old.file(name), draft.path / name)
        draft.meta["sizes"] = old.meta["sizes"]
        return
    if old:  # The splits changed, and the old index lacks the texts that its splits left out.
        write_lemmas(draft, analyzer, corpus.texts(), corpus.rows.height)
    order_by_split(draft, splits)


def _index_of(texts: str, path: Path) -> folder.Folder | None:
    """The index at `path`, if it is undamaged and was made from the same texts and analysis."""
    old = folder.Folder(path) if folder.exists(path) else None
    return (
        old if old and old.meta.get("texts") == texts and folder.is_fresh(path, old.key) else None
    )


def _note_row_numbers(previous: Path, data: DataSettings) -> None:
    """Before an index is replaced, record which texts the labels file's row numbers stand for."""
    with suppress(UserError):  # Training will say what is wrong with the file.
        index = LocalIndex(previous)
        lay_over(index.documents, index.meta, data, missing_ok=True)


def _has_labels(index: LocalIndex) -> bool:
    labels = index.documents.filter(split="train").select("label").drop_nulls().unique()
    return labels.collect().height > 1


def _report(notes: list[str]) -> None:
    while notes:
        log.info("%s", printable(notes.pop(0)))
