"""From the paths in the settings to the files that feed each split."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from es_features.corpus import public
from es_features.corpus.formats.folders import UNLABELED_FOLDER, document_files, split_folders
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError
from es_features.splits import SPLITS


@dataclass(frozen=True)
class Source:
    """A file, or some of a folder's `files`. Messages call it `name`."""

    name: str
    split: str
    path: Path
    files: list[Path] | None = None


def given_paths(settings: DataSettings) -> dict[str, str]:
    if not settings.train:
        raise UserError("no training file; pass --train FILE, or set data.train")
    return {split: name for split in SPLITS if (name := getattr(settings, split))}


def find_sources(settings: DataSettings) -> list[Source]:
    """Sources in split order. A data set given as `train` brings the splits that are not set."""
    given = given_paths(settings)
    sources = [
        source
        for split, name in given.items()
        for source in sources_of(name, split)
        if source.split == split or (split == "train" and source.split not in given)
    ]
    return sorted(sources, key=lambda source: SPLITS.index(source.split))


def sources_of(name: str, split: str) -> list[Source]:
    if name.startswith(public.PREFIX):
        paths = public.fetch(name)
        if split not in paths:
            raise UserError(f"{name} has no {split} split; leave data.{split} unset")
        return [Source(f"{name} ({part})", part, path) for part, path in paths.items()]
    with naming(name):
        path = Path(name).expanduser()
        if path.is_dir():
            folders = split_folders(path) or {split: path}
            return [s for part, folder in folders.items() for s in _folder_sources(folder, part)]
        if name == "-" or (path.stat() and not path.is_file()):
            raise UserError(f"data.{split} is read more than once, so it must be a file or folder")
        return [Source(name, split, path)]


def _folder_sources(folder: Path, split: str) -> Iterator[Source]:
    files, extra = document_files(folder), folder / UNLABELED_FOLDER
    if split == "unlabeled" or not extra.is_dir():
        yield Source(str(folder), split, folder, files)
        return
    unlabeled = [file for file in files if file.parts[len(folder.parts)] == UNLABELED_FOLDER]
    yield Source(str(folder), split, folder, sorted(set(files) - set(unlabeled)))
    if unlabeled:
        yield Source(str(extra), "unlabeled", extra, unlabeled)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading into one line that starts with the file's name."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    except EOFError:
        raise UserError(f"{name}: the file is cut short; download or copy it again") from None
    except zlib.error:
        raise UserError(f"{name}: the compressed data is damaged") from None
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "the expected")
        raise UserError(
            f"{name}: part of it is not {encoding} text; save it as UTF-8, "
            "or set data.encoding (cp1252 for most Windows files)"
        ) from None
    except OSError as error:
        raise UserError(f"{error.filename or name}: {error.strerror or error}") from None
