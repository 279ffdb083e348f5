"""See what an output folder holds, and remove its working data."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from es_features.cluster.published.identity import Identity
from es_features.errors import UserError
from es_features.job import Job
from es_features.pipeline import freshness, report_state
from es_features.pipeline.keys import content_key, export_key, model_key, scores_key
from es_features.pipeline.working_files import (
    CHECKPOINT,
    INPUT_NOTE,
    LEMMA_JOURNAL,
    PUBLISHED_LABELS,
    SOURCE_COPY,
)
from es_features.store import folder
from es_features.store.versions import PREVIOUS, stamp

_PARENTS = {"scores": "index", "features": "scores", "model": "scores"}


def status(job: Job) -> Iterator[str]:
    """One line a stage. Given the job's input, "stale" means that `run` would redo it."""
    keys = _wanted_keys(job) if job.data.train else {}
    states: dict[str, str] = {}
    for name in ("index", *_PARENTS):
        if not folder.exists(job.out / name):
            yield f"{name:9} missing"
            continue
        try:
            stage = folder.Folder(job.out / name, name)
            size = stage.quick_check()
            if keys:
                stale = keys[name] != stage.key
            else:
                stale = _is_stale(job, name, stage) or states.get(_PARENTS.get(name, "")) == "stale"
        except UserError as error:
            yield f"{name:9} refused  {error}"
            continue
        states[name] = "stale" if stale else "fresh"
        yield f"{name:9} {states[name]:8} {size / 1e6:9,.1f} MB  {_about(name, stage)}"
    yield from _previous(job)
    if (current := report_state.is_current(job.out)) is not None:
        state = "fresh" if current and states.get("model") == "fresh" else "stale"
        yield f"{'report':9} {state:8} {job.out / report_state.REPORT}"
    yield from _cluster_status(job) if job.publishes else _elsewhere(job)


def _wanted_keys(job: Job) -> dict[str, str]:
    index: dict[str, Any] = {"key": freshness.wanted_index_key(job)}
    with suppress(UserError):
        # Only reading would show whether changed input has the same texts, so it counts as new.
        stored = folder.Folder(job.out / "index").meta
        index = stored if stored["key"] == index["key"] else index
    scores = scores_key(job, content_key(index))
    later = {"features": export_key(job, scores, index), "model": model_key(job, scores, index)}
    return {"index": index["key"], "scores": scores, **later}


def _is_stale(job: Job, name: str, stage: folder.Folder) -> bool:
    """Whether the job's settings differ from the stage's, or its parent has been redone."""
    meta = stage.meta
    if name == "index":
        return bool(freshness.changes(job.analysis, meta["analysis"]))
    parent = job.out / _PARENTS[name]
    above = folder.Folder(parent) if folder.exists(parent) else None
    if name == "scores":
        is_behind = bool(above and content_key(above.meta) != content_key(meta["index"]))
        return is_behind or bool(freshness.changes(job.features, meta["features"]))
    if above and meta.get("scores", "") != above.key:
        return True
    index = meta.get("index", {"key": ""})
    if folder.exists(job.out / "index"):
        index = folder.Folder(job.out / "index").meta
    if name == "features":
        is_relabelled = meta.get("index", index)["key"] != index["key"]
        return is_relabelled or bool(freshness.changes(job.features, freshness.exported(stage)))
    if "settings" not in meta:  # saved from Python
        return False
    # With its own settings, a model gets another key only from another trainer.
    if not job.model.model_fields_set:
        job = job.model_copy(update={"model": job.model.model_copy(update=meta["settings"])})
    return model_key(job.with_classes(meta.get("named")), meta["scores"], index) != stage.key


def _previous(job: Job) -> Iterator[str]:
    """A line for the model that the last training replaced, if there is one."""
    if folder.exists(job.out / PREVIOUS):
        try:
            size = (kept := folder.Folder(job.out / PREVIOUS, "model")).quick_check()
            yield f"{PREVIOUS:9} {'kept':8} {size / 1e6:9,.1f} MB  {_about('model', kept)}"
        except UserError as error:
            yield f"{PREVIOUS:9} refused  {error}"


def _about(kind: str, stage: folder.Folder) -> str:
    meta = stage.meta
    facts = stamp(stage)._asdict() if kind == "model" else {}
    facts |= meta.get("sizes", {}) | meta.get("features", {})
    facts |= {name: meta[name] for name in ("min_df", "columns", "weighting") if name in meta}
    if "analysis" in meta:
        facts["analyzer"] = meta["analysis"]["analyzer"]
    return " ".join(f"{name}={value}" for name, value in facts.items())


def clean(job: Job) -> Iterator[str]:
    """Remove this job's indexes, raw scores, vectors and checkpoints. Matrices and models stay."""
    yield from _clean_cluster(job) if job.publishes else _elsewhere(job)
    for path in (job.out / "index", job.out / "scores", job.out / "vectors"):
        if folder.exists(path):
            folder.remove(path)
            yield f"Removed {path}"
    for name in (LEMMA_JOURNAL, PUBLISHED_LABELS, INPUT_NOTE):
        (job.out / name).unlink(missing_ok=True)
    for name in (CHECKPOINT, SOURCE_COPY):
        shutil.rmtree(job.out / name, ignore_errors=True)


def _cluster_status(job: Job) -> Iterator[str]:
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published.inventory import inventory

    with Connection(job.cluster) as connection:
        held = inventory(connection, Identity(job.out))
    for item in held:
        state, whose = "live" if item.live else "not live", "" if item.ours else f", {item.whose}"
        yield f"cluster   {state:8} {item.size:>12}  {item.generation.name}, {item.age} old{whose}"
    if not any(item.live and item.generation.alias == job.cluster.index for item in held):
        yield "cluster   missing"


def _clean_cluster(job: Job) -> Iterator[str]:
    from es_features.cluster.client.connection import Connection
    from es_features.cluster.published import ownership
    from es_features.cluster.published.inventory import inventory

    identity = Identity(job.out)
    with Connection(job.cluster) as connection:
        yield from (f"Removed index {name}" for name in ownership.clean(connection, identity.owner))
        identity.forget(job.cluster.index)
        for item in inventory(connection, identity):
            name, alias = item.generation.name, item.generation.alias
            setting = f"index={alias}" if item.ours else "take_over=true"
            yield f"Left index {name}, {item.whose}. To remove it, set cluster.{setting}"


def _elsewhere(job: Job) -> Iterator[str]:
    """For a command that was given no cluster: what the job has published on one."""
    for alias in Identity(job.out).aliases:
        yield f"Left index {alias} on its cluster. Reach it with ES_URL and cluster.index={alias}"
