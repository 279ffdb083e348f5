"""Why a model decided as it did: as numbers, as terminal text and as HTML."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from es_features.analysis.tokens import Span, Tokens
from es_features.errors import printable
from es_features.models.explanations.terms import Shares, Terms
from es_features.skipgrams.places import find
from es_features.skipgrams.vocabulary import Vocabulary, escape

if TYPE_CHECKING:
    from es_features.models.model import SkipGramModel

_HIGHLIGHTED = 60  # columns: beyond these, nearly every word is in some match
_LISTED = 10


class Contribution(NamedTuple):
    name: str
    value: float


class Highlight(NamedTuple):
    """`text[start:end]`, and its share of the strongest contributions."""

    start: int
    end: int
    value: float


@dataclass(frozen=True, repr=False)
class Explanation:
    """`intercept` and the `contributions` add up to `decision`. Positive means `towards`."""

    text: str
    label: Any
    probability: Any
    towards: Any
    against: Any
    decision: float
    intercept: float
    contributions: list[Contribution]  # strongest first
    highlights: list[Highlight]

    def pieces(self) -> Iterator[tuple[str, float]]:
        """The whole text in order, each piece with a strength from -1 to 1."""
        strongest = max((abs(value) for _, _, value in self.highlights), default=1.0)
        done = 0
        for start, end, value in self.highlights:
            yield self.text[done:start], 0.0
            yield self.text[start:end], value / strongest
            done = end
        yield self.text[done:], 0.0

    def render(self, color: bool = False) -> str:
        """For a terminal. Without color, words are marked as [+for] and [-against]."""
        marks = ("\x1b[44;97m{}\x1b[0m", "\x1b[41;97m{}\x1b[0m") if color else ("[+{}]", "[-{}]")
        text = "".join(
            (marks[strength < 0] if abs(strength) > 0.15 else "{}").format(printable(piece))
            for piece, strength in self.pieces()
        )
        table = [f"{value:+8.3f}  {printable(name)}" for name, value in self._summary()]
        return "\n".join([printable(self._headline()), "", text, "", *table])

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        text = "".join(_mark(html.escape(piece), strength) for piece, strength in self.pieces())
        rows = "".join(
            f'<tr><td style="text-align:right">{value:+.3f}</td>'
            f'<td style="text-align:left">{html.escape(name)}</td></tr>'
            for name, value in self._summary()
        )
        return (
            f'<div class="explanation"><p><b>{html.escape(self._headline())}</b></p>'
            f'<p class="text" style="white-space:pre-wrap">{text}</p><table>{rows}</table></div>'
        )

    def _headline(self) -> str:
        sure = (
            f", probability {self.probability:.3f}" if isinstance(self.probability, float) else ""
        )
        return f"{self.label}{sure}"

    def _summary(self) -> list[tuple[str, float]]:
        rest = self.contributions[_LISTED:]
        others = [(f"({len(rest):,} more skip-grams)", sum(value for _, value in rest))]
        return [
            *self.contributions[:_LISTED],
            *(others if rest else []),
            ("(intercept)", self.intercept),
            (f"= decision value (positive means {self.towards})", self.decision),
        ]


def _mark(escaped: str, strength: float) -> str:
    if not strength:
        return escaped
    # Blue and orange stay apart for color-blind readers.
    shade = f"{'37,130,235' if strength > 0 else '240,110,20'},{0.65 * abs(strength) ** 0.6:.2f}"
    return f'<mark style="background:rgba({shade});color:inherit">{escaped}</mark>'


def explain(model: "SkipGramModel", text: str) -> Explanation:
    terms = Terms.of(model, text)
    (label,), (probability,) = model.task.verdicts(terms.decisions)
    towards, against, direction = model.task.contrast(terms.decisions[0])
    shares = terms.towards(direction)
    names = {model.vocabulary.name(column): share for column, share in shares.columns.items()}
    for lemma, share in shares.lemmas.items():
        names[escape(lemma)] = names.get(escape(lemma), 0) + share
    ranked = sorted(names.items(), key=lambda item: -abs(item[1]))
    return Explanation(
        text,
        label,
        probability,
        towards,
        against,
        float(terms.decisions[0] @ direction),
        float(model.intercept @ direction),
        [Contribution(*item) for item in ranked],
        _highlights(model.vocabulary, shares, model.analyzer.spans(text)),
    )


def _highlights(vocabulary: Vocabulary, shares: Shares, spans: list[Span]) -> list[Highlight]:
    """Spread the largest shares over the matched words."""
    ranked = sorted(shares.columns.items(), key=lambda item: -abs(item[1]))
    tokens = Tokens.from_lists([[span.lemma for span in spans]])
    spelling = np.array([shares.lemmas.get(lemma, 0.0) for lemma in tokens.lemmas])
    heat = (spelling / np.bincount(tokens.ids))[tokens.ids]
    for column, share in ranked[:_HIGHLIGHTED]:
        _, places = find(tokens, vocabulary.words(column), int(vocabulary.slop[column]))
        np.add.at(heat, places.ravel(), share / max(places.size, 1))
    highlights: list[Highlight] = []
    for (_, start, end), value in zip(spans, heat.tolist(), strict=True):
        if value and highlights and start < highlights[-1].end:  # one sign, several tokens
            start, _, before = highlights.pop()
            value += before
        if value:
            highlights.append(Highlight(start, end, value))
    return highlights
