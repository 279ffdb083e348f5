"""The account of every record that was read."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class SourceSummary:
    """One input. `unlabeled` and `empty` rows are among those used; `neutral` ones are not."""

    name: str
    notes: list[str] = field(default_factory=list)
    read: int = 0
    neutral: int = 0
    unlabeled: int = 0
    empty: int = 0
    id: str | None = None
    text: list[str] | None = None

    @property
    def used(self) -> int:
        return self.read - self.neutral


@dataclass
class Summary:
    sources: list[SourceSummary]
    splits: dict[str, int]
    notes: list[str]
    meta: dict[str, Any]

    def lines(self) -> list[str]:
        lines = []
        for s in self.sources:
            lines += [
                f"{s.name}: {', '.join(s.notes)}",
                f"  {s.read:,} rows read, {s.neutral:,} neutral dropped, {s.used:,} used "
                f"({s.unlabeled:,} unlabeled, {s.empty:,} empty)",
            ]
        sizes = ", ".join(f"{rows:,} {split}" for split, rows in self.splits.items())
        return [*lines, f"Documents: {sizes}", *self.notes]
