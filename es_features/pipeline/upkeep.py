"""See what an output folder holds, and remove its working data."""

import shutil
from collections.abc import Iterator

from es_features.errors import UserError
from es_features.job import Job
from es_features.pipeline import cluster, freshness, report_state
from es_features.pipeline.features import CHECKPOINT, export_key, scores_key
from es_features.pipeline.index import JOURNAL
from es_features.pipeline.train import model_key
from es_features.store import folder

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
            size = stage.glance()
            if keys:
                stale = keys[name] != stage.key
            else:
                stale = _is_stale(job, name, stage) or states.get(_PARENTS.get(name, "")) == "stale"
        except UserError as error:
            yield f"{name:9} refused  {error}"
            continue
        states[name] = "stale" if stale else "fresh"
        yield f"{name:9} {states[name]:8} {size / 1e6:9,.1f} MB  {_about(stage)}"
    if (current := report_state.is_current(job.out)) is not None:
        state = "fresh" if current and states.get("model") == "fresh" else "stale"
        yield f"{'report':9} {state:8} {job.out / report_state.REPORT}"
    yield from cluster.status(job) if job.cluster.enabled else cluster.elsewhere(job)


def _wanted_keys(job: Job) -> dict[str, str]:
    index = freshness.wanted_index_key(job)
    scores = scores_key(job, index)
    later = {"features": export_key(job, scores), "model": model_key(job, scores)}
    return {"index": index, "scores": scores, **later}


def _is_stale(job: Job, name: str, stage: folder.Folder) -> bool:
    """Whether the job sets something else than the stage has, or its parent has been redone."""
    meta = stage.meta
    if name == "index":
        return bool(freshness.changes(job.analysis, meta["analysis"]))
    built_on = meta["index"]["key"] if name == "scores" else meta.get("scores", "")
    parent = job.out / _PARENTS[name]
    if folder.exists(parent) and built_on != folder.Folder(parent).key:
        return True
    if name == "scores":
        return bool(freshness.changes(job.features, meta["features"]))
    if name == "features":
        return bool(freshness.changes(job.features, freshness.exported(stage)))
    if "settings" not in meta:  # saved from Python
        return False
    # With its own settings, a model gets another key only from another trainer.
    if not job.model.model_fields_set:
        job = job.model_copy(update={"model": job.model.model_copy(update=meta["settings"])})
    return model_key(job, built_on) != stage.key


def _about(stage: folder.Folder) -> str:
    meta = stage.meta
    facts = meta.get("sizes", {}) | meta.get("features", {})
    facts |= {name: meta[name] for name in ("min_df", "columns", "weighting") if name in meta}
    if "analysis" in meta:
        facts["analyzer"] = meta["analysis"]["analyzer"]
    return " ".join(f"{name}={value}" for name, value in facts.items())


def clean(job: Job) -> Iterator[str]:
    """Remove this job's indexes, raw scores and checkpoints. Matrices and models stay."""
    yield from cluster.clean(job) if job.cluster.enabled else cluster.elsewhere(job)
    for path in (job.out / "index", job.out / "scores"):
        if folder.exists(path):
            folder.remove(path)
            yield f"Removed {path}"
    for name in (JOURNAL, freshness.INPUT_NOTE):
        (job.out / name).unlink(missing_ok=True)
    for name in (CHECKPOINT, cluster.INCOMING):
        shutil.rmtree(job.out / name, ignore_errors=True)
