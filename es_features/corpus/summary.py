"""The summary that tells the user what became of every record that was read."""

from dataclasses import dataclass, field

import polars as pl

from es_features.corpus.labels import members


@dataclass
class InputSummary:
    """The row counts of one input. `used` includes the `unlabeled` and the `empty` rows."""

    name: str
    notes: list[str] = field(default_factory=list)
    read: int = 0
    used: int = 0
    unlabeled: int = 0
    empty: int = 0

    def count(self, used: pl.DataFrame) -> None:
        self.used, self.unlabeled = used.height, used["label"].null_count()
        self.empty = int(used["empty"].sum())

    def lines(self) -> list[str]:
        return [
            f"{self.name}: {', '.join(self.notes)}",
            f"  {self.read:,} rows read, {self.read - self.used:,} neutral dropped, "
            f"{self.used:,} used ({self.unlabeled:,} unlabeled, {self.empty:,} empty)",
        ]


def describe_labels(rows: pl.DataFrame, task: str) -> str:
    """One line about the labels. It lists the ten rarest, since a misspelt label is a rare one."""
    if task == "regression" and rows["label"].count():
        values = rows["label"].drop_nulls().cast(pl.Float64).to_numpy()
        return f"Numbers: from {values.min():g} to {values.max():g}, mean {values.mean():g}"
    names = rows.select(name=members(task).explode().drop_nulls())["name"]
    counts = names.value_counts().sort("count", "name").rows()
    shown = [f"{name[:40]} ({count:,})" for name, count in sorted(counts[:10])]
    more = f" and {len(counts) - len(shown):,} more" if len(counts) > len(shown) else ""
    return f"{'Tags' if task == 'multilabel' else 'Labels'}: {', '.join(shown) or 'none'}{more}"
