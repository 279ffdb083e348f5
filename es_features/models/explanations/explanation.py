"""Why a model decided as it did."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.tokens import Numbering, Tokens
from es_features.kernels.arrays import Floats, Ints
from es_features.models.blocks.block import Block, Terms
from es_features.models.explanations import display
from es_features.models.explanations.passages import Highlight, TokenPlaces, TokenShares
from es_features.models.records import Documents, Records
from es_features.models.tasks.task import Contrast, Task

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

    So do `intercept`, the `keywords` and the `highlights`. The `passages` and `rest` add up to
    the `highlights`.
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
    keywords: list[Contribution]  # those of the contributions that lie outside the text
    remarks: list[str]
    others: list["Explanation"]  # one for each further tag that applies

    def pieces(self) -> Iterator[tuple[str, float]]:
        """The whole text in order, each passage with a strength from -1 to 1."""
        strongest = max((abs(part.value) for part in self.passages), default=1.0)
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
    task: Task,
    analyzer: Analyzer,
    blocks: list[Block],
    intercept: Floats,
    record: Records,
    truth: Any,
    limit: int | None,
) -> Explanation:
    """Why a model of these parts decides as it does on a single record."""
    spans = analyzer.spans(text := record.texts[0])
    tokens, places = Tokens.from_lists([[s.lemma for s in spans]]), TokenPlaces.of(text, spans)
    document = Documents(tokens, record.keywords, record.texts)
    decisions = intercept + np.sum([block.decide(document) for block in blocks], axis=0)
    explainers = [block.explainer(document, spans) for block in blocks]
    (label,), (probability,) = task.verdicts(decisions)
    runners_up = []
    if probability is not None:
        given = label if isinstance(label, list) else [label]
        (labels,), (chances,) = task.top(decisions, len(given) + _RUNNERS_UP, None)
        runners_up = [pair for pair in zip(labels, chances, strict=True) if pair[0] not in given]
    names, name_ids = Numbering(), list[Ints]()
    contrasts, most, remarks = task.contrasts(decisions[0], truth), None, []
    if limit is not None:
        count = min(len(contrasts), _MOST_TAGS, max(1, limit // _FEWEST_LISTED))
        if count < len(contrasts):
            remarks.append(f"Only the {count} likeliest of {len(contrasts):,} tags are explained.")
        contrasts, most = contrasts[:count], limit // count

    def about(contrast: Contrast) -> Explanation:
        terms = [explainer(contrast.direction) for explainer in explainers]
        # Terms of one name, such as a word's skip-gram and its spelling, become one contribution.
        name_ids[:] = name_ids or [names.ids(block.names) for block in terms]
        values = np.concatenate([block.values for block in terms])
        totals = np.bincount(np.concatenate(name_ids), values).astype(float)
        by_token = np.sum([block.tokens for block in terms if block.tokens is not None], axis=0)
        links = np.zeros(len(spans) + 1)
        for block in terms:
            links += block.links
        spread = TokenShares(by_token, links)
        passages = places.passages(spread)
        outside = [_contributions(list(b.names), b.values, most) for b in terms if b.tokens is None]
        return Explanation(
            text=text,
            label=label,
            probability=probability,
            scale=task.scale,
            runners_up=runners_up[:_RUNNERS_UP],
            towards=contrast.towards,
            against=contrast.against,
            decision=float(decisions[0] @ contrast.direction),
            intercept=float(intercept @ contrast.direction),
            contributions=_contributions(names.lemmas, totals, most),
            highlights=places.highlights(spread.tokens, most),
            passages=passages,
            rest=round(float(spread.tokens.sum()) - sum(p.value for p in passages), 9) + 0.0,
            keywords=[term for block in outside for term in block],
            remarks=[*filter(None, [contrast.remark]), *_unknown(text, tokens, places, terms)],
            others=[],
        )

    first, *others = map(about, contrasts)
    return replace(first, remarks=first.remarks + remarks, others=others)


def _contributions(names: list[str], totals: Floats, most: int | None) -> list[Contribution]:
    """Those beyond the `most` strongest become one, so that all still add up."""
    order = np.argsort(-np.abs(totals), kind="stable")[: np.count_nonzero(totals)]
    listed = [Contribution(names[i], float(totals[i])) for i in order[:most].tolist()]
    if len(weakest := totals[order[len(listed) :]]):
        listed.append(Contribution(f"({len(weakest):,} more terms)", float(weakest.sum())))
    return listed


def _unknown(text: str, tokens: Tokens, places: TokenPlaces, terms: list[Terms]) -> Iterator[str]:
    """Remarks on the words that the model lacks."""
    ids, lemmas = tokens.ids, tokens.lemmas
    known, guessed = np.zeros(len(lemmas), bool), np.zeros(len(lemmas))
    for block in terms:
        if block.known is not None:
            known[ids[block.known]] = True
        elif block.tokens is not None:
            guessed += np.bincount(ids, block.tokens, len(lemmas))
    if not any(display.is_word(lemmas[i]) for i in np.flatnonzero(known)):
        rests = any(block.tokens is None and block.values.any() for block in terms)
        answer = "rests on the keywords" if rests else "is only a guess"
        yield f"The model knows no word of this text, so the answer {answer}."
    spelled = np.flatnonzero(~known & (guessed != 0))
    if len(spelled):
        strongest = spelled[np.argsort(-np.abs(guessed[spelled]))[:_SPELLED]]
        firsts = [int((ids == lemma).argmax()) for lemma in strongest]
        words = [display.quote(text, places.starts[i], places.ends[i]) for i in firsts]
        more = f" and {len(spelled) - _SPELLED:,} more" if len(spelled) > _SPELLED else ""
        yield f"New to the model, and judged by spelling: {', '.join(words)}{more}."
