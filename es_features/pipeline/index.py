"""Stage 1: documents to lemmas, in a local index and, if there is one, on the cluster."""

import getpass
import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from es_features.analysis.analyzer import Analyzer
from es_features.corpus.collect import collect, write_documents
from es_features.corpus.fingerprint import fingerprint
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.store import folder
from es_features.store.index import DOCUMENTS, Index, LocalIndex, write_lemmas

if TYPE_CHECKING:
    from es_features.cluster.index import ClusterIndex

JOURNAL = ".es-features-lemmas.sqlite"
INCOMING = ".es-features-source"
log = logging.getLogger(__name__)


def index(job: Job) -> None:
    if job.source.index:
        _index_source(job)
    elif job.data.train:
        _build(job, job.data)
    else:
        raise UserError("There is nothing to read. Pass --train FILE, or set data.train in a job.")
    if job.cluster.enabled:
        _publish(job)


def index_key(job: Job, data: DataSettings) -> str:
    reading = data.model_dump(exclude={"train", "test", "unlabeled", "max_document_chars"})
    return folder.digest(fingerprint(data), reading, Analyzer(job.analysis).identity())


def owner(job: Job) -> str:
    """Tells this job's indexes on a shared cluster from those of other jobs."""
    return folder.digest(getpass.getuser(), str(job.out.resolve()))


def open_index(job: Job) -> AbstractContextManager[Index]:
    return open_cluster(job) if job.cluster.enabled else nullcontext(LocalIndex(job.out / "index"))


@contextmanager
def open_cluster(job: Job) -> Iterator["ClusterIndex"]:
    from es_features.cluster.connection import Connection
    from es_features.cluster.index import ClusterIndex

    with Connection(job.cluster) as connection:
        yield ClusterIndex(connection)


def check_unchanged(section: str, wanted: Any, recorded: dict[str, Any], stage: str) -> None:
    """A stage that builds on stored work must not silently ignore what the job asks of that."""
    for name in sorted(wanted.model_fields_set & recorded.keys()):
        if getattr(wanted, name) != recorded[name]:
            raise UserError(
                f"The job sets {section}.{name}={getattr(wanted, name)}, but the stored work has "
                f"{recorded[name]}. Run `es-features {stage}` first."
            )


def _build(job: Job, data: DataSettings) -> None:
    path, key = job.out / "index", index_key(job, data)
    if folder.is_fresh(path, key):
        log.info("index: fresh")
        return
    if job.cluster.enabled:
        _probe(job)
    analyzer = Analyzer(job.analysis, job.out / JOURNAL)
    with folder.writing(path, "index", key) as draft:
        for line in collect(data, draft.path / DOCUMENTS).lines():
            log.info("%s", printable(line))
        draft.meta |= {"key": key, "analysis": analyzer.identity(), "text": data.text}
        write_lemmas(draft, analyzer)
    log.info("index: %s documents in %s", f"{sum(draft.meta['sizes'].values()):,}", path)


def _probe(job: Job) -> None:
    """Find a wrong address or password now, and not after an hour of lemmatizing."""
    from es_features.cluster import generations
    from es_features.cluster.connection import Connection

    with Connection(job.cluster) as connection:
        generations.live(connection)


def _index_source(job: Job) -> None:
    from es_features.cluster.connection import Connection
    from es_features.cluster.source import read_source

    if job.data.train or not job.cluster.enabled:
        raise UserError("source.index needs a cluster (set ES_URL), and replaces data.train.")
    # As files, they get the same checks, labels and split as any others.
    incoming, files = job.out / INCOMING, {}
    try:
        incoming.mkdir(exist_ok=True)
        with Connection(job.cluster) as connection:
            for split, frames in groupby(
                read_source(connection, job.source), lambda f: f["split"][0]
            ):
                files[split] = str(incoming / f"{split}.parquet")
                write_documents(frames, Path(files[split]))
        _build(job, job.data.model_copy(update=files))
    finally:
        shutil.rmtree(incoming, ignore_errors=True)


def _publish(job: Job) -> None:
    from es_features.cluster.connection import Connection
    from es_features.cluster.publish import publish

    local = LocalIndex(job.out / "index")
    with Connection(job.cluster) as connection:
        new = publish(connection, local.rows(), local.all_tokens, local.meta | {"job": owner(job)})
    log.info("cluster: %s is %s", job.cluster.index, "live" if new else "fresh")
