"""Gather the tokens' shares of a decision into a few passages of the text."""

from typing import NamedTuple, Self

import numpy as np

from es_features.analysis.tokens import Span
from es_features.kernels.arrays import Flags, Floats, Ints

PASSAGES = 10
# Chosen on held-out training reviews, with benchmarks/explanations.py.
LONGEST = 12  # tokens
TOKEN_COST = 0.2  # what a token must add to join a passage, in units of the mean absolute share
CUT_COST = 1.0  # what an end of a passage costs, in units of the matches that it cuts through
_LEAST = 0.02  # A passage below this share of the strongest is not worth a line.


class Highlight(NamedTuple):
    """`text[start:end]`, and its share of the decision."""

    start: int
    end: int
    value: float


class TokenShares(NamedTuple):
    """A decision's terms, laid along the text."""

    tokens: Floats
    links: Floats  # before each token and after the last: the sum of the matches that span there


class TokenPlaces(NamedTuple):
    """Where a text's tokens lie, and where it may be cut."""

    starts: Ints
    ends: Ints
    joined: Flags  # before each token and after the last: whether this is inside a written word
    sentences: Ints  # a number for each token
    closers: Flags  # the tokens that end a clause, and so open no passage

    @classmethod
    def of(cls, text: str, spans: list[Span]) -> Self:
        starts, ends = (np.array([span[i] for span in spans], np.int64) for i in (1, 2))
        characters = np.frombuffer(text.encode("utf-32-le", "replace"), "<U1")
        first, last = characters[starts], characters[ends - 1]
        joined = np.zeros(len(spans) + 1, bool)
        # Several tokens come of one sign, such as ½, or of an English contraction.
        cased = np.strings.islower(last) | np.strings.isupper(last)
        goes_on = np.strings.islower(first) | np.strings.isupper(first) | np.isin(first, [*"'’"])
        touches = starts[1:] == ends[:-1]
        joined[1:-1] = (starts[1:] < ends[:-1]) | (touches & cased[:-1] & goes_on[1:])
        stop = np.isin(last, [*".!?。！？؟।"])
        decimal = touches & np.strings.isdigit(first[1:])
        opens = stop[:-1] & ~stop[1:] & ~decimal & ~joined[1:-1]
        # A new line or field opens a sentence too, unless it only continues wrapped text.
        lines = np.searchsorted(np.flatnonzero(characters == "\n"), starts)
        opens |= (np.diff(lines) > 0) & ~np.strings.islower(first[1:])
        sentences = np.append(0, opens).cumsum()[: len(spans)]
        return cls(starts, ends, joined, sentences, np.isin(first, [*",;:)，、；：）،"]))

    def highlights(self, shares: Floats, most: int | None) -> list[Highlight]:
        """Each written word that has a share, or the `most` strongest, in the text's order."""
        cuts = np.flatnonzero(~self.joined)
        values = np.add.reduceat(shares, cuts[:-1])
        kept = np.flatnonzero(values)
        kept = np.sort(kept[np.argsort(-np.abs(values[kept]), kind="stable")[:most]])
        parts = self.starts[cuts[kept]], self.ends[cuts[kept + 1] - 1], values[kept]
        return list(map(Highlight, *(part.tolist() for part in parts)))

    def passages(self, shares: TokenShares) -> list[Highlight]:
        """Take the run of tokens whose share most exceeds its costs, and then the next best."""
        size = len(shares.tokens)
        if not shares.tokens.any():
            return []
        totals = np.append(0, shares.tokens.cumsum())
        cut_costs = np.where(self.joined, np.inf, CUT_COST * np.abs(shares.links))
        token_cost = TOKEN_COST * np.abs(shares.tokens).mean()
        gains = np.full((size, LONGEST), -np.inf, np.float32)  # by first token and length - 1
        for n in range(1, min(size, LONGEST) + 1):
            values = np.abs(totals[n:] - totals[:-n])
            fits = (self.sentences[n - 1 :] == self.sentences[: size - n + 1]) & (values > 1e-9)
            gain = values - n * token_cost - cut_costs[n:] - cut_costs[:-n]
            gains[: size - n + 1, n - 1] = np.where(fits, gain, -np.inf)
        gains[self.closers, 1:] = -np.inf
        found: list[Highlight] = []
        while len(found) < PASSAGES and gains.flat[best := int(gains.argmax())] > -np.inf:
            first, more = divmod(best, LONGEST)
            value = float(totals[first + more + 1] - totals[first])
            found.append(Highlight(int(self.starts[first]), int(self.ends[first + more]), value))
            for start in range(max(0, first - LONGEST + 1), first + more + 1):
                gains[start, max(0, first - start) :] = -np.inf
        found.sort(key=lambda passage: -abs(passage.value))
        return [p for p in found if abs(p.value) >= _LEAST * abs(found[0].value)]
