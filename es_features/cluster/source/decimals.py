"""The numbers that a partial update would change.

The server reads a document's decimals as doubles and writes them out as Java prints those. So
`3.10` becomes `3.1`, which is the same `float` but another `keyword`, and `1716462600.37034`
becomes `1.71646260037034E9`, which is no longer a date (elastic/elasticsearch#71311).
"""

import json
from decimal import Decimal
from typing import Any

from es_features.cluster.client.failures import parse_leniently
from es_features.cluster.source.mapping import Mapped

_FLOATS = {"double", "float", "half_float", "scaled_float"}
# These hold at most a float's precision, and have far too many numbers to look at each.
_VECTORS = {"dense_vector", "knn_vector", "rank_features", "rank_vectors", "sparse_vector"}
# Outside this range, versions of Java print some doubles with different digits.
_SMALLEST, _LARGEST = 1e-300, 1e15


class Spelled(str):
    """A JSON number, exactly as it was written."""

    __slots__ = ()


def spelled_sources(reply: bytes) -> list[Any] | None:
    """Each hit's `_source` with its decimals `Spelled`, or None if an update changes none."""
    numbers: list[Spelled] = []

    def keep(number: str) -> Spelled:
        numbers.append(Spelled(number))
        return numbers[-1]

    parsed = parse_leniently(
        reply, parse_float=keep, parse_int=lambda text: keep(text) if text == "-0" else int(text)
    )
    if all(map(_keeps_spelling, numbers)):
        return None
    return [hit["_source"] for hit in parsed["hits"]["hits"]]


def changed_by_update(node: Any, mapped: Mapped, name: str = "") -> str | None:
    """The name of a field whose value or matches a partial update would change, if there is one."""
    definition = mapped.get(name, {})
    if isinstance(node, Spelled):
        is_float = definition.get("type") in _FLOATS and not {"fields", "copy_to"} & {*definition}
        return None if (_keeps_value if is_float else _keeps_spelling)(node) else name
    if isinstance(node, dict):
        children = [(f"{name}.{key}" if name else key, child) for key, child in node.items()]
    elif isinstance(node, list):
        children = [(name, child) for child in node]
    else:
        return None
    changed = (
        changed_by_update(child, mapped, path)
        for path, child in children
        if mapped.get(path, {}).get("type") not in _VECTORS
    )
    return next((path for path in changed if path is not None), None)


def dumps(node: Any) -> str:
    """JSON on one line, with every `Spelled` number as it was."""
    if isinstance(node, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{dumps(v)}" for k, v in node.items()) + "}"
    if isinstance(node, list):
        return "[" + ",".join(map(dumps, node)) + "]"
    return node if isinstance(node, Spelled) else json.dumps(node)


def _keeps_value(number: str) -> bool:
    value = float(number)
    if not value:  # `-0` loses its sign, and `1e-400` becomes zero.
        return number != "-0" and not number.lower().partition("e")[0].strip("-0.")
    return _SMALLEST < abs(value) < _LARGEST and Decimal(number) == Decimal(repr(value))


def _keeps_spelling(number: str) -> bool:
    """Java prints the same digits as Python, but with an exponent below 0.001 and from 10^7 on."""
    value = float(number)
    if not value or 1e-3 <= abs(value) < 1e7:
        return number == repr(value)
    mantissa, _, exponent = f"{Decimal(repr(value)).normalize():E}".partition("E")
    java = f"{mantissa if '.' in mantissa else f'{mantissa}.0'}E{exponent.lstrip('+')}"
    return number == java and _keeps_value(number)
