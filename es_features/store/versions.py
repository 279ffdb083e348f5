"""A saved model's version and date, and the model that a training replaces."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from es_features.store import folder
from es_features.store.folder import Folder

PREVIOUS = "previous"
# These keys of a manifest's meta describe a model. Any other key may change its answers.
_DESCRIPTIVE = {
    "id",
    "index",
    "labels",
    "named",
    "reading",
    "scores",
    "settings",
    "trained",
    "usual",
}
_DECISIVE_BEFORE_0_3 = ("task", "classes", "link", "analysis", "weighting")


class Stamp(NamedTuple):
    version: str
    date: str  # when the model was saved, in UTC


def stamp(
    saved: Folder, text: list[str] | None = None, min_probability: float | None = None
) -> Stamp:
    """The version is a digest that changes whenever the model's answers could change.

    Applying a model to other `text` fields than its own, or with a `min_probability`, changes its
    answers too, so these give the version a suffix.
    """
    meta = saved.meta
    own = (meta.get("reading") or meta).get("text") or ["text"]
    own = [own] if isinstance(own, str) else own
    options = text or own, min_probability
    if saved.created is None:
        # This is what `label` of 0.2.0 wrote, so the documents that it labelled are not redone.
        facts = [meta.get(key) for key in _DECISIVE_BEFORE_0_3]
        version = folder.digest(saved.files, facts, *options)[:16]
    else:
        decisive = {key: meta[key] for key in meta.keys() - _DESCRIPTIVE}
        version = folder.digest(saved.files, decisive)[:16]
        if options != (own, None):
            version += f"-{folder.digest(options)[:8]}"
    date = datetime.fromtimestamp(saved.created or saved.modified, UTC)
    return Stamp(version, f"{date:%Y-%m-%dT%H:%M:%SZ}")


def keeping_previous(out: Path) -> Callable[[Path], None]:
    """A `before_swap` hook that copies the model in `out` to `out/previous`."""
    folder.users_files(out / PREVIOUS, "model")  # A folder in the way is refused before training.

    def keep(new: Path) -> None:
        if folder.exists(out / "model"):
            old = Folder(out / "model")
            # If the old model is damaged or equals the new one, `previous` is the better backup.
            differs = stamp(old).version != stamp(Folder(new)).version
            if differs and folder.is_fresh(old.path, old.key):
                folder.copy(old, out / PREVIOUS, "model")

    return keep
