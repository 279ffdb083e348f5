"""What a model reads: records, each of which has a text and may have keyword values."""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.inputs import check_collection, not_a_text
from es_features.analysis.tokens import Numbering, Tokens
from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Floats
from es_features.kernels.matrix import Rows

#: One record's keyword values, by field. A field with no value is left out.
Keywords = Mapping[str, Sequence[str]]


class Fields(NamedTuple):
    """The fields of a record that a model reads. A model of plain texts has none."""

    text: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()

    @classmethod
    def of(cls, text: str | Iterable[str] | None, keywords: str | Iterable[str] | None) -> Self:
        return cls(*((n,) if isinstance(n, str) else tuple(n or ()) for n in (text, keywords)))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.text + self.keywords))


@dataclass(frozen=True)
class Records:
    """Each record's text fields as one text, and its keywords if the model reads any."""

    texts: Sequence[str]
    keywords: Sequence[Keywords] = ()

    def __len__(self) -> int:
        return len(self.texts)

    def one(self, row: int) -> "Records":
        return Records(self.texts[row : row + 1], self.keywords[row : row + 1])

    def analyzed(self, analyzer: Analyzer) -> "Documents":
        return Documents(analyzer.analyze(self.texts), self.keywords, self.texts)

    @classmethod
    def of(cls, given: Any, fields: Fields, *, strict: bool = False) -> "Records":
        """Build from texts, dicts or a DataFrame.

        Plain texts are accepted if `fields` has no keywords. With `strict`, they are accepted only
        if it has no text fields either.
        """
        if isinstance(given, Records):
            return given
        if hasattr(given, "columns") and hasattr(given, "shape"):
            _require(fields, list(given.columns), "a table")
            return cls._joined({name: given[name].to_list() for name in fields.names}, fields)
        check_collection(given)
        items = given.to_list() if hasattr(given, "to_list") else list(given)
        if not items or not isinstance(items[0], Mapping):
            if items and (fields.keywords or (strict and fields.text)):
                raise UserError(
                    f"This model reads records with the fields {', '.join(fields.names)}. "
                    "Pass dicts or a DataFrame, and not plain texts."
                )
            for number in (i for i, item in enumerate(items) if not isinstance(item, str)):
                raise not_a_text(number, items[number])
            return cls(items)
        if not all(isinstance(item, Mapping) for item in items):
            raise UserError("Some documents are records and some are not. Give all as dicts.")
        _require(fields, list({name: None for item in items for name in item}), "records")
        return cls._joined({name: [i.get(name) for i in items] for name in fields.names}, fields)

    @classmethod
    def read(cls, frame: Any) -> Self:
        """Build from one of the reader's batches, whose column `keywords` holds JSON."""
        return cls(frame["text"].to_list(), parse_keywords(frame))

    @classmethod
    def _joined(cls, columns: dict[str, list[Any]], fields: Fields) -> Self:
        def cells(names: Sequence[str]) -> Iterable[tuple[Any, ...]]:
            return zip(*(columns[name] for name in names), strict=True)

        texts = ["\n".join(filter(None, _strings(row))) for row in cells(fields.text)]
        keywords = [
            {
                name: values
                for name, cell in zip(fields.keywords, row, strict=True)
                if (values := [value for raw in _strings(cell) if (value := raw.strip())])
            }
            for row in cells(fields.keywords)
        ]
        return cls(texts, keywords)


@dataclass(frozen=True)
class Documents:
    """Analyzed records, which are the input of every block."""

    tokens: Tokens
    keywords: Sequence[Keywords] = ()
    texts: Sequence[str] | None = None  # None if they come from a cluster, which has only lemmas
    scores: Rows | None = None  # raw skip-gram scores, if a matcher has already made them
    vectors: Floats | None = None  # an encoder's, if they are already known

    def __len__(self) -> int:
        return len(self.tokens)

    def select(self, rows: Flags) -> "Documents":
        texts = None if self.texts is None else list(compress(self.texts, rows))
        return Documents(self.tokens.select(rows), list(compress(self.keywords, rows)), texts)

    def rows(self, run: slice) -> "Documents":
        """A run of documents, which lists only its own lemmas."""
        tokens = self.tokens.rows(run.start, run.stop)
        used, ids = np.unique(tokens.ids, return_inverse=True)
        lemmas = [tokens.lemmas[i] for i in used.tolist()]
        return Documents(
            Tokens(ids.astype(np.int32), tokens.offsets, lemmas),
            self.keywords[run],
            None if self.texts is None else self.texts[run],
            None if self.scores is None else self.scores.rows(run.start, run.stop),
        )

    def joined(self, more: "Documents") -> "Documents":
        tokens = Numbering().join([self.tokens, more.tokens])
        texts = None if self.texts is None or more.texts is None else [*self.texts, *more.texts]
        return Documents(tokens, [*self.keywords, *more.keywords], texts)


def as_document(typed: str, fields: Fields) -> str | dict[str, Any]:
    """What someone typed. For a model of several fields, a JSON object is a record."""
    if len(fields.names) > 1 or fields.keywords:
        with suppress(orjson.JSONDecodeError):
            if isinstance(record := orjson.loads(typed), dict):
                return record
    if fields.keywords:
        example = orjson.dumps(dict.fromkeys(fields.names, "...")).decode()
        raise UserError(f"This model reads records. Give one as JSON: '{example}'")
    return typed


def parse_keywords(frame: Any) -> list[Keywords]:
    """The `keywords` column of a table of documents, or nothing if it has none."""
    cells = frame["keywords"].to_list() if "keywords" in frame.columns else []
    return [orjson.loads(cell or "{}") for cell in cells]


def _require(fields: Fields, found: list[Any], what: str) -> None:
    if not fields.text:
        raise UserError(
            f"Expected a list of texts, and got {what}. Pass its text column, or name that "
            "column with `text=` when you train."
        )
    if missing := [name for name in fields.names if name not in found]:
        raise UserError(
            f"No record has the field {missing[0]!r}. The model reads {', '.join(fields.names)}, "
            f"and the records have {', '.join(map(str, found[:20])) or 'no fields'}."
        )


def _strings(cell: Any) -> list[str]:
    """A cell's values as text. None, NaN and pandas' NA give an empty list."""
    if isinstance(cell, str):
        return [cell]
    if isinstance(cell, list | tuple | np.ndarray):
        return [value for item in cell for value in _strings(item)]
    if isinstance(cell, Mapping | Set | bytes):
        raise UserError(f"A field holds {cell!r:.40}. Give text, a number, or a list of those.")
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return [str(cell)] if cell is not None and (cell == cell) is True else []
