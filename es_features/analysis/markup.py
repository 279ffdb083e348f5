"""Tell real HTML from text in angle brackets, such as `<TimeoutError>` or `a<b and c>d`."""

import re

_ELEMENTS = """br p a b i u s q em div span li ul ol td tr th strong img font h1 h2 h3 h4 h5 h6 hr
abbr address area article aside audio base bdi bdo big blockquote body button canvas caption center
cite code col colgroup dd del details dfn dl dt embed fieldset figcaption figure footer form head
header html iframe input ins kbd label legend link main mark meta nav nobr noscript object optgroup
option param picture pre samp script section select small source strike style sub summary sup svg
table tbody textarea tfoot thead time title tt var video wbr"""
_FLAGS = """allowfullscreen alt async autofocus autoplay checked compact controls crossorigin defer
disabled download hidden itemscope loop multiple muted noshade novalidate nowrap open readonly
required reversed selected"""


def _any_of(names: str) -> str:
    """A pattern for the names in lower or upper case. Mixed case is code, as in `List<Object>`."""
    return "|".join(f"{names} {names.upper()}".split())


# No scan passes the next place where the same scan could start, which keeps time linear.
_VALUE = r"""(?:\\?"[^"<]*+"++|'[^'<]*+'|[^\s<>]++)"""
_ATTRIBUTES = rf"(?:\s*+(?:[\w:-]++\s*+=\s*+{_VALUE}|(?:{_any_of(_FLAGS)}|data-[\w-]++)\b))*+"
_MARKUP = re.compile(
    rf"""<(?:
        br\ />                                       # the commonest by far, so it is tried first
      | (style|script|STYLE|SCRIPT)\b{_ATTRIBUTES}\s*+>(?:(?!<\1).)*?</\1>  # with its content
      | /?(?:{_any_of(_ELEMENTS)}|[ovw]:\w++)\b{_ATTRIBUTES}\s*+/?>         # o:p is Word's
      | !--(?:(?!<!--).)*?-->
      | (?i:!doctype\s|!\[(?:end)?if|\?xml)[^<>]*+>
    )""",
    re.VERBOSE | re.DOTALL,
)


def strip(text: str) -> str:
    """The text with a space in place of each tag."""
    return _MARKUP.sub(" ", text) if "<" in text else text


def blank(text: str) -> str:
    """The text with each tag overwritten by spaces, so that the rest keeps its positions."""
    return _MARKUP.sub(lambda tag: " " * len(tag[0]), text)
