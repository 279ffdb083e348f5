"""How much memory and disk a job may use."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from es_features.errors import UserError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # psutil sees the host's memory
_reserved: list[float] = []
_released = threading.Condition()


def memory_budget() -> int:
    """Half of the memory, in bytes: the page cache and other programs need the rest."""
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = int(psutil.virtual_memory().total)
    return (total if limit == "max" else min(total, int(limit))) // 2


def require_memory(needed: float, work: str, remedy: str) -> None:
    _require(needed, memory_budget(), "memory", work, remedy)


@contextmanager
def reserved_memory(needed: float, work: str, remedy: str) -> Iterator[None]:
    """Wait until other threads leave this much of the budget. So more cores cause no refusal."""
    _require(needed, budget := memory_budget(), "memory", work, remedy)
    with _released:
        _released.wait_for(lambda: sum(_reserved) + needed <= budget)
        _reserved.append(needed)
    try:
        yield
    finally:
        with _released:
            _reserved.remove(needed)
            _released.notify_all()


def require_disk(needed: float, folder: Path, work: str, remedy: str) -> None:
    _require(needed, shutil.disk_usage(folder).free, f"disk in {folder}", work, remedy)


def _require(needed: float, available: int, resource: str, work: str, remedy: str) -> None:
    if needed > available:
        raise UserError(
            f"{work} needs about {needed / 1e9:.3g} GB of {resource}, "
            f"and {available / 1e9:.3g} GB can be used. {remedy}"
        )
