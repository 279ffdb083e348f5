"""The `[data]` section of a job."""

from typing import Literal

from pydantic import Field, field_validator

from es_features.settings import Section

TaskName = Literal["auto", "multiclass", "multilabel", "regression"]
Format = Literal[
    "auto", "csv", "tsv", "json", "jsonl", "parquet", "xlsx", "fasttext", "amazon", "lines", "files"
]


class DataSettings(Section):
    """Where the documents are and how to read them. Columns left unset are found by name."""

    train: str | None = None
    test: str | None = None
    unlabeled: str | None = None
    labels: str | None = None
    classes: list[str] | dict[str, str] | None = Field(default=None, min_length=1)
    format: Format = "auto"
    separator: str | None = None
    columns: list[str] | None = Field(default=None, min_length=1)
    encoding: str | None = None
    text: str | list[str] | None = None
    keywords: str | list[str] | None = None
    label: str | list[str] | None = None
    rating: str | None = None
    rating_scale: Literal[5, 10] | None = None
    missing: str | list[str] | None = None
    decimal: Literal[".", ","] | None = None
    task: TaskName = "auto"
    id: str | None = None
    group: str | None = None
    weight: str | None = None
    test_share: float = Field(default=0.2, ge=0, lt=1)
    seed: int = Field(default=0, ge=0)
    max_document_chars: int = Field(default=1_000_000, ge=1, le=1_000_000_000)

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "".encode("utf-8" if encoding is None else encoding)
        except LookupError:
            raise ValueError("should be a known encoding, such as utf-8 or cp1252") from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _is_one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", "\\t"):
            return "\t"
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError("should be one character, such as ; or the word tab")
        return separator


def as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []
