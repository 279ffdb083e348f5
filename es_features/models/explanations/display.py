"""An explanation as terminal text, and as HTML that needs no style sheet."""

import html
import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from es_features.errors import printable

if TYPE_CHECKING:
    from es_features.models.explanations.explanation import Explanation

Pieces = Iterator[tuple[str, float]]

_LONGEST_QUOTE = 120  # characters
_EXCERPT = 60  # characters that an excerpt keeps at each end of a long stretch of text
_SKIPGRAMS = _KEYWORDS = 10  # lines
_FAINT = 0.15  # A terminal has no shades, so it marks no passage below this share of the strongest.
_QUIET = 'style="opacity:.75;font-size:.9em"'
# With "plaintext", each line takes its direction from its own first letter.
_TEXT = 'class="text" dir="auto" style="white-space:pre-wrap;unicode-bidi:plaintext"'


def is_word(lemma: str) -> bool:
    """Letters, digits or an emoji, as opposed to punctuation."""
    return lemma[0].isalnum() or unicodedata.category(lemma[0]) == "So"


def quote(text: str, start: int, end: int) -> str:
    """`text[start:end]` on one line, cut short if it is long."""
    cut = min(end, start + _LONGEST_QUOTE)
    return " ".join(text[start:cut].split()) + "…" * int(cut < end)


def on_scale(value: float, scale: Sequence[float]) -> str:
    """A number with as many decimals as its scale deserves: one for stars, and none for prices."""
    decimals = max(0, math.ceil(-math.log10((scale[1] - scale[0]) / 30)))
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def as_text(why: "Explanation", color: bool) -> str:
    marks = ("\x1b[44;97m{}\x1b[0m", "\x1b[41;97m{}\x1b[0m") if color else ("[+{}]", "[-{}]")
    lines = [printable(line) for line in _answer(why, str) if line]
    for part, pieces, remarks in _parts(why):
        text = "".join(
            (marks[strength < 0] if abs(strength) > _FAINT else "{}").format(printable(piece))
            for piece, strength in pieces
        )
        table = ["+ {}, - {}".format(*_meanings(part, str))]
        table += [f"{value:+8.3f}  {name}" for name, value in _lines(part)]
        if grams := [f"{name} {value:+.3f}" for name, value in _skipgrams(part)[:5]]:
            table.append(f"Strongest skip-grams: {' | '.join(grams)}")
        lines += ["", *map(printable, remarks), *[""] * bool(remarks), text, ""]
        lines += map(printable, table)
    return "\n".join(lines)


def as_html(why: "Explanation") -> str:
    answer, runners_up = _answer(why, _isolated)
    return "".join(
        [
            '<div class="explanation" style="overflow-wrap:anywhere">',
            f'<p><b class="verdict">{answer}</b>',
            f'<br><span class="runners-up" {_QUIET}>{runners_up}</span>' if runners_up else "",
            "</p>",
            *(_section(*part) for part in _parts(why)),
            "</div>",
        ]
    )


def _section(why: "Explanation", pieces: Pieces, remarks: list[str]) -> str:
    text = "".join(_mark(html.escape(piece), strength) for piece, strength in pieces)
    up, down = _meanings(why, _isolated)
    parts = [f'<p class="remark"><em>{html.escape(remark)}</em></p>' for remark in remarks]
    parts.append(f"<p {_TEXT}>{text}</p>")
    parts.append(f'<p class="key">{_mark(f"+ {up}", 0.6)} {_mark(f"− {down}", -0.6)}</p>')
    parts.append(_rows("passages", _lines(why)))
    if skipgrams := _skipgrams(why):
        parts.append(
            f"<details><summary {_QUIET}>The strongest skip-grams</summary>"
            f"{_rows('skipgrams', skipgrams)}</details>"
        )
    return f'<div class="reasons">{"".join(parts)}</div>'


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


def _parts(why: "Explanation") -> Iterator[tuple["Explanation", Pieces, list[str]]]:
    """Each tag's explanation, text and remarks. Further tags repeat only excerpts of the text."""
    yield why, why.pieces(), why.remarks
    for part in why.others:
        excerpts = ((_excerpt(piece), strength) for piece, strength in part.pieces())
        yield part, excerpts, [remark for remark in part.remarks if remark not in why.remarks]


def _excerpt(text: str) -> str:
    return text if len(text) < 3 * _EXCERPT else f"{text[:_EXCERPT]} … {text[-_EXCERPT:]}"


def _answer(why: "Explanation", named: Callable[[object], str]) -> tuple[str, str]:
    """A line for the answer, and one for the runners-up. `named` writes a class's name."""
    if why.scale:
        low, high = (f"{end:,.10g}" for end in why.scale)
        return f"{on_scale(why.label, why.scale)}, on a scale of {low} to {high}", ""
    if why.probability is None:
        return named(why.label), ""
    given = [(why.label, why.probability)]
    if isinstance(why.label, list):
        given = sorted(zip(why.label, why.probability, strict=True), key=lambda tag: -tag[1])
    answer = "; ".join(f"{named(name)}, probability {p:.3f}" for name, p in given)
    others = ", ".join(f"{named(name)} {p:.3f}" for name, p in why.runners_up)
    return answer or "No tag", others and f"{'Next likeliest' if given else 'Likeliest'}: {others}"


def _meanings(why: "Explanation", named: Callable[[object], str]) -> tuple[str, str]:
    """What positive and negative values do."""
    if why.scale:
        return "raises the number", "lowers it"
    towards = named(why.towards)
    against = f"against {towards}" if why.against is None else f"for {named(why.against)}"
    return f"speaks for {towards}", against


def _skipgrams(why: "Explanation") -> Sequence[tuple[str, float]]:
    """The strongest contributions, but for the keywords, which have lines of their own."""
    keywords = {name for name, _ in why.keywords}
    return [*islice((term for term in why.contributions if term.name not in keywords), _SKIPGRAMS)]


def _lines(why: "Explanation") -> list[tuple[str, float]]:
    passages = [(quote(why.text, start, end), value) for start, end, value in why.passages]
    weakest = [value for _, value in why.keywords[_KEYWORDS:]]
    rest = [("(the rest of the text)", why.rest)] if why.rest else []
    return [
        *passages,
        *rest,
        *why.keywords[:_KEYWORDS],
        *([("(the other keywords)", sum(weakest))] if weakest else []),
        ("(where every text starts)", why.intercept),
        ("= total", why.decision),
    ]
