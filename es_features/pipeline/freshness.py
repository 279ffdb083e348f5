"""Whether stored work is still what the job asks for."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from es_features.errors import UserError
from es_features.job import Job
from es_features.pipeline.keys import NOT_READING, READER_VERSION, data_key, index_key, versioned
from es_features.pipeline.working_files import INPUT_NOTE
from es_features.store import folder, modes


def changes(wanted: Any, recorded: dict[str, Any]) -> list[str]:
    """The keys that the section `wanted` sets to a value other than the `recorded` one."""
    names = sorted(wanted.model_fields_set & recorded.keys())
    return [name for name in names if getattr(wanted, name) != recorded[name]]


def check_unchanged(section: str, wanted: Any, recorded: dict[str, Any], stage: str) -> None:
    """Refuse a setting that differs from the stored work's, since it would be silently ignored."""
    for name in changes(wanted, recorded):
        raise UserError(
            f"The job sets {section}.{name}={getattr(wanted, name)}, but the stored work has "
            f"{recorded[name]}. Run `es-features {stage}` first."
        )


def exported(features: folder.Folder) -> dict[str, Any]:
    """The settings that a `features/` folder was written with."""
    return {"weighting": features.meta["weighting"], "libsvm": "train.libsvm" in features.files}


def data_paths(job: Job) -> list[Path]:
    """The job's own files and folders of documents, whether they exist or not."""
    from es_features.corpus.public import PREFIX

    names = filter(None, [job.data.train, job.data.test, job.data.unlabeled])
    return [Path(name).expanduser() for name in names if not name.startswith(PREFIX)]


def check_data(job: Job, index: dict[str, Any], *, required: bool) -> None:
    """Refuse an index that was not made from the job's documents. `index` is its meta.

    Colleagues who lack the documents may use the same job file. So if the documents are missing,
    the check is skipped, unless they are `required`.
    """
    check_unchanged("analysis", job.analysis, index["analysis"], "run")
    if not job.data.train or not (required or all(path.exists() for path in data_paths(job))):
        return
    key = data_key(job.data, index["analysis"])
    if index["key"] not in [versioned(key, version + 1) for version in range(READER_VERSION)]:
        raise UserError(
            f"The stored work was not made from {job.data.train} as it is now, with this job's "
            "test documents and [data] settings. Run `es-features run` with the same options."
        )


@contextmanager
def noting_input(job: Job) -> Iterator[None]:
    """Wrap indexing, and record the input's sizes and times, so that `status` need not read it."""
    note = None
    with suppress(OSError):  # The reader will raise a clearer error.
        note = _input_note(job) if job.data.train else None
    yield
    with folder.writing_file(job.out / INPUT_NOTE) as file:
        key = folder.Folder(job.out / "index").key
        file.write(json.dumps((note or {}) | {"key": key}).encode())


def wanted_index_key(job: Job) -> str:
    """The key that indexing would give, or "" if the recorded input already shows a change."""
    with suppress(OSError, ValueError):
        then, now = json.loads((job.out / INPUT_NOTE).read_bytes()), _input_note(job)
        if then.get("key") == folder.Folder(job.out / "index").key and now.keys() <= then.keys():
            if now.items() <= then.items():
                return str(then["key"])
            if any(now[name] != then[name] for name in ("settings", "bytes")):
                return ""
    return index_key(job, job.data)


def _input_note(job: Job) -> dict[str, Any]:
    from es_features.analysis.analyzer import Analyzer

    paths, analysis = data_paths(job), job.analysis
    files = {name: found for path in paths for name, found in modes.stats(path).items()}
    # Stanza's models are left out, since identifying them needs an import that takes seconds.
    is_stanza = analysis.analyzer.startswith("stanza")
    lemmas = [analysis.model_dump(), analysis.rules] if is_stanza else Analyzer(analysis).identity()
    return {
        "settings": folder.digest(job.data.model_dump(exclude=NOT_READING), lemmas),
        # The reader may skip some of a folder's files, so a folder's size proves nothing.
        "bytes": [path.stat().st_size if path.is_file() else None for path in paths],
        "files": folder.digest(
            [job.data.train, job.data.test, job.data.unlabeled],
            {
                name: (f.st_ino, f.st_size, f.st_mtime_ns, f.st_ctime_ns)
                for name, f in files.items()
            },
        ),
    }
