"""How much memory and disk a job may use."""

import shutil
from pathlib import Path

import psutil

from es_features.errors import UserError


def memory_budget() -> int:
    """Half of the machine's memory, in bytes: the page cache and other programs need the rest."""
    return int(psutil.virtual_memory().total) // 2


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
