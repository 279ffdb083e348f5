"""How much memory and disk a job may use."""

import shutil
from pathlib import Path

import psutil

from es_features.errors import UserError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # psutil sees the host's memory


def memory_budget() -> int:
    """Half of the memory, in bytes: the page cache and other programs need the rest."""
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = int(psutil.virtual_memory().total)
    return (total if limit == "max" else min(total, int(limit))) // 2


def require_memory(needed: float, work: str, remedy: str) -> None:
    _require(needed, memory_budget(), "memory", work, remedy)


def require_disk(needed: float, folder: Path, work: str, remedy: str) -> None:
    _require(needed, shutil.disk_usage(folder).free, f"disk in {folder}", work, remedy)


def _require(needed: float, available: int, resource: str, work: str, remedy: str) -> None:
    if needed > available:
        raise UserError(
            f"{work} needs about {needed / 1e9:.3g} GB of {resource}, "
            f"and {available / 1e9:.3g} GB can be used. {remedy}"
        )
