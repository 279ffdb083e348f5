"""An index's mapping, by the dotted names that queries use."""

from typing import Any

#: The definition of each field and object. Multi-fields stay inside their parent's definition.
Mapped = dict[str, dict[str, Any]]


def mapped_fields(mapping: dict[str, Any], prefix: str = "") -> Mapped:
    """With `subobjects: false` a name has dots of its own, which this form treats like nesting."""
    found: Mapped = {}
    for key, definition in mapping.get("properties", {}).items():
        found[prefix + key] = definition
        found |= mapped_fields(definition, f"{prefix}{key}.")
    return found


def prefixes(name: str) -> list[str]:
    """For `a.b.c`, these are `a`, `a.b` and `a.b.c`."""
    keys = name.split(".")
    return [".".join(keys[:count]) for count in range(1, len(keys) + 1)]


def is_object(definition: dict[str, Any]) -> bool:
    return bool(definition.get("type", "object") == "object")
