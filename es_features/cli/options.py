"""Build a command's job from its options. An option that the command would ignore is refused."""

import logging
import re
from argparse import Namespace
from pathlib import Path

from es_features.cluster.settings import WorkerShare
from es_features.errors import UserError, printable
from es_features.job import Job, load_job
from es_features.pipeline import freshness, inputs
from es_features.store import folder

_FLAGS = {"out": "out", "train": "data.train", "test": "data.test"}
# The keys of [data] that apply to new documents. The others are about labels and splits.
_READING = "text id format separator columns encoding max_document_chars"
_STAGES = ("index", "features", "train")
_CHOOSING = ("suggest", "annotate")
_READ_LABELS = ("train", "audit", "report", "status", *_CHOOSING)
# The command that uses each section. A script may pass the same settings to every stage.
_USED_BY = {"source": "index", "features": "features", "model": "train", "study": "study"}
log = logging.getLogger(__name__)


def given_settings(options: Namespace) -> dict[str, str]:
    """The settings on the command line, each with the option that gave it."""
    given = {
        key: f"--{flag}" for flag, key in _FLAGS.items() if vars(options).get(flag) is not None
    }
    keys = [assignment.partition("=")[0].strip() for assignment in options.set]
    return given | {key: f"--set {key}" for key in keys}


def refuse_unused(options: Namespace, used: list[str], when: str = "") -> None:
    for key, option in given_settings(options).items():
        if key not in used and key.partition(".")[0] not in used:
            raise UserError(f"{option} has no effect on `{options.command}`{when}. Leave it out.")


def job_of(options: Namespace) -> Job:
    flags = {key: vars(options).get(flag) for flag, key in _FLAGS.items()}
    if empty := [flag for flag, key in _FLAGS.items() if flags[key] == ""]:
        raise UserError(f"--{empty[0]} is empty. Give it a path, or leave it out.")
    if options.command in (*_READ_LABELS, "clean") and vars(options).get("directory"):
        if "out" in given_settings(options):
            raise UserError("DIR is the same as --out. Give one of them.")
        flags["out"] = options.directory
    job = load_job(options.job, flags, options.set)
    used = ["out", *options.settings]
    if options.command in _STAGES:
        for key in given_settings(options):
            if (section := key.partition(".")[0]) in _USED_BY and section not in used:
                log.info("%s is not stored: give it to `%s` too", printable(key), _USED_BY[section])
        used += _USED_BY
    refuse_unused(options, used)
    reads = "file" in options or options.command in ("run", "index", "study", "label")
    if not (
        job.data.train or reads or (job.source.index and options.command in (*_STAGES, "annotate"))
    ):
        labels = ["data.labels"] * (options.command in _READ_LABELS)
        labels += ["data.task", "data.classes"] * (options.command in _CHOOSING)
        refuse_unused(options, [key for key in used if key != "data"] + labels, " without --train")
    if options.command in ("audit", "report", *_CHOOSING) or (
        options.command == "status" and not job.data.train
    ):
        job = inputs.with_trained_labels(job)
    _check_output(options, job)
    return job


def _check_output(options: Namespace, job: Job) -> None:
    """Refuse, before any work, an output that would replace one of the command's inputs."""
    file, saved = vars(options).get("file"), Path(vars(options).get("directory") or job.out)
    if output := vars(options).get("output"):
        if options.command == "suggest" and inputs.starts_labels(output, job):
            return
        inputs.check_output("--output", output, job, file, saved)
    elif options.command == "transform":
        inputs.check_output("--out", job.out, job, file, saved)


def part_of(options: Namespace, job: Job) -> WorkerShare | None:
    if options.part is None:
        return None
    if vars(options).get("file") or not job.source.index:
        raise UserError("--part shares source.index among workers. Set that, and give no FILE.")
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", options.part)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= 1024:
        raise UserError("--part takes K/N, such as 2/3, with K from 1 to N and N up to 1,024.")
    return WorkerShare(int(found[1]), int(found[2]))


def names_data(options: Namespace) -> bool:
    return any(k.startswith("data.") and k != "data.labels" for k in given_settings(options))


def scored_job(options: Namespace) -> Job:
    """The job, after checking that its stored scores come from the documents that it names."""
    job = job_of(options)
    if folder.exists(job.out / "scores"):
        index = folder.Folder(job.out / "scores").meta["index"]
        freshness.check_data(job, index, required=names_data(options))
    return job


def check_index(job: Job, options: Namespace) -> None:
    from es_features.pipeline.cluster import open_index

    with open_index(job) as index:
        freshness.check_data(job, index.meta, required=names_data(options))


def applying_job(options: Namespace) -> Job:
    """A job that reads new documents: those of FILE, or else of its cluster."""
    job = job_of(options)
    if options.file is None and job.source.index:
        used = ["cluster", "source", "data.text", "data.id"]
        refuse_unused(options, used + ["out"] * (options.command == "transform"), " with [source]")
    elif options.file is None:
        refuse_unused(options, ["out", "cluster", "features"], " without FILE")
    elif options.command == "predict" and "out" in given_settings(options):
        raise UserError("`predict` writes to --output FILE, not to --out.")
    else:
        refuse_unused(options, ["out", *[f"data.{k}" for k in _READING.split()]], " with FILE")
    return job
