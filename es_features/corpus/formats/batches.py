"""The batches of raw columns that the reader of every format yields."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

BATCH_ROWS = 10_000

# The values of each column: an iterable, a Series, or `Repeated`. Only chosen ones get converted.
Batch = Mapping[str, Any]

# The text column of a format that has no column names of its own.
BARE_TEXT = "(whole text)"

T = TypeVar("T")


class Repeated(list[Any]):
    """The columns that share one name."""


def batched(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_ROWS)):
        yield batch
