"""Decision values, whose memory grows with the rows however many outputs there are.

Decisions are a NumPy array with an entry for each row, so they can be indexed and concatenated.
With few outputs, an entry is a value for each of them. With many, it is a record: the highest
values, their outputs, and one value that stands for all the others. `Listed.of` reads both forms.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from es_features.kernels.arrays import Floats, Ints

Decisions = NDArray[Any]

SHORTLIST = 100  # outputs
_LEAST_SAVING = 10  # a shortlist is made only if it is this many times shorter
MOST_DENSE = _LEAST_SAVING * SHORTLIST
_BATCH_VALUES = 2**21


class Listed(NamedTuple):
    values: Floats  # (rows, listed)
    outputs: Ints  # the same shape, and ascending in each row
    rest: Floats | None  # for each row: the value that stands for each output that is not listed

    @classmethod
    def of(cls, decisions: Decisions) -> Self:
        if is_dense(decisions):
            outputs = np.broadcast_to(np.arange(decisions.shape[1]), decisions.shape)
            return cls(decisions, outputs, None)
        return cls(decisions["values"], decisions["outputs"], decisions["rest"])

    def packed(self) -> Decisions:
        if self.rest is None:
            return self.values
        records = np.empty(len(self.rest), _record(self.values.shape[1], self.values.dtype))
        records["values"], records["outputs"], records["rest"] = self
        return records

    def outputs_at(self, places: Ints) -> Ints:
        """For each row, the output at one place of its list."""
        return self.outputs[np.arange(len(places)), places]


def is_dense(decisions: Decisions) -> bool:
    return decisions.dtype.names is None


def shortened(values: Floats, count: int = SHORTLIST, slope: float = 1.0) -> Decisions:
    """Keep each row's `count` highest `values`, if there are many more. It may overwrite them.

    The value of the rest leaves the softmax of `slope * values` as it was.
    """
    if (n_outputs := values.shape[1]) <= _LEAST_SAVING * count:
        return values
    outputs = np.sort(np.argpartition(values, -count, axis=1)[:, -count:], axis=1)
    highest = np.take_along_axis(values, outputs, axis=1)
    np.put_along_axis(values, outputs, -np.inf, axis=1)
    values -= (peak := values.max(axis=1, keepdims=True))
    mean = np.exp(np.multiply(values, slope, dtype=np.float32)).sum(axis=1) / (n_outputs - count)
    return Listed(highest, outputs, peak[:, 0] + np.log(mean) / slope).packed()


def batches(n_rows: int, n_outputs: int) -> list[slice]:
    """Runs of rows whose values for all outputs take little memory. There is at least one."""
    size = max(1, _BATCH_VALUES // n_outputs)
    return [slice(start, min(start + size, n_rows)) for start in range(0, max(1, n_rows), size)]


def as_numbers(decisions: Decisions) -> Floats:
    """The bytes of a model's decisions as float64, for a file."""
    kind = float if is_dense(decisions) else _record(SHORTLIST, np.float64)
    numbers: Floats = np.ascontiguousarray(decisions, kind).view(np.float64)
    return numbers


def from_numbers(numbers: Floats, n_outputs: int) -> Decisions:
    if n_outputs <= MOST_DENSE:
        return numbers.reshape(-1, n_outputs)
    return np.frombuffer(np.ascontiguousarray(numbers), _record(SHORTLIST, np.float64))


def _record(count: int, kind: Any) -> Any:
    return np.dtype([("values", kind, count), ("outputs", np.int32, count), ("rest", kind)])
