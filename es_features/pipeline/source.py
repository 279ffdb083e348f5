"""The documents of a job's live [source], read by the same code as files are."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from es_features.cluster.client.connection import Connection
from es_features.cluster.settings import WorkerShare
from es_features.cluster.source.fields import FieldReader
from es_features.cluster.source.reader import fetch, keys_of
from es_features.cluster.source.scroll import KEY, Hit, all_of
from es_features.corpus.cells import to_frame
from es_features.corpus.columns import Columns
from es_features.corpus.documents import rebatched
from es_features.corpus.settings import DataSettings, as_list
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.progress import progress

ID = "_id"
log = logging.getLogger(__name__)


def columns_of(job: Job, trained: Mapping[str, Any] | None = None) -> Columns:
    """The fields that [source] or [data] name, or else those in `trained`, a saved model's meta."""
    found = {"id": as_list(job.data.id)}
    for role in ("text", "keywords", "label", "rating", "group", "weight"):
        ours = as_list(getattr(job.source, role)) if role in job.source.model_fields_set else []
        found[role] = as_list(getattr(job.data, role)) or ours
        if ours and found[role] != ours:
            raise UserError(f"source.{role} and data.{role} name different fields. Set only one.")
    reading = (trained or {}).get("reading") or trained or {}
    if not (found["label"] or found["rating"]):
        found |= {role: as_list(reading.get(role)) for role in ("label", "rating")}
    found["text"] = found["text"] or as_list(reading.get("text") or job.source.text)
    if trained is not None:
        wanted = as_list(trained.get("keywords"))
        if found["keywords"] and set(found["keywords"]) != set(wanted):
            raise UserError(
                f"The model reads {', '.join(wanted) or 'no field'} as keywords, and the job names "
                "others. Train again, or leave the job's keywords out."
            )
        found["keywords"] = wanted
    return Columns(**found)


def records_of(fields: FieldReader, hits: list[Hit], columns: Columns) -> pl.DataFrame:
    """Each hit's `text` and any `keywords`, made as training makes them."""
    cells: dict[str, Any] = {name: fields.lines(hits, name) for name in columns.text}
    for name in columns.keywords:
        cells[name] = pl.Series(fields.values(hits, name), dtype=pl.List(pl.String))
    frame = to_frame(cells, Columns(columns.text, keywords=columns.keywords), "auto")
    return frame.select("text", "^keywords$")


def documents(
    job: Job, trained: Mapping[str, Any], part: WorkerShare | None
) -> Iterator[pl.DataFrame]:
    """Batches of `id, text` and any `keywords` for the documents that match source.query."""
    every = columns_of(job, trained)
    columns = Columns(every.text, every.id, keywords=every.keywords)
    index, query = job.source.index or "", all_of(job.source.query)
    with Connection(job.cluster) as connection:
        fields = _fields(connection, index, columns)
        log.info("%s", printable(f"Reading {index}: {columns}"))
        keys = keys_of(connection, index, query, part)
        yield from rebatched(
            records_of(fields, hits, columns).with_columns(
                id=pl.Series(_ids(fields, hits, columns))
            )
            for hits in fetch(connection, index, query, keys, fields.paths)
        )


def training_files(job: Job, folder: Path, needs_labels: bool) -> DataSettings:
    """Copy source.train and source.test to `folder`. Returns the settings that read them."""
    source, columns = job.source, columns_of(job)
    if job.data.train or not job.cluster.enabled:
        raise UserError("source.index needs a cluster (set ES_URL), and replaces data.train.")
    if needs_labels:
        _require_labels(columns)
    test = {"test": all_of(source.test)} if source.test else {}
    train = all_of(source.train or {"bool": {"must_not": list(test.values())}})
    return _copy(job, columns, {"train": train} | test, folder)


def evaluation_file(job: Job, trained: Mapping[str, Any], folder: Path) -> DataSettings:
    """Copy what matches source.test and source.query to `folder`, as the settings' `test`."""
    columns = columns_of(job, trained)._replace(group=(), weight=())
    _require_labels(columns)
    if not job.source.test:
        log.info("source.test is not set, so documents that the model was trained on may count")
    return _copy(job, columns, {"test": all_of(job.source.test, job.source.query)}, folder)


def _require_labels(columns: Columns) -> None:
    if not (columns.label or columns.rating):
        raise UserError("Name the field that holds the labels: set source.label or source.rating.")


def _fields(connection: Connection, index: str, columns: Columns) -> FieldReader:
    roles = {name: role for role, names in columns._asdict().items() for name in names}
    fields = FieldReader(connection, index, roles)
    for name, role in roles.items():
        fields.require(name, "data.id" if role == "id" else f"source.{role}")
    return fields


def _ids(fields: FieldReader, hits: list[Hit], columns: Columns) -> list[str]:
    own = fields.lines(hits, columns.id[0]) if columns.id else [None] * len(hits)
    return [id_ or hit[ID] for id_, hit in zip(own, hits, strict=True)]


def _copy(job: Job, columns: Columns, queries: dict[str, Any], folder: Path) -> DataSettings:
    index, id_ = job.source.index or "", next(iter(columns.id), ID)
    others = [*columns.text, *columns.rating, *columns.group, *columns.weight]
    # With no label column, another might be taken for it by its name.
    labels = list(columns.label or ([] if columns.rating else ["label"]))
    schema: dict[str, Any] = dict.fromkeys([id_, *others], pl.String)
    schema |= dict.fromkeys([*labels, *columns.keywords], pl.List(pl.String))
    pages: dict[str, list[Path]] = {split: [] for split in queries}
    lists = job.data.task == "multilabel" and len(labels) == 1
    with Connection(job.cluster) as connection:
        fields = _fields(connection, index, columns)
        keys = {split: keys_of(connection, index, query) for split, query in queries.items()}
        _check(keys)
        log.info("%s", printable(f"Copying the index {index} to a temporary folder"))
        with progress("Fetching", sum(map(len, keys.values()))) as bar:
            for split, query in queries.items():
                for hits in fetch(connection, index, query, keys[split], fields.paths):
                    cells: dict[str, Any] = {name: [None] * len(hits) for name in labels}
                    cells |= {name: fields.lines(hits, name) for name in others}
                    cells |= {
                        name: fields.values(hits, name)
                        for name in (*columns.label, *columns.keywords)
                    }
                    page = pl.DataFrame(cells | {id_: _ids(fields, hits, columns)}, schema)
                    # A server makes no difference between one value and a list of one.
                    lists |= any((page[name].list.len() > 1).any() for name in labels)
                    pages[split].append(folder / f"{split}-{len(pages[split])}.arrow")
                    page.write_ipc(pages[split][-1], compression="lz4")
                    bar.update(len(hits))
    files = {split: str(folder / f"{split}.parquet") for split in queries}
    for split, file in files.items():
        _write_parquet(pages[split], file, [] if lists else labels)
    roles: dict[str, Any] = {
        role: next(iter(names), None) for role, names in columns._asdict().items()
    }
    roles |= {"text": list(columns.text), "label": labels or None, "id": id_}
    roles["keywords"] = list(columns.keywords) or None
    return job.data.model_copy(update=roles | files)


def _write_parquet(pages: list[Path], file: str, single: list[str]) -> None:
    """Move spooled pages into one file, where the `single` columns are no longer lists."""
    firsts = [pl.col(name).list.first() for name in single]
    pl.scan_ipc(pages, glob=False).with_columns(firsts).sink_parquet(file, row_group_size=10_000)


def _check(keys: dict[str, pl.DataFrame]) -> None:
    for split, found in keys.items():
        if found.is_empty():
            raise UserError(f"source.{split} matches no document")
    every = pl.concat(keys.values())
    for id_ in every.filter(pl.struct(KEY).is_duplicated())[ID].head(1):
        raise UserError(
            f"document {id_!r} was found twice: source.train and source.test may not overlap"
        )
