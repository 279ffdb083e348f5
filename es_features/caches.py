"""Where compiled code and unpacked dictionaries go when their usual place cannot be written."""

import os
import stat
from pathlib import Path
from tempfile import gettempdir


def spare_cache() -> Path | None:
    """A folder that only this user can write to, since what it holds is run as code."""
    try:
        folder = Path(gettempdir(), f"es-features-cache-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
    except (OSError, AttributeError):
        return None
    is_ours = found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700
    return folder if is_ours else None
