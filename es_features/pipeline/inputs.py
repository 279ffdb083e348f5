"""The files that a job reads, which no output may replace."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from es_features.errors import UserError
from es_features.job import Job
from es_features.pipeline.freshness import data_paths
from es_features.store import folder

#: The file that lists an output folder's inputs. `clean` keeps it, as it keeps the model.
RECORD = ".es-features-made-from.json"


def named_by(job: Job) -> list[Path]:
    """The job's documents, its labels and its own file, whether they exist or not."""
    return data_paths(job) + [Path(n).expanduser() for n in (job.data.labels, job.file) if n]


def check_not_stored(job: Job) -> None:
    """Refuse an input that is one of the files which the job's stages write."""
    for path in named_by(job):
        if _is_stored(path.resolve()) and path.resolve().is_relative_to(job.out.resolve()):
            raise UserError(f"{path} is an input, and the job would replace it. Copy it elsewhere.")


def remember(job: Job) -> None:
    """Record the job's inputs in its output folder, for later commands that do not name them."""
    out, known = job.out.resolve(), _recorded(job.out)
    paths = [path.resolve() for path in named_by(job) if path.exists()]
    # The relative names still hold when the inputs and the output folder are moved together.
    names = {*map(str, paths), *(os.path.relpath(path, out) for path in paths)}
    # The input files of earlier runs stay protected. Their input folders do not, since no output
    # could then ever be written inside them.
    names |= {name for name in known if not (job.data.train and (out / name).is_dir())}
    if names != set(known):
        with folder.writing_file(out / RECORD) as file:
            file.write(json.dumps(sorted(names)).encode())


def labels_file(job: Job) -> str | None:
    """The path of data.labels relative to the output folder, so that the two can move together."""
    path = job.data.labels and Path(job.data.labels).expanduser().resolve()
    return os.path.relpath(path, job.out.resolve()) if path else None


def with_trained_labels(job: Job) -> Job:
    """The job, with the labels file that its model was trained on, unless it names one itself."""
    meta = {}
    with suppress(UserError):  # There may be no model yet.
        meta = folder.Folder(job.out / "evaluation").meta
    if job.data.labels or not meta.get("labels_file"):
        return job
    update = {"labels": os.path.normpath(job.out.resolve() / meta["labels_file"])}
    if not job.data.train:  # With data.train, changing [data] would make the index look stale.
        update["task"] = meta["metrics"]["task"]
    return job.model_copy(update={"data": job.data.model_copy(update=update)})


def check_output(option: str, output: Path, job: Job, file: str | None, saved: Path) -> None:
    """Refuse an output that is `file`, an input of the job, or what `saved` was made from."""
    output, saved = output.expanduser(), saved.expanduser().resolve()
    inputs = named_by(job) + ([Path(file).expanduser()] if file and file != "-" else [])
    for out in (saved, saved.parent):  # `saved` may be the model within an output folder
        inputs += [out / name for name in _recorded(out)]
    if _is_among(output, inputs, from_stdin=file == "-"):
        raise UserError(f"{option} {output} is the input, or part of it. Choose another.")
    if _is_stored(output.resolve()):
        raise UserError(f"{option} {output} is part of stored work. Choose another.")
    if output.is_file() and _holds_documents(output, saved):
        raise UserError(f"{option} {output} holds documents. Choose another, or delete it first.")


def starts_labels(output: Path, job: Job) -> bool:
    """Whether the output is data.labels, or lies in that folder, and does not exist yet."""
    output, labels = output.expanduser().resolve(), Path(job.data.labels or "").expanduser()
    return bool(job.data.labels) and output.is_relative_to(labels.resolve()) and not output.exists()


def _recorded(out: Path) -> list[str]:
    with suppress(OSError, ValueError):
        return list(map(str, json.loads((out / RECORD).read_bytes())))
    return []


def _is_among(output: Path, inputs: Iterable[Path], from_stdin: bool) -> bool:
    """Whether the output is an input under any name, or lies within one, or would replace one."""
    output = output.resolve()
    for path in filter(Path.exists, map(Path.resolve, inputs)):
        if output.is_relative_to(path) or (_is_stored(path) and path.parent == output):
            return True
        with suppress(OSError):  # The output may not exist yet.
            if output.samefile(path):
                return True
    with suppress(OSError):
        return from_stdin and os.path.samestat(os.fstat(0), output.stat())
    return False


def _is_stored(path: Path) -> bool:
    with suppress(folder.DamagedError):  # The stage that owns the folder will report that.
        return folder.exists(path.parent) and path.name in folder.Folder(path.parent).files
    return False


def _holds_documents(output: Path, saved: Path) -> bool:
    """Whether a file has the text column of the stored work, and is not a table that we wrote.

    This protects inputs that `RECORD` does not list, as with a copied model or an earlier release.
    """
    from es_features.corpus.documents import Reader
    from es_features.corpus.settings import DataSettings
    from es_features.corpus.sources import sources_of

    stages = filter(folder.exists, [saved, saved / "model", saved / "index"])
    with suppress(UserError):  # it cannot be read as documents
        text = next((folder.Folder(stage).meta.get("text") for stage in stages), None)
        reader = Reader(DataSettings(text=text))
        next(reader.read(sources_of(str(output), "unlabeled", "auto")[0]), None)
        return bool(reader.names) and "suggested" not in reader.names
    return False
