"""What the stages do when the job has a cluster."""

import getpass
import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from es_features.corpus.collect import write_documents
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError
from es_features.job import Job
from es_features.store import folder
from es_features.store.index import Index, LocalIndex

if TYPE_CHECKING:
    from es_features.cluster.published.index import ClusterIndex

INCOMING = ".es-features-source"
log = logging.getLogger(__name__)


def owner(job: Job) -> str:
    """Tells this job's indexes on a shared cluster from those of other jobs."""
    return folder.digest(getpass.getuser(), str(job.out.resolve()))


def open_index(job: Job) -> AbstractContextManager[Index]:
    return open_cluster(job) if job.cluster.enabled else nullcontext(LocalIndex(job.out / "index"))


@contextmanager
def open_cluster(job: Job) -> Iterator["ClusterIndex"]:
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published.index import ClusterIndex

    with Connection(job.cluster) as connection:
        yield ClusterIndex(connection)


def probe(job: Job) -> None:
    """Find a wrong address or password now, and not after an hour of lemmatizing."""
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published import generations

    with Connection(job.cluster) as connection:
        generations.live(connection)


@contextmanager
def source_files(job: Job) -> Iterator[DataSettings]:
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.source.reader import read_source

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
        yield job.data.model_copy(update=files)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)


def publish(job: Job) -> None:
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published import publish as publishing

    local = LocalIndex(job.out / "index")
    with Connection(job.cluster) as connection:
        new = publishing.publish(
            connection, local.rows(), local.all_tokens, local.meta | {"job": owner(job)}
        )
    log.info("cluster: %s is %s", job.cluster.index, "live" if new else "fresh")


def status(job: Job) -> Iterator[str]:
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published import generations

    with Connection(job.cluster) as connection:
        live = generations.live(connection)
    yield f"cluster   {live.name if live else 'missing'}"


def clean(job: Job) -> Iterator[str]:
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published import publish

    with Connection(job.cluster) as connection:
        yield from (f"Removed index {name}" for name in publish.clean(connection, owner(job)))
