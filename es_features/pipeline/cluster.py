"""What the stages do when the job has a cluster."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, cast

from es_features.cluster.published.identity import Identity
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.pipeline.freshness import data_paths
from es_features.pipeline.keys import data_key
from es_features.pipeline.working_files import PUBLISHED_LABELS, SOURCE_COPY
from es_features.store import folder
from es_features.store.index import Index, LocalIndex

if TYPE_CHECKING:
    from es_features.cluster.published.index import ClusterIndex

# These keys of [source] have no bearing on the documents that a job trains on.
_FOR_SAVED_MODELS = {"query", "write_to", "accept_external_versions"}
log = logging.getLogger(__name__)


def open_index(job: Job) -> AbstractContextManager[Index]:
    return open_cluster(job) if job.publishes else nullcontext(LocalIndex(job.out / "index"))


@contextmanager
def open_cluster(job: Job) -> Iterator["ClusterIndex"]:
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published.index import ClusterIndex

    with Connection(job.cluster) as connection:
        yield ClusterIndex(connection)


def with_usable_matcher(job: Job, index: Index) -> Job:
    """The job, set to `scan` if it names no matcher and its cluster cannot run `span_near`."""
    if job.features.matcher or not job.publishes or cast("ClusterIndex", index).scripted:
        return job
    log.info("cluster: scripts are forbidden, so the matcher is scan, which gives the same matrix")
    return job.model_copy(update={"features": job.features.model_copy(update={"matcher": "scan"})})


def probe(job: Job) -> None:
    """Find a wrong address, password or owner now, and not after an hour of lemmatizing."""
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published.ownership import replaceable

    with Connection(job.cluster) as connection:
        replaceable(connection, Identity(job.out).owner)


def check_documents(job: Job, index: "ClusterIndex") -> None:
    """Refuse to build on an index that does not hold the documents that the job has here."""
    meta, ours = index.meta, Identity(job.out).owner.made(index.generation)
    # Where `documents` is not recorded, the index's key was made in the same way, from files.
    comparable = "documents" in meta or (_has_files(job) and not job.source.index)
    if comparable and (key := _documents_key(job, meta["analysis"])):
        same = key == meta.get("documents", meta["key"])
    else:
        if job.data.train:
            log.info("cluster: the job's data files are not here, so the index is taken as it is")
        local = job.out / "index"
        same = not folder.exists(local) or folder.Folder(local).key == meta["key"]
    if not same and ours:
        raise UserError(
            f"{job.cluster.index} does not hold the job's documents as they are now. "
            "Run `es-features index` first, with the same settings."
        )
    if not same:
        raise UserError(
            f"{job.cluster.index} belongs to another job ({index.generation.owner}), and holds "
            "other documents than this one has. Choose another cluster.index and run "
            "`es-features index`. To build on theirs, give no documents and a new --out."
        )
    if not ours:
        log.info("cluster: using another job's index (%s)", printable(index.generation.owner))


def _has_files(job: Job) -> bool:
    """A colleague may have the job's file, and not its data."""
    return bool(job.data.train) and all(path.exists() for path in data_paths(job))


def _documents_key(job: Job, analysis: dict[str, Any]) -> str | None:
    """A digest of the job's input, if that is at hand. It needs no lemmatizer."""
    if job.source.index:
        selection = job.source.model_dump(include={"index", "text", "label", "train", "test"})
        selection |= job.source.model_dump(exclude=_FOR_SAVED_MODELS, exclude_defaults=True)
        return data_key(job.data, analysis, selection)
    return data_key(job.data, analysis) if _has_files(job) else None


@contextmanager
def source_files(job: Job, needs_labels: bool) -> Iterator[DataSettings]:
    """As files, the source's documents get the same checks, labels and split as any others."""
    from es_features.pipeline.source import training_files

    incoming = job.out / SOURCE_COPY
    try:
        incoming.mkdir(exist_ok=True)
        yield training_files(job, incoming, needs_labels)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)


def publish(job: Job) -> None:
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published import publish as publishing

    local, identity = LocalIndex(job.out / "index"), Identity(job.out)
    meta = local.meta | {"documents": _documents_key(job, local.meta["analysis"])}
    identity.remember(job.cluster.index)
    with Connection(job.cluster) as connection:
        new = publishing.publish(
            connection,
            local.rows(),
            local.all_tokens,
            meta,
            identity.owner,
            job.out / PUBLISHED_LABELS,
        )
    log.info("cluster: %s is %s", job.cluster.index, "live" if new else "fresh")
