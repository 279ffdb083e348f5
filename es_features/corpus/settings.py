"""The `[data]` section of a job."""

from typing import Literal

from pydantic import Field, field_validator

from es_features.settings import Section


class DataSettings(Section):
    """Where the documents are and how to read them. Columns left unset are found by name."""

    train: str | None = None
    test: str | None = None
    unlabeled: str | None = None
    text: str | list[str] | None = None
    label: str | None = None
    rating: str | None = None
    rating_scale: Literal[5, 10] | None = None
    id: str | None = None
    group: str | None = None
    weight: str | None = None
    task: Literal["auto", "multiclass", "multilabel", "regression"] = "auto"
    encoding: str | None = None
    test_share: float = Field(default=0.2, ge=0, lt=1)
    seed: int = Field(default=0, ge=0)
    max_document_chars: int = Field(default=1_000_000, ge=1, le=1_000_000_000)

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "".encode("utf-8" if encoding is None else encoding)
        except LookupError:
            raise ValueError("not a known encoding, such as utf-8 or cp1252") from None
        return encoding
