"""Why a model decided as it did."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from es_features.analysis.tokens import Numbering, Tokens
from es_features.kernels.arrays import Floats
from es_features.models.explanations import display
from es_features.models.explanations.passages import Highlight, TokenPlaces
from es_features.models.explanations.terms import Shares, Terms
from es_features.models.tasks.task import Contrast
from es_features.skipgrams.vocabulary import escape

if TYPE_CHECKING:
    from es_features.models.model import SkipGramModel

_RUNNERS_UP = 3
_SPELLED = 5  # new words that a remark names
# Under a limit, at most this many tags are explained, and each lists at least this many terms.
_MOST_TAGS, _FEWEST_LISTED = 100, 10


class Contribution(NamedTuple):
    name: str
    value: float


@dataclass(frozen=True, repr=False)
class Explanation:
    """`intercept` and the `contributions` add up to `decision`. Positive means `towards`.

    So do `intercept` and the `highlights`, or `intercept`, the `passages` and `rest`.
    """

    text: str
    label: Any
    probability: Any
    scale: tuple[float, float] | None  # of a number: the lowest and highest in training
    runners_up: list[tuple[Any, float]]  # the likeliest classes or tags that were not given
    towards: Any
    against: Any
    decision: float
    intercept: float
    contributions: list[Contribution]  # strongest first
    highlights: list[Highlight]  # words, in the text's order
    passages: list[Highlight]  # strongest first
    rest: float  # the value of the words in no passage
    remarks: list[str]
    others: list["Explanation"]  # one for each further tag that applies

    def pieces(self) -> Iterator[tuple[str, float]]:
        """The whole text in order, each passage with a strength from -1 to 1."""
        strongest = max((abs(value) for _, _, value in self.passages), default=1.0)
        done = 0
        for start, end, value in sorted(self.passages):
            yield self.text[done:start], 0.0
            yield self.text[start:end], value / strongest
            done = end
        yield self.text[done:], 0.0

    def render(self, color: bool = False) -> str:
        """For a terminal. Without color, passages are marked as [+for] and [-against]."""
        return display.as_text(self, color)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return display.as_html(self)


def explain(
    model: "SkipGramModel", text: str, *, truth: Any = None, limit: int | None = None
) -> Explanation:
    """Given the text's true label as `truth`, this explains why the model missed that.

    `limit` bounds the contributions and the highlights of all tags together, and so the memory.
    """
    spans = model.analyzer.spans(text)
    terms = Terms.of(model, Tokens.from_lists([[span.lemma for span in spans]]))
    places, task = TokenPlaces.of(text, spans), model.task
    (label,), (probability,) = task.verdicts(terms.decisions)
    runners_up = []
    if probability is not None:
        given = label if isinstance(label, list) else [label]
        (labels,), (chances,) = task.top(terms.decisions, len(given) + _RUNNERS_UP, None)
        runners_up = [pair for pair in zip(labels, chances, strict=True) if pair[0] not in given]
    # A word's skip-gram and its spelling have one name, and so become one contribution.
    names = Numbering()
    name_ids = names.ids(
        [*map(model.vocabulary.name, terms.scores.indices), *map(escape, terms.tokens.lemmas)]
    )
    contrasts, most, remarks = task.contrasts(terms.decisions[0], truth), None, []
    if limit is not None:
        count = min(len(contrasts), _MOST_TAGS, max(1, limit // _FEWEST_LISTED))
        if count < len(contrasts):
            remarks.append(f"Only the {count} likeliest of {len(contrasts):,} tags are explained.")
        contrasts, most = contrasts[:count], limit // count

    def about(contrast: Contrast) -> Explanation:
        shares = terms.towards(contrast.direction)
        spread = terms.spread(shares)
        passages = places.passages(spread)
        totals = np.bincount(name_ids, np.concatenate(shares)).astype(float)
        return Explanation(
            text=text,
            label=label,
            probability=probability,
            scale=task.scale,
            runners_up=runners_up[:_RUNNERS_UP],
            towards=contrast.towards,
            against=contrast.against,
            decision=float(terms.decisions[0] @ contrast.direction),
            intercept=float(model.intercept @ contrast.direction),
            contributions=_contributions(names.lemmas, totals, most),
            highlights=places.highlights(spread.tokens, most),
            passages=passages,
            rest=round(float(spread.tokens.sum()) - sum(p.value for p in passages), 9) + 0.0,
            remarks=[*filter(None, [contrast.remark]), *_unknown(text, terms, places, shares)],
            others=[],
        )

    first, *others = map(about, contrasts)
    return replace(first, remarks=first.remarks + remarks, others=others)


def _contributions(names: list[str], totals: Floats, most: int | None) -> list[Contribution]:
    """Those beyond the `most` strongest become one, so that all still add up."""
    order = np.argsort(-np.abs(totals), kind="stable")[: np.count_nonzero(totals)]
    listed = [Contribution(names[i], float(totals[i])) for i in order[:most].tolist()]
    if len(weakest := totals[order[len(listed) :]]):
        listed.append(Contribution(f"({len(weakest):,} more skip-grams)", float(weakest.sum())))
    return listed


def _unknown(text: str, terms: Terms, places: TokenPlaces, shares: Shares) -> Iterator[str]:
    """Remarks on the words that the model lacks."""
    ids, lemmas = terms.tokens.ids, terms.tokens.lemmas
    known = np.zeros(len(lemmas), bool)
    for _, positions in terms.matches:
        known[ids[positions]] = True
    if not any(display.is_word(lemmas[i]) for i in np.flatnonzero(known)):
        yield "The model knows no word of this text, so the answer is only a guess."
    spelled = np.flatnonzero(~known & (shares.lemmas != 0))
    if len(spelled):
        strongest = spelled[np.argsort(-np.abs(shares.lemmas[spelled]))[:_SPELLED]]
        firsts = [int((ids == lemma).argmax()) for lemma in strongest]
        words = [display.quote(text, places.starts[i], places.ends[i]) for i in firsts]
        more = f" and {len(spelled) - _SPELLED:,} more" if len(spelled) > _SPELLED else ""
        yield f"New to the model, and judged by spelling: {', '.join(words)}{more}."
