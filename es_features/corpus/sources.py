"""Find each split's files from the paths in the settings. A zip archive counts as a folder."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from es_features.corpus import public
from es_features.corpus.archives import Entry, unpacked
from es_features.corpus.columns import listed
from es_features.corpus.settings import DataSettings, Format
from es_features.errors import UserError
from es_features.models.splits import SPLITS

_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["dev", "val", "valid", "validation", "eval"], "validation"),
    **dict.fromkeys(["unsup", "unlabeled", "unlabelled"], "unlabeled"),
}
_SYSTEM_FILES = re.compile(r"\.|~\$|(thumbs\.db|desktop\.ini|__macosx)$", re.I)
# Files that describe a data set, or that Spark leaves beside one. No table has such a name.
_NOTES = re.compile(
    r"(readme|licen[cs]e)(\.txt)?|(readme|licen[cs]e).*\.(md|rst|html|pdf)|dataset_infos?\.json"
    r"|_(success|(common_)?metadata|(started|committed)_\w+)",
    re.I,
)
_DATA = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet|xlsx?|ods)(\.(gz|bz2|xz|zip))?$", re.I)


class File(NamedTuple):
    """An input file. Inside a folder, `name` is its relative path and `label` its subfolder."""

    path: Entry
    name: str = ""
    label: str | None = None


class Source(NamedTuple):
    """The files of one split."""

    name: str  # what messages call them
    split: str
    files: list[File]
    whole: bool = False  # whether each file is one document
    ignored: Sequence[str] = ()


def given_paths(settings: DataSettings) -> dict[str, str]:
    if not settings.train:
        raise UserError("there is no training file; pass --train FILE, or set data.train")
    return {split: name for split in SPLITS if (name := getattr(settings, split))}


def find_sources(settings: DataSettings) -> list[Source]:
    """The sources in split order. A data set given as `train` also supplies any unset split."""
    given, sources = given_paths(settings), []
    for split, name in given.items():
        found = sources_of(name, split, settings.format)
        if not any(source.split == split for source in found):
            raise UserError(f"{name} has no {split} split; leave data.{split} unset")
        brought = set(SPLITS) - set(given) if split == "train" else set()
        sources += [source for source in found if source.split in {split, *brought}]
    return sorted(sources, key=lambda source: SPLITS.index(source.split))


def sources_of(name: str, split: str, format: Format) -> list[Source]:
    """The sources in a path. Files that are not named after a split belong to `split`."""
    if name.startswith(public.PREFIX):
        paths = public.fetch(name).items()
        return [Source(f"{name} ({part})", part, [File(path)]) for part, path in paths]
    with naming(name):
        path = Path(name).expanduser()
        if name == "-" or (path.stat() and not path.is_file() and not path.is_dir()):
            raise UserError(f"data.{split} is read more than once, so it must be a file or folder")
        return sources_in(path, name, split, format)


def sources_in(path: Path, name: str, split: str, format: Format) -> list[Source]:
    root = _unzipped(path)
    if not root.is_dir():
        return [Source(name, split, [File(root)])]
    entries = _entries(root)
    if not (parts := _split_entries(entries, format)):
        return list(_folder(root, name, "", split, format))
    sources: list[Source] = []
    for entry, part in sorted(parts, key=lambda pair: SPLITS.index(pair[1])):
        inside, shown = _unzipped(entry), f"{name.rstrip('/')}/{entry.name}"
        if inside.is_dir():
            sources += _folder(inside, shown, f"{entry.name}/", part, format)
        else:
            sources.append(Source(shown, part, [File(inside, entry.name)]))
    used = {entry.name for entry, _ in parts}
    ignored = [*(entry.name for entry in entries if entry.name not in used), *sources[0].ignored]
    return [sources[0]._replace(ignored=ignored), *sources[1:]]


def _split_entries(entries: list[Entry], format: Format) -> list[tuple[Entry, str]]:
    """The folders or files that are named after a split, each with that split.

    Training makes its own validation folds. So a `dev` split becomes training data, or the test
    set if there is no other.
    """
    names = [entry for entry in entries if _split_of(entry)]
    found = set(map(_split_of, names))
    if "train" not in found:
        return []
    kinds = set(map(_kind, names))
    rivals = [e for e in entries if not _split_of(e) and not _is_note(e)]
    if rivals := [entry for entry in rivals if _kind(entry) in kinds]:
        if len(found) == 1 or format == "files":
            return []  # `training` is one class or document among others
        if kinds != {"data"}:
            raise UserError(
                f"{listed([e.name for e in names])} look like splits, but lie beside "
                f"{rivals[0].name!r}; pass them as --train and --test, or set data.format=files"
            )
    validation = "train" if "test" in found else "test"
    return [(entry, _split_of(entry).replace("validation", validation)) for entry in names]


def _split_of(entry: Entry) -> str:
    """The split in a name such as `news-train` or `train-00000-of-00001.parquet`, or ""."""
    words = [w for w in re.findall("[a-z]+", entry.name.lower()) if w not in ("set", "data")]
    if not _DATA.search(entry.name):
        words = [word for word in words if word not in ("txt", "ft", "gz", "bz", "zip")][-1:]
    found = {_SPLIT_NAMES[word] for word in words if word in _SPLIT_NAMES}
    return found.pop() if len(found) == 1 else ""


def _kind(entry: Entry) -> str:
    return "data" if _DATA.search(entry.name) else "folder" if entry.is_dir() else "text"


def _folder(root: Entry, name: str, at: str, split: str, format: Format) -> Iterator[Source]:
    found = list(_files_under(root, at, None))
    # Files beside class folders, such as aclImdb's word lists, are not documents.
    files = [file for file in found if file.label] or found
    tables = [f for f in files if _DATA.search(f.name) and not _is_note(f.path)]
    whole = format == "files" or (format == "auto" and not tables)
    if not whole:
        files = [file for file in found if not _is_note(file.path)]
        if format == "auto" and (texts := [f.name for f in files if not _DATA.search(f.name)]):
            raise UserError(
                f"it holds data files, and also {texts[0]!r}; move one kind away, "
                "or set data.format (to files, if each file is one document)"
            )
    extra = [file for file in files if _SPLIT_NAMES.get(file.label or "") == "unlabeled"]
    own = [file for file in files if _SPLIT_NAMES.get(file.label or "") != "unlabeled"]
    used = {file.name for file in files}
    yield Source(name, split, own, whole, [file.name for file in found if file.name not in used])
    if extra:
        yield Source(f"{name}/{extra[0].label}", "unlabeled", extra, whole)


def _files_under(folder: Entry, at: str, label: str | None) -> Iterator[File]:
    for entry in _entries(folder):
        inside = _unzipped(entry) if entry.name.lower().endswith(".zip") else entry
        if inside.is_dir():  # Partitioned Parquet names its folders `label=good`.
            own = label or entry.name.removeprefix("label=")
            yield from _files_under(inside, f"{at}{entry.name}/", own)
        else:
            yield File(inside, at + entry.name, label)


def _entries(folder: Entry) -> list[Entry]:
    return sorted(
        (e for e in folder.iterdir() if not _SYSTEM_FILES.match(e.name)), key=lambda e: e.name
    )


def _is_note(entry: Entry) -> bool:
    return bool(_NOTES.fullmatch(entry.name)) and not entry.is_dir()


def _unzipped(path: Entry) -> Entry:
    """A zip archive's only entry, or its root if it has several. Other paths are unchanged."""
    if path.is_dir() or not (root := unpacked(path)):
        return path
    entries = [entry for entry in _entries(root) if not _is_note(entry)]
    return entries[0] if len(entries) == 1 else root


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading into one line that starts with the file's name."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{name}: {error}") from None
    except EOFError:
        raise UserError(f"{name}: the file is cut short; download or copy it again") from None
    except (zlib.error, lzma.LZMAError, zipfile.BadZipFile, UnicodeError):
        raise UserError(f"{name}: the file is damaged or cut short; copy it again") from None
    except RecursionError:
        raise UserError(f"{name}: it is nested too deeply; flatten it") from None
    except RuntimeError as error:  # zipfile's way to refuse a password or a rare compression
        raise UserError(f"{name}: it cannot be unpacked ({error}); unpack it first") from None
    except OSError as error:
        raise UserError(f"{error.filename or name}: {error.strerror or error}") from None
