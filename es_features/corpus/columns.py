"""Which column holds the text, the label, the rating, the id and the group."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

# For each role, tiers of names. An earlier tier wins; two columns in one tier are ambiguous.
USUAL_NAMES = {
    "text": (
        "text review reviewtext reviewbody reviewcontent",
        "body content comment commenttext sentence phrase tweet message document feedback "
        "reviews texts comments",
    ),
    "label": ("label labels", "sentiment polarity class target"),
    "rating": ("rating stars starrating overall reviewscore reviewrating ratings", "score"),
    "id": ("id", "reviewid docid documentid phraseid"),
}


@dataclass(frozen=True)
class Columns:
    """The columns in use, spelt as in the file."""

    text: tuple[str, ...]
    id: str | None = None
    label: str | None = None
    rating: str | None = None
    group: str | None = None
    weight: str | None = None

    def __str__(self) -> str:
        roles = {**vars(self), "text": " + ".join(self.text)}
        return ", ".join(f"{role} from '{name}'" for role, name in roles.items() if name)


def choose(names: Sequence[str], settings: DataSettings, split: str) -> Columns:
    """Pick columns for a split. Only `train` must have the label and group that were set."""
    text = [_find(names, "text", name) for name in _text_names(settings)]
    text = text or [_find(names, "text", None)]
    if None in text:
        raise UserError(
            f"no text column among {_listed(names)}; set data.text to the one that holds it, "
            "or add a header if these are not column names"
        )
    required = split == "train"
    label = rating = group = None
    if split != "unlabeled":
        if settings.label or not settings.rating:
            label = _find(names, "label", settings.label, required)
        if not label:
            rating = _find(names, "rating", settings.rating, required)
    if settings.group:
        group = _find(names, "group", settings.group, required)
    weight = _find(names, "weight", settings.weight) if settings.weight and required else None
    id_ = _find(names, "id", settings.id)
    return Columns(tuple(filter(None, text)), id_, label, rating, group, weight)


def count_known(cells: Iterable[str], settings: DataSettings) -> int:
    """How many cells are column names that we know: the evidence that a row is the header."""
    given = [*_text_names(settings), settings.label, settings.rating, settings.id, settings.group]
    known = {name for tiers in USUAL_NAMES.values() for tier in tiers for name in tier.split()}
    known.update(_plain(name) for name in given if name)
    return len(known & {_plain(cell) for cell in cells if 0 < len(cell) < 200})


def _find(names: Sequence[str], role: str, given: str | None, required: bool = True) -> str | None:
    if given in names:
        return given
    for tier in [_plain(given)] if given else USUAL_NAMES[role]:
        found = [name for name in names if _plain(name) in tier.split()]
        if len(found) > 1:
            raise UserError(f"the {role} could be any of {_listed(found)}; set data.{role}")
        if found:
            return found[0]
    if given and required:
        raise UserError(f"data.{role} is '{given}', but the columns are {_listed(names)}")
    return None


def _text_names(settings: DataSettings) -> list[str]:
    return [settings.text] if isinstance(settings.text, str) else settings.text or []


def _plain(name: str) -> str:
    """`Review Text`, `review_text` and `review/text` are one name."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def _listed(names: Sequence[str]) -> str:
    shown = [repr(name[:40]) for name in names[:30]]
    return ", ".join(shown + ["..."] * (len(names) > len(shown))) or "(none)"
