"""What every reader yields."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

BATCH_ROWS = 10_000

# Column name -> values, as a sequence or an Arrow array. Only chosen columns get converted.
Batch = Mapping[str, Any]

# The one column of a format that has no column names of its own.
BARE_TEXT = "(whole text)"

T = TypeVar("T")


def batched(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_ROWS)):
        yield batch


def from_records(records: Iterable[dict[str, Any]]) -> Iterator[Batch]:
    """Records may each lack some fields. A batch has every field that was seen so far."""
    names: dict[str, None] = {}
    for batch in batched(records):
        names |= dict.fromkeys(name for record in batch for name in record)
        yield {name: _Field(batch, name) for name in names}


class _Field:
    """One field of many records, gathered only if it is used."""

    def __init__(self, records: list[dict[str, Any]], name: str) -> None:
        self.records, self.name = records, name

    def __iter__(self) -> Iterator[Any]:
        return (record.get(self.name) for record in self.records)
