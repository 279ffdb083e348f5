"""Where compiled code and unpacked dictionaries are kept."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir


def cache_folder() -> Path | None:
    """Our folder in the user's cache, or `spare_cache()` if that folder cannot be written."""
    from platformdirs import user_cache_path

    with suppress(OSError):
        if os.access(folder := user_cache_path("es-features", ensure_exists=True), os.W_OK):
            return folder
    return spare_cache()


def spare_cache() -> Path | None:
    """A temporary folder. Its files are run as code, so only this user may write to it."""
    try:
        folder = Path(gettempdir(), f"es-features-cache-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
    except (OSError, AttributeError):
        return None
    is_ours = found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700
    return folder if is_ours else None
