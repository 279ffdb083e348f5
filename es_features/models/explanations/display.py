"""An explanation as terminal text, and as HTML that needs no style sheet."""

import html
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from es_features.errors import printable

if TYPE_CHECKING:
    from es_features.models.explanations.explanation import Explanation

_LONGEST_QUOTE = 120
_SKIPGRAMS = 10
_FAINT = 0.15  # of the strongest passage: a terminal has no shades, and marks none below this
_QUIET = 'style="opacity:.75;font-size:.9em"'


def is_word(lemma: str) -> bool:
    """Letters, digits or an emoji, as opposed to punctuation."""
    return lemma[0].isalnum() or unicodedata.category(lemma[0]) == "So"


def quote(text: str, start: int, end: int) -> str:
    """On one line."""
    cut = min(end, start + _LONGEST_QUOTE)
    return " ".join(text[start:cut].split()) + "…" * int(cut < end)


def as_text(why: "Explanation", color: bool) -> str:
    marks = ("\x1b[44;97m{}\x1b[0m", "\x1b[41;97m{}\x1b[0m") if color else ("[+{}]", "[-{}]")
    text = "".join(
        (marks[strength < 0] if abs(strength) > _FAINT else "{}").format(printable(piece))
        for piece, strength in why.pieces()
    )
    head = [", ".join(f"{name}{sure}" for name, sure in _given(why))]
    if why.runners_up:
        head.append(f"Then {', '.join(f'{name} {p:.3f}' for name, p in why.runners_up)}")
    tables = []
    for part, remarks in _parts(why):
        against = "against" if part.against is None else f"for {part.against}"
        tables += ["", f"+ speaks for {part.towards}, - {against}"]
        tables += [f"{value:+8.3f}  {name}" for name, value in _lines(part)]
        if grams := [f"{name} {value:+.3f}" for name, value in part.contributions[:5]]:
            tables.append(f"Strongest skip-grams: {' | '.join(grams)}")
        tables += remarks
    return "\n".join([*map(printable, head), "", text, *map(printable, tables)])


def as_html(why: "Explanation") -> str:
    text = "".join(_mark(html.escape(piece), strength) for piece, strength in why.pieces())
    then = ", ".join(f"{_isolated(name)}&nbsp;{p:.3f}" for name, p in why.runners_up)
    given = ", ".join(f"{_isolated(name)}{sure}" for name, sure in _given(why))
    return "".join(
        [
            '<div class="explanation" style="overflow-wrap:anywhere">',
            f'<p><b class="verdict">{given}</b>',
            f'<br><span class="runners-up" {_QUIET}>Then {then}</span>' if then else "",
            f'</p><p class="text" dir="auto" style="white-space:pre-wrap">{text}</p>',
            *(_table(part, remarks) for part, remarks in _parts(why)),
            "</div>",
        ]
    )


def _table(why: "Explanation", remarks: list[str]) -> str:
    against = "against" if why.against is None else f"for {_isolated(why.against)}"
    key = f"{_mark(f'+ for {_isolated(why.towards)}', 0.6)} {_mark(f'− {against}', -0.6)}"
    parts = [f'<p class="remark"><em>{html.escape(remark)}</em></p>' for remark in remarks]
    parts.append(f'<p class="key">{key}</p>{_rows("passages", _lines(why))}')
    if why.contributions:
        parts.append(
            f"<details><summary {_QUIET}>The strongest of {len(why.contributions):,} skip-grams"
            f"</summary>{_rows('skipgrams', why.contributions[:_SKIPGRAMS])}</details>"
        )
    return "".join(parts)


def _rows(kind: str, lines: Sequence[tuple[str, float]]) -> str:
    rows = "".join(
        f'<tr><td style="text-align:right;vertical-align:top;white-space:nowrap">{value:+.3f}</td>'
        f'<td style="text-align:left">{_isolated(name)}</td></tr>'
        for name, value in lines
    )
    return f'<table class="{kind}">{rows}</table>'


def _isolated(name: object) -> str:
    """A right-to-left name must not reorder what stands beside it."""
    return f"<bdi>{html.escape(str(name))}</bdi>"


def _mark(escaped: str, strength: float) -> str:
    if not strength:
        return escaped
    # Blue and orange stay apart for color-blind readers.
    shade = f"{'37,130,235' if strength > 0 else '240,110,20'},{0.6 * abs(strength) ** 0.6:.2f}"
    return f'<mark style="background:rgba({shade});color:inherit">{escaped}</mark>'


def _parts(why: "Explanation") -> list[tuple["Explanation", list[str]]]:
    """The explanation of each tag, with the remarks that the first has not made."""
    others = [(part, [r for r in part.remarks if r not in why.remarks]) for part in why.others]
    return [(why, why.remarks), *others]


def _given(why: "Explanation") -> list[tuple[object, str]]:
    """Each label, and the words that say how sure it is."""
    if isinstance(why.label, list):
        tags = sorted(zip(why.label, why.probability, strict=True), key=lambda tag: -tag[1])
        return [(tag, f" {p:.3f}") for tag, p in tags] or [("No tag", "")]
    if why.probability is not None:
        return [(why.label, f", probability {why.probability:.3f}")]
    return [(f"{why.label:,.3f}" if isinstance(why.label, float) else why.label, "")]


def _lines(why: "Explanation") -> list[tuple[str, float]]:
    passages = [(quote(why.text, start, end), value) for start, end, value in why.passages]
    rest = [("(the rest of the text)", why.rest)] if why.rest else []
    return [*passages, *rest, ("(intercept)", why.intercept), ("= decision value", why.decision)]
