"""Swap a new output in for an old one, so that a killed run or a second writer loses nothing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from es_features.errors import UserError

LOCK = ".es-features.lock"


class _BusyError(UserError):
    pass


def sibling(path: Path, state: str) -> Path:
    return path.with_name(f".{path.name}.es-features-{state}")


def current(path: Path) -> Path:
    """Where the output of `path` is now.

    A swap renames the old folder aside, and then the new one to `path`. Between the two steps, or
    after a run was killed between them, the output is the folder that was renamed aside.
    """
    old = sibling(path.resolve(), "old") if not path.exists() else path
    return old if old.exists() else path


def recover(path: Path) -> None:
    """Undo or finish the swap of a run that was killed."""
    if current(path) != path:
        current(path).rename(path)
    for state in ("new", "old"):
        shutil.rmtree(sibling(path, state), ignore_errors=True)


def swap(new: Path, path: Path) -> None:
    old = sibling(path, "old")
    if path.exists():
        path.rename(old)
    new.rename(path)
    shutil.rmtree(old, ignore_errors=True)


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Lock `out` against other writers, and clear up what killed runs left there."""
    out.mkdir(parents=True, exist_ok=True)
    with _holding(out / LOCK, out):
        for state in ("old", "new", "lock"):
            for leftover in list(out.glob(f".*.es-features-{state}")):
                path = out / leftover.stem[1:]
                with suppress(_BusyError), replacing(path):
                    recover(path)
        yield


@contextmanager
def replacing(path: Path) -> Iterator[None]:
    """Lock `path` while it is replaced, so that no other run takes the draft for a leftover."""
    lock = sibling(path, "lock")
    with _holding(lock, path):
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


@contextmanager
def _holding(file: Path, what: Path) -> Iterator[None]:
    """Hold the lock `file`. The operating system releases it even if the process is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise _BusyError(
            f"Another run is writing to {what}. Wait, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()
