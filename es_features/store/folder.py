"""A stage's output: plain files, and a manifest that names, versions and checksums them."""

import json
import mmap
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash

from es_features.arrays import mapped
from es_features.errors import UserError
from es_features.threads import run_all

FORMAT = 1
MANIFEST = "es-features.json"
_LOCK = ".es-features.lock"


class DamagedError(UserError):
    """Our own output is no longer what we wrote. Making it again loses nothing."""


def digest(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        if not path.stat().st_size:
            return ""
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return xxhash.xxh3_128_hexdigest(memoryview(data))


def _sibling(path: Path, state: str) -> Path:
    return path.with_name(f".{path.name}.es-features-{state}")


def _current(path: Path) -> Path:
    """A run that is killed between its two renames leaves the previous output beside `path`."""
    return path if path.exists() or not _sibling(path, "old").exists() else _sibling(path, "old")


def _recover(path: Path) -> None:
    """Undo or finish the swap of a run that was killed."""
    if _current(path) != path:
        _current(path).rename(path)
    for state in ("new", "old"):
        shutil.rmtree(_sibling(path, state), ignore_errors=True)


def exists(path: Path) -> bool:
    return (_current(path) / MANIFEST).exists()


class Folder:
    """Reads an output of one `kind`, refusing by name whatever is damaged or too new."""

    def __init__(self, path: Path, kind: str | None = None) -> None:
        self.path = _current(path)
        if not exists(path):
            raise UserError(f"There is no {kind or 'output'} in {path}: {MANIFEST} is missing.")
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
        self.key: str = manifest["key"]
        self.meta: dict[str, Any] = manifest["meta"]
        self.files: dict[str, str] = manifest["files"]
        self._checked: set[str] = set()

    def damaged(self, name: str) -> DamagedError:
        return DamagedError(f"{self.path / name} is damaged or cut short. Make it again.")

    def file(self, name: str) -> Path:
        path = self.path / name
        if name not in self._checked:
            if not path.is_file() or self.files.get(name) != checksum(path):
                raise self.damaged(name)
            self._checked.add(name)
        return path

    def array(self, name: str, dtype: Any) -> Any:
        path = self.file(f"{name}.{np.dtype(dtype).name}")
        if path.stat().st_size % np.dtype(dtype).itemsize:
            raise self.damaged(path.name)
        return mapped(path, dtype)

    def json(self, name: str) -> Any:
        return json.loads(self.file(f"{name}.json").read_bytes())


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


def _users_files(path: Path, kind: str) -> list[Path]:
    """What lies in an output folder without being ours."""
    if not path.exists():
        return []
    if not exists(path):
        if path.is_dir() and {file.name for file in path.iterdir()} <= {_LOCK}:
            return []
        raise _foreign(path)
    try:
        ours = {MANIFEST, _LOCK, *Folder(path, kind).files}
    except DamagedError as error:
        raise UserError(
            f"{path / MANIFEST} is damaged, so its files cannot be told from yours. "
            f"Delete or move {path}, and run again."
        ) from error
    return [file for file in path.iterdir() if file.name not in ours]


@contextmanager
def writing(path: Path, kind: str, key: str) -> Iterator[Draft]:
    """Build an output beside `path`, and swap it in only when it is whole."""
    path = path.resolve()
    new, old = _sibling(path, "new"), _sibling(path, "old")
    _recover(path)
    _users_files(path, kind)  # refuse before the work, not after it
    new.mkdir(parents=True)
    try:
        yield (draft := Draft(new))
        written = sorted(new.iterdir())
        files = dict(zip((f.name for f in written), run_all(checksum, written), strict=True))
        manifest = {"format": FORMAT, "kind": kind, "key": key, "meta": draft.meta, "files": files}
        manifest["checksum"] = digest(manifest)
        (new / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        for file in _users_files(path, kind):
            if file.name in files:
                raise _foreign(file)
            if file.is_dir() and not file.is_symlink():
                shutil.copytree(file, new / file.name, symlinks=True)
            else:
                shutil.copy2(file, new, follow_symlinks=False)
        if path.exists():
            path.rename(old)
        new.rename(path)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def require_ours(path: Path, mark: str) -> None:
    """Refuse to replace a single file that lacks our `mark`."""
    if path.exists() and mark.encode() not in path.read_bytes():
        raise _foreign(path)


@contextmanager
def writing_file(path: Path) -> Iterator[IO[bytes]]:
    """Write a single file beside `path`, and swap it in only when it is whole."""
    new = _sibling(path, "new")
    try:
        with new.open("wb") as file:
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


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """One writer at a time. The system frees the lock however its process ends."""
    from filelock import FileLock, Timeout

    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(
            f"Another run is writing to {out}. Wait, or choose another --out."
        ) from None
    try:
        for leftover in [*out.glob(".*.es-features-old"), *out.glob(".*.es-features-new")]:
            _recover(out / leftover.stem[1:])
        yield
    finally:
        lock.release()
