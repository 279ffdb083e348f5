"""Which document each row of a labels file is about.

An id that is only a row number points at another text once the input changes. So a row that has a
text is matched by that text. For the other rows, a note beside the file records which text each
number stood for.
"""

import json
from pathlib import Path

import polars as pl
import xxhash

from es_features.corpus.export import unguarded
from es_features.errors import UserError
from es_features.store import folder

_ROW_NUMBER = r"(^|:)\d+$"  # as in 12 or march.csv:12
_COMPARED_CHARS = 16_000  # well within the 32,767 that a spreadsheet keeps of a cell


def locate(
    given: pl.DataFrame, documents: pl.LazyFrame, numbered: bool, path: Path, notes: list[str]
) -> pl.DataFrame:
    """The rows of the file at `path`, in order, each with the `row` of its document in the index.

    `numbered` says whether some of the documents' ids are row numbers. A row that is matched by its
    text is repeated for each document with that text.
    """
    has_texts = "text" in documents.collect_schema()
    documents = documents.with_row_index("row").with_columns(_bare_id())
    documents = documents if has_texts else documents.with_columns(text=pl.lit(None, pl.String))
    pool = documents.filter(pl.col("split") != "test").select("row", "id", own=pl.col("text"))
    given = given.with_row_index("line").with_columns(
        _bare_id(), key=comparable(pl.col("text")) if has_texts else pl.lit(None, pl.String)
    )
    is_number = pl.col("id").str.contains(_ROW_NUMBER) & numbered
    by_id = given.join(pool.filter(pl.col("id").is_in(given["id"].implode())).collect(), on="id")
    agreed = by_id.filter(pl.col("key") == comparable(pl.col("own")))

    rest = given.join(agreed, on="line", how="anti")
    moved = agreed.clear()
    if (keys := rest["key"].drop_nulls()).len():
        copies = pool.select("row", key=comparable(pl.col("own")))
        moved = rest.join(copies.filter(pl.col("key").is_in(keys.implode())).collect(), on="key")
        rest = rest.join(moved, on="line", how="anti")
    if moved.height:
        notes.append(f"{moved['line'].n_unique():,} labels followed their text to another id")

    by_id_alone = by_id.join(rest, on="line", how="semi")
    # Once some ids have moved to other texts, even ids from a column cannot be trusted.
    renumbered = moved.join(by_id, on="line", how="semi").height > 0
    for id_ in by_id_alone.filter(pl.col("key").is_not_null(), is_number | renumbered)["id"]:
        raise UserError(
            f"document {id_!r} has another text than this file shows, and no document has that "
            "one; remove the row, or restore its text"
        )
    for id_ in rest.join(by_id, on="line", how="anti").sort("line")["id"]:
        raise _unknown(id_, documents)
    for id_ in by_id_alone.filter(pl.col("line").is_duplicated())["id"]:
        raise UserError(
            f"several documents have the id {id_!r}; add a column `text` that tells them apart, "
            "or set data.id to a column of unique ids"
        )
    if edited := by_id_alone["key"].count():
        notes.append(f"{edited:,} texts differ from this file's, and were matched by id alone")
    if (numbers := by_id_alone.filter(is_number)).height:
        _check_row_numbers(dict(numbers.select("id", "own").rows()), path)
    found = pl.concat(part.select("line", "row") for part in (agreed, moved, by_id_alone))
    return given.join(found, on="line").sort("line")


def _bare_id() -> pl.Expr:
    return unguarded(pl.col("id")).str.strip_chars()


def comparable(text: pl.Expr) -> pl.Expr:
    """A text, without what a spreadsheet may change: spacing, a leading apostrophe and its end."""
    text = text.str.normalize("NFC").str.replace_all(r"[\s\p{Cc}]+", "")
    text = text.str.strip_chars_start("'")
    return text.str.head(_COMPARED_CHARS).replace("", None)


def as_cell(text: pl.Expr) -> pl.Expr:
    """A text, cut to fit a spreadsheet's cell if the rest is enough to find its document."""
    cut = text.str.head(2 * _COMPARED_CHARS)
    return pl.when(comparable(cut) == comparable(text)).then(cut).otherwise(text)


def _unknown(id_: str | None, documents: pl.LazyFrame) -> UserError:
    if id_ is None:
        return UserError("a row has a label and no id; fill it in")
    if documents.filter(id=id_).select("id").collect().height:
        return UserError(f"document {id_!r} is in the test set; correct its label in that file")
    return UserError(
        f"no document of the index has the id {id_!r}; correct or remove the row, or set data.id"
    )


def _check_row_numbers(texts: dict[str, str | None], path: Path) -> None:
    """Remember the text that each row number stands for, and stop if it stood for another."""
    remedy = "add a column `text`, or set data.id to a column of ids"
    if None in texts.values():
        raise UserError(
            "its ids are row numbers, which only the documents' texts can confirm; "
            "run `es-features index` here first, or set data.id to a column of ids"
        )
    note = path.resolve().with_name(f"{path.resolve().name}.rows")
    now = {id_: xxhash.xxh3_64_hexdigest(str(text).encode()) for id_, text in texts.items()}
    try:
        then = dict(json.loads(note.read_bytes())) if note.exists() else {}
        moved = [id_ for id_ in now if then.get(id_, now[id_]) != now[id_]]
        if now != then and not moved:
            with folder.writing_file(note) as file:
                file.write(json.dumps(now).encode())
    except (OSError, ValueError, TypeError):
        raise UserError(
            f"its ids are row numbers, and {note} cannot keep track of them; {remedy}"
        ) from None
    if moved:
        raise UserError(
            f"its ids are row numbers, and row {moved[0]} now holds another text than it did; "
            f"restore the documents' order, or {remedy}. If the numbers are right as the "
            f"documents are now, delete {note}"
        )
