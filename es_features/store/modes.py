"""Outputs are no more readable than their input, and keep the modes that the user set."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO
_withheld = 0


def withheld() -> int:
    """The permission bits that `as_private_as` is currently removing from new files."""
    return _withheld


@contextmanager
def as_private_as(inputs: Iterable[Path], output: Path) -> Iterator[None]:
    """Make new files unreadable to anyone who cannot read all of the `inputs`.

    It sets the umask of the process, and so covers journals and the files of libraries too.
    """
    global _withheld
    before, umask = _withheld, os.umask(0o077)
    try:
        for path in filter(os.path.exists, inputs):
            _withheld |= _unable_to_read(path.resolve(), output.resolve())
        os.umask(umask | _withheld)
        yield
    finally:
        os.umask(umask)
        _withheld = before


def keep(old: Path, new: Path, without: int) -> None:
    """Give `new` the group and mode of `old`, apart from the bits in `without`."""
    if not old.exists():
        return
    before = old.stat()
    mode = stat.S_IMODE(before.st_mode) & ~without
    if before.st_gid != new.stat().st_gid:
        try:
            os.chown(new, -1, before.st_gid)
        except OSError:
            mode &= ~_GROUP
    with suppress(OSError):  # some file systems have no modes
        new.chmod(mode | stat.S_IRWXU if new.is_dir() else mode)


def stats(path: Path) -> dict[str, os.stat_result]:
    """The `stat` of a path and of everything under it. `pathlib` would be several times slower."""
    found = {str(path): path.stat()}
    for folder, folders, files in os.walk(path):
        for name in folders + files:
            with suppress(OSError):  # a broken link
                found[f"{folder}/{name}"] = os.stat(f"{folder}/{name}")  # noqa: PTH116
    return found


def _unable_to_read(path: Path, output: Path) -> int:
    """The permission bits to withhold from `output`: those of the users who cannot read `path`."""
    if not (path.is_file() or path.is_dir()):
        return 0
    # A folder that holds both the input and the output protects both alike, so it does not count.
    above = [folder for folder in path.parents if not output.is_relative_to(folder)]
    needs = [(folder.stat(), stat.S_IXOTH) for folder in above]
    needs += [(found, stat.S_IROTH) for found in stats(path).values()]
    bits, group = 0, _new_group(output)
    for found, permission in needs:
        if not found.st_mode & permission:
            is_shared = found.st_gid == group and found.st_mode & permission << 3
            bits |= _OTHERS if is_shared else _OTHERS | _GROUP
    return bits


def _new_group(output: Path) -> int:
    """The group that new files in `output` get."""
    folder = next(filter(Path.is_dir, [output, *output.parents])).stat()
    inherits = folder.st_mode & stat.S_ISGID or not hasattr(os, "getegid")
    return folder.st_gid if inherits else os.getegid()
