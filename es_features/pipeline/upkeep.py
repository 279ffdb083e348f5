"""See what an output folder holds, and remove its working data."""

import shutil
from collections.abc import Iterator

from es_features.errors import UserError
from es_features.job import Job
from es_features.pipeline import cluster
from es_features.pipeline.features import CHECKPOINT, export_key, scores_key
from es_features.pipeline.index import JOURNAL, index_key
from es_features.pipeline.train import model_key
from es_features.store import folder

_PARENTS = {"scores": "index", "features": "scores", "model": "scores"}


def status(job: Job) -> Iterator[str]:
    """One line a stage. Given the job's input, "stale" means that `run` would redo it."""
    keys = _wanted_keys(job) if job.data.train else {}
    for name in ("index", *_PARENTS):
        if not folder.exists(job.out / name):
            yield f"{name:9} missing"
            continue
        try:
            stage = folder.Folder(job.out / name, name)
            size = sum(stage.file(file).stat().st_size for file in stage.files)
            stale = keys[name] != stage.key if keys else _is_behind(job, name)
        except UserError as error:
            yield f"{name:9} refused  {error}"
            continue
        yield f"{name:9} {'stale' if stale else 'fresh':8} {size / 1e6:9,.1f} MB  {_about(stage)}"
    if job.cluster.enabled:
        yield from cluster.status(job)


def _wanted_keys(job: Job) -> dict[str, str]:
    index = index_key(job, job.data)
    scores = scores_key(job, index)
    later = {"features": export_key(job, scores), "model": model_key(job, scores)}
    return {"index": index, "scores": scores, **later}


def _is_behind(job: Job, name: str) -> bool:
    """Whether an earlier stage has been redone since this one."""
    parent = _PARENTS.get(name)
    if not parent or not folder.exists(job.out / parent):
        return False
    meta = folder.Folder(job.out / name).meta
    built_on = meta["index"]["key"] if name == "scores" else meta.get("scores")
    return bool(built_on != folder.Folder(job.out / parent).key) or _is_behind(job, parent)


def _about(stage: folder.Folder) -> str:
    meta = stage.meta
    facts = meta.get("sizes", {}) | meta.get("features", {})
    facts |= {name: meta[name] for name in ("min_df", "columns", "weighting") if name in meta}
    if "analysis" in meta:
        facts["analyzer"] = meta["analysis"]["analyzer"]
    return " ".join(f"{name}={value}" for name, value in facts.items())


def clean(job: Job) -> Iterator[str]:
    """Remove this job's indexes, raw scores and checkpoints. Matrices and models stay."""
    if job.cluster.enabled:
        yield from cluster.clean(job)
    for path in (job.out / "index", job.out / "scores"):
        if folder.exists(path):
            folder.remove(path)
            yield f"Removed {path}"
    (job.out / JOURNAL).unlink(missing_ok=True)
    for name in (CHECKPOINT, cluster.INCOMING):
        shutil.rmtree(job.out / name, ignore_errors=True)
