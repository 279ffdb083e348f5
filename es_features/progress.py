"""Progress bars on stderr."""

from typing import NoReturn

from tqdm import tqdm


def progress(task: str, total: int | None, unit: str = "docs") -> "tqdm[NoReturn]":
    """A bar that shows on a terminal only, and only once the work has taken a second."""
    return tqdm(
        desc=task, total=total, unit=f" {unit}", unit_scale=True, delay=1, leave=False, disable=None
    )
