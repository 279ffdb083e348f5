"""The base of every section of a job file."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A group of settings. A misspelt key is an error, so it cannot be silently ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
