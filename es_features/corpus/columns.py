"""Which columns hold the text, the keywords, the label or rating, and the other roles."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from es_features.corpus.settings import DataSettings, as_list
from es_features.errors import UserError

# Tiers of usual names. An earlier tier wins; two columns in one tier are ambiguous.
_TEXT = (
    "text review reviewtext reviewbody reviewcontent",
    "body content comment commenttext sentence phrase tweet message document feedback "
    "reviews texts comments",
)
_ID = "id", "reviewid docid documentid phraseid"
_LABEL = "label labels", "sentiment polarity class target"
_RATING = "rating stars starrating overall reviewscore reviewrating ratings", "score"
_TOPIC = "category intent topic", "tags categories intents topics"
# Beside a rating, a category is usually the product's.
_TARGETS = {
    "regression": (_RATING[0], *_LABEL, _RATING[1], *_TOPIC),
    "multilabel": (_LABEL[0], _TOPIC[1], _LABEL[1], _TOPIC[0]),
}
_CLASSES = *_LABEL, *_RATING, *_TOPIC
_USUAL = set(" ".join([*_TEXT, *_ID, *_CLASSES]).split())


class NoTextColumn(UserError):
    """The file lacks a column that was named as the text."""


class Columns(NamedTuple):
    """The names of the columns that fill each role, spelt as in the file."""

    text: Sequence[str] = ()
    id: Sequence[str] = ()
    label: Sequence[str] = ()
    rating: Sequence[str] = ()
    group: Sequence[str] = ()
    weight: Sequence[str] = ()
    keywords: Sequence[str] = ()

    def __str__(self) -> str:
        roles = self._asdict().items()
        return ", ".join(f"{role} from '{' + '.join(names)}'" for role, names in roles if names)


def choose(names: Sequence[str], settings: DataSettings, split: str, like: Columns) -> Columns:
    """Choose each role's column: the one in `settings`, or in `like`, or one with a usual name.

    `like` holds the columns that training used. Every split must have the text, id and keyword
    columns that the settings name. Only `train` must have the others too.
    """

    def find(role: str, required: bool = split == "train") -> list[str]:
        given = as_list(getattr(settings, role))
        found = [_match(names, role, [plain(name)], name) for name in given or getattr(like, role)]
        if given and [] in found and (required or any(found)):
            absent = given[found.index([])]
            raise (NoTextColumn if role == "text" else UserError)(
                f"data.{role} is '{absent}', but the columns are {listed(names)}"
            )
        return [name for [name] in found] if all(found) else []

    text = find("text", True) or _match(names, "text", _TEXT)
    if not text:
        raise UserError(
            f"there is no text column among {listed(names)}; set data.text to the one that holds "
            "the text. If the file has no header, set data.columns or data.format=lines"
        )
    id_, keywords = find("id", True) or _match(names, "id", _ID), find("keywords", True)
    columns = Columns(text, id_, group=find("group"), keywords=keywords)
    if split == "unlabeled":
        return columns
    label = find("label") if settings.label or not settings.rating else []
    rating = [] if label else find("rating")
    if not (label or rating or settings.label or settings.rating):
        # A keyword column such as `category` or `stars` is never guessed to be the label. One named
        # `label` still is, and so gets refused below.
        taken = [*text, *(name for name in keywords if plain(name) not in _LABEL[0].split())]
        others = [name for name in names if name not in taken]
        found = _match(others, "label", _TARGETS.get(settings.task, _CLASSES))
        is_rating = found and plain(found[0]) in " ".join(_RATING).split()
        label, rating = ([], found) if is_rating else (found, [])
    if leaked := [name for name in keywords if name in label + rating]:
        raise UserError(
            f"{leaked[0]!r} is the label, so the model may not read it; "
            "take it out of data.keywords, or set data.label to another column"
        )
    weight = find("weight") if split == "train" else []
    return columns._replace(label=label, rating=rating, weight=weight)


def count_known(cells: Iterable[str], settings: DataSettings) -> int:
    """How many cells are known column names. The more, the likelier the row is the header."""
    given = {plain(name) for role in Columns._fields for name in as_list(getattr(settings, role))}
    return len((_USUAL | given) & {plain(cell) for cell in cells if cell.strip()})


def text_names(settings: DataSettings) -> set[str]:
    """The names that the text column may have, as `plain` spells them."""
    return set(map(plain, as_list(settings.text))) or set(" ".join(_TEXT).split())


def _match(names: Sequence[str], role: str, tiers: Iterable[str], exact: str = "") -> list[str]:
    if exact and exact in names:
        return [exact]
    for tier in tiers:
        found = [name for name in names if plain(name) in tier.split()]
        if len(found) > 1:
            role = "rating" if tier in _RATING and not exact else role
            raise UserError(f"the {role} could be any of {listed(found)}; set data.{role}")
        if found:
            return found
    return []


def plain(name: str) -> str:
    """A name without case, spaces or punctuation, so that `Review Text` equals `review_text`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name[:500]).casefold()))


def listed(names: Sequence[str]) -> str:
    shown = [repr(name[:40]) for name in names[:30]]
    return ", ".join(shown + ["..."] * (len(names) > len(shown))) or "(none)"
