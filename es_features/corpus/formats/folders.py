"""One file per document, one folder per class."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from es_features.corpus.formats.batches import BARE_TEXT, Batch, batched
from es_features.corpus.formats.text import detect_encoding, without_mark
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

UNLABELED_FOLDER = "unsup"
_LITTER = {"thumbs.db", "desktop.ini", "__macosx"}


def split_folders(root: Path) -> dict[str, Path]:
    """The `train` and `test` folders of a root such as aclImdb; empty for any other folder."""
    found = {path.name.lower(): path for path in _entries(root) if path.is_dir()}
    return (
        {name: found[name] for name in ("train", "test")} if {"train", "test"} <= set(found) else {}
    )


def document_files(root: Path) -> list[Path]:
    """Files beside the class folders, such as aclImdb's word lists, are not documents."""
    if splits := split_folders(root):
        return [file for folder in splits.values() for file in document_files(folder)]
    classes = [path for path in _entries(root) if path.is_dir()]
    return [file for folder in classes or [root] for file in _files_under(folder)]


def read_folder(
    root: Path, files: Sequence[Path], settings: DataSettings, notes: list[str]
) -> Iterator[Batch]:
    notes.append("one document a file")
    entries = _entries(root)
    if 0 < (strays := sum(path.is_file() for path in entries)) < len(entries):
        notes.append(f"{strays:,} files outside the class folders ignored")
    depth = len(root.parts)
    for batch in batched(files):
        yield {
            "id": [file.name for file in batch],
            "label": [file.parts[depth] if file.parts[depth + 1 :] else None for file in batch],
            BARE_TEXT: [_read(file, root, settings) for file in batch],
        }


def _read(file: Path, root: Path, settings: DataSettings) -> str:
    data = file.read_bytes()
    try:
        # Detection is slow next to reading a short file, and ASCII needs none.
        encoding = settings.encoding or ("ascii" if data.isascii() else detect_encoding(data))
        return data.decode(without_mark(encoding))
    except (UserError, UnicodeError):
        raise UserError(
            f"{file.relative_to(root)} is not readable text; remove it, or set data.encoding"
        ) from None


def _entries(folder: Path) -> list[Path]:
    visible = (p for p in folder.iterdir() if p.name[0] != "." and p.name.lower() not in _LITTER)
    return sorted(visible, key=lambda path: path.name)


def _files_under(folder: Path) -> Iterator[Path]:
    for path in _entries(folder):
        if path.is_dir():
            yield from _files_under(path)
        else:
            yield path
