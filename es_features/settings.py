"""The base of every section of a job file."""

from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from es_features.errors import UserError


class Section(BaseModel):
    """A group of settings. A misspelt key is an error, so it cannot be silently ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Like the constructor, but its one-line error omits the value, which may be secret."""
        plain = {k: v.item() if hasattr(v, "dtype") else v for k, v in values.items()}
        try:
            return cls(**plain)
        except ValidationError as invalid:
            errors = invalid.errors()
        section: Any = cls
        path = []
        for key in map(str, errors[0]["loc"]):
            fields = getattr(section, "model_fields", None)
            if fields is None:
                break
            path.append(key)
            if key not in fields:
                close = get_close_matches(key, fields, 1)
                hint = f"Did you mean {close[0]}?" if close else f"Known: {', '.join(fields)}."
                raise UserError(f"Unknown setting {'.'.join(path)}. {hint}")
            section = fields[key].annotation
        reasons = [e["msg"] for e in errors if list(e["loc"][: len(path)]) == path]
        reason = ", or ".join(reasons).replace("Input ", "").replace("Value error, ", "")
        raise UserError(f"Setting {'.'.join(path)}: {reason.rstrip('.')}." if path else reason)
