"""A stage's output: plain files, and a manifest that names, versions and checksums them."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash

from es_features.errors import UserError
from es_features.kernels.arrays import mapped
from es_features.kernels.threads import run_all
from es_features.store import modes
from es_features.store.swaps import LOCK, current, recover, replacing, sibling, swap
from es_features.store.swaps import locked as locked  # Writers take it from here, with the rest.

FORMAT = 3
MANIFEST = "es-features.json"
_QUICK_CHECK_BYTES = 2**24


class DamagedError(UserError):
    """A stored output has changed since it was written. It can be made again with no loss."""


def digest(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def checksum(path: Path) -> str:
    return _checksum(mapped(path, np.uint8))


def _checksum(content: Any) -> str:
    return xxhash.xxh3_128_hexdigest(content) if len(content) else ""


def exists(path: Path) -> bool:
    # Try three times, since a swap can move the folder after `current` has found it.
    return any((current(path) / MANIFEST).exists() for _ in range(3))


def _identity(path: Path) -> tuple[int, int] | None:
    """A value that changes whenever the folder at `path` is replaced."""
    with suppress(FileNotFoundError, NotADirectoryError):
        found = (path / MANIFEST).stat()
        return found.st_ino, found.st_mtime_ns
    return None


class Folder:
    """Reads an output of one `kind`. A damaged file or a newer format gives an error that names it.

    All the files are memory-mapped at the start, so `array` and `json` keep returning this output
    even if a run replaces the folder. With `in_memory` they are copied into memory instead, which
    also protects against a file being overwritten in place.
    """

    def __init__(self, path: Path, kind: str | None = None, *, in_memory: bool = False) -> None:
        self._in_memory = in_memory
        self._checked: set[str] = set()
        while exists(path):
            self.path = current(path)
            self._identity = _identity(self.path)
            try:
                self._open(path, kind)
            except FileNotFoundError:
                continue
            if not self._is_replaced():
                return
        raise UserError(f"There is no {kind or 'output'} in {path}: {MANIFEST} is missing.")

    def _open(self, path: Path, kind: str | None) -> None:
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            version, sealed = int(manifest["format"]), manifest.pop("checksum", None)
        except (ValueError, KeyError, TypeError):
            raise self.damaged(MANIFEST) from None
        if version > FORMAT:
            raise UserError(
                f"{path} has format {version}, and this release reads up to {FORMAT}. "
                "Upgrade es-features."
            )
        if sealed != digest(manifest):
            raise self.damaged(MANIFEST)
        if kind and manifest["kind"] != kind:
            raise UserError(f"{path} holds the {manifest['kind']}, not the {kind}.")
        #: When a model was saved, in seconds since 1970. Releases before 0.3.0 did not record it.
        self.created: int | None = manifest.get("created")
        self.modified = (self.path / MANIFEST).stat().st_mtime
        self.key: str = manifest["key"]
        self.meta: dict[str, Any] = manifest["meta"]
        self.files: dict[str, str] = manifest["files"]
        #: The permission bits that were withheld because the input lacked them.
        self.withheld: int = manifest.get("withheld", 0)
        self._sizes: dict[str, int] = manifest.get("sizes", {})
        self._contents: dict[str, Any] = {}
        for name in self.files:
            with suppress(OSError):  # reported when the file is needed
                self._contents[name] = self._bytes(name)

    def _bytes(self, name: str) -> Any:
        file = self.path / name
        if self._in_memory:
            return np.frombuffer(file.read_bytes(), np.uint8)
        return mapped(file, np.uint8)

    def _is_replaced(self) -> bool:
        return self._identity is None or _identity(self.path) != self._identity

    def damaged(self, name: str) -> DamagedError:
        return DamagedError(f"{self.path / name} is damaged or cut short. Make it again.")

    def _content(self, name: str) -> Any:
        if name not in self._checked:
            if name not in self._contents and name in self.files and (self.path / name).is_file():
                self._contents[name] = self._bytes(
                    name
                )  # This raises the OSError that `_open` hid.
            if name not in self._contents or self.files[name] != _checksum(self._contents[name]):
                raise self.damaged(name)
            self._checked.add(name)
        return self._contents[name]

    def file(self, name: str) -> Path:
        """The path of a verified file, for libraries that cannot read from memory."""
        self._content(name)
        if self._is_replaced():
            raise UserError(f"Another run has just replaced {self.path}. Try again.")
        return self.path / name

    def array(self, name: str, dtype: Any) -> Any:
        name = f"{name}.{np.dtype(dtype).name}"
        if len(content := self._content(name)) % np.dtype(dtype).itemsize:
            raise self.damaged(name)
        return content.view(dtype)

    def json(self, name: str) -> Any:
        return json.loads(self._content(f"{name}.json").tobytes())

    def quick_check(self) -> int:
        """Verify small files by checksum and large ones by length. Returns their total bytes."""
        for name in self.files:
            size = len(self._contents.get(name, b""))
            if size < _QUICK_CHECK_BYTES or size != self._sizes.get(name, size):
                self._content(name)
        return sum(map(len, self._contents.values()))


class Draft:
    """An output that is being written. Arrays are bare little-endian numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.meta: dict[str, Any] = {}

    def append(self, name: str, values: Any, dtype: Any) -> None:
        with (self.path / f"{name}.{np.dtype(dtype).name}").open("ab") as file:
            file.write(np.ascontiguousarray(values, dtype).reshape(-1).data)

    def array(self, name: str, dtype: Any) -> Any:
        return mapped(self.path / f"{name}.{np.dtype(dtype).name}", dtype)

    def json(self, name: str, value: Any) -> None:
        (self.path / f"{name}.json").write_text(json.dumps(value, separators=(",", ":")))


def is_fresh(path: Path, key: str) -> bool:
    """Whether `path` holds the whole, undamaged output for `key`."""
    try:
        if not exists(path) or (folder := Folder(path)).key != key:
            return False
        return all(run_all(folder.file, folder.files))
    except DamagedError:
        return False


def _foreign(path: Path) -> UserError:
    return UserError(f"{path} was not made by es-features. Move it, or choose another --out.")


def users_files(path: Path, kind: str) -> list[Path]:
    """The files in an output folder that es-features did not write."""
    if not path.exists():
        return []
    if not exists(path):
        if path.is_dir() and {file.name for file in path.iterdir()} <= {LOCK}:
            return []
        raise _foreign(path)
    try:
        ours = {MANIFEST, LOCK, *Folder(path, kind).files}
    except DamagedError as error:
        raise UserError(
            f"{path / MANIFEST} is damaged, so its files cannot be told from yours. "
            f"Delete or move {path}, and run again."
        ) from error
    return [file for file in path.iterdir() if file.name not in ours]


@contextmanager
def writing(
    path: Path, kind: str, key: str, before_swap: Callable[[Path], None] | None = None
) -> Iterator[Draft]:
    """Build an output beside `path`, and swap it in only when it is whole.

    `before_swap` is given the finished output's folder, while the old one is still at `path`.
    """
    path = path.resolve()
    new = sibling(path, "new")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path):
        recover(path)
        users_files(path, kind)  # If someone else's folder is in the way, refuse before the work.
        # Modes that the user set stay, unless the input has become more private since.
        withheld = modes.withheld() & ~(Folder(path).withheld if exists(path) else 0)
        new.mkdir()
        try:
            modes.keep(path, new, withheld)
            yield (draft := Draft(new))
            _seal(draft, kind, key)
            for file in new.iterdir():
                modes.keep(path / file.name, file, withheld)
            _carry_users_files(path, new, kind)
            if before_swap:
                before_swap(new)
            swap(new, path)
        finally:
            shutil.rmtree(new, ignore_errors=True)


def copy(source: Folder, path: Path, kind: str) -> None:
    """Put a copy of an output, with its modes and times, in place of the one at `path`."""
    path = path.resolve()
    with replacing(path):
        recover(path)
        (new := sibling(path, "new")).mkdir()
        try:
            modes.keep(source.path, new, 0)
            for name in (*source.files, MANIFEST):
                shutil.copy2(source.path / name, new)
                modes.keep(source.path / name, new / name, 0)
            _carry_users_files(path, new, kind)
            swap(new, path)
        finally:
            shutil.rmtree(new, ignore_errors=True)


def _carry_users_files(path: Path, new: Path, kind: str) -> None:
    for file in users_files(path, kind):
        if (new / file.name).exists():
            raise _foreign(file)
        if file.is_dir() and not file.is_symlink():
            shutil.copytree(file, new / file.name, symlinks=True)
        else:
            shutil.copy2(file, new, follow_symlinks=False)


def _seal(draft: Draft, kind: str, key: str) -> None:
    written = sorted(draft.path.iterdir())
    manifest: dict[str, Any] = {"format": FORMAT, "kind": kind, "key": key, "meta": draft.meta}
    manifest["files"] = dict(
        zip((f.name for f in written), run_all(checksum, written), strict=True)
    )
    manifest["sizes"] = {file.name: file.stat().st_size for file in written}
    if kind == "model":  # Other outputs stay the same, byte for byte, when they are made again.
        manifest["created"] = int(time.time())
    manifest["withheld"] = modes.withheld()
    manifest["checksum"] = digest(manifest)
    (draft.path / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def require_ours(path: Path, mark: str) -> None:
    """Refuse to replace a file unless it contains `mark`, which shows that we wrote it."""
    if path.exists() and mark.encode() not in path.read_bytes():
        raise _foreign(path)


@contextmanager
def writing_file(path: Path) -> Iterator[IO[bytes]]:
    """Write a single file beside `path`, and swap it in only when it is whole."""
    path = path.resolve()
    new = sibling(path, "new")
    with replacing(path):
        try:
            new.unlink(missing_ok=True)
            with new.open("xb") as file:
                modes.keep(path, new, modes.withheld())
                yield file
            new.replace(path)
        finally:
            new.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete our files from an output folder, and the folder if nothing else is left."""
    folder = Folder(path)
    for file in folder.path.iterdir():
        if file.name in folder.files:
            file.unlink()
    (folder.path / MANIFEST).unlink()
    if not any(folder.path.iterdir()):
        folder.path.rmdir()
