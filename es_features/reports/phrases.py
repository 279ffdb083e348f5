"""The phrases that a skip-gram matches (Li et al., Table 5)."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from es_features.analysis.tokens import Tokens
from es_features.skipgrams.places import find


@dataclass(frozen=True)
class Phrases:
    """For each phrase, commonest first, its matches in each class."""

    counts: dict[str, Counter[str]]

    def lines(self, top: int) -> list[str]:
        if not self.counts:
            return ["No matches."]
        total = sum(self.counts.values(), Counter())
        shown = [(f"(all {len(self.counts):,} phrases)", total), *list(self.counts.items())[:top]]
        width = max(len(phrase) for phrase, _ in shown)
        return [
            f"{classes.total():8,}  {phrase:{width}}  {_balance(classes)}"
            for phrase, classes in shown
        ]


def _balance(classes: Counter[str]) -> str:
    shares = sorted(classes.most_common(4))
    return ", ".join(f"{label} {count / classes.total():.0%}" for label, count in shares)


def count_phrases(
    batches: Iterable[tuple[Tokens, list[str | None]]], lemmas: list[str], slop: int
) -> Phrases:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for tokens, labels in batches:
        rows, places = find(tokens, lemmas, slop)
        for row, (first, last) in zip(rows.tolist(), places[:, [0, -1]].tolist(), strict=True):
            phrase = " ".join(tokens.lemmas[i] for i in tokens.ids[first : last + 1].tolist())
            counts[phrase][labels[row] or "unlabeled"] += 1
    return Phrases(dict(sorted(counts.items(), key=lambda item: (-item[1].total(), item[0]))))
