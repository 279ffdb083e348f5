"""Apply a saved model or vocabulary to new documents: a file, a source or our own index."""

import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, repeat, starmap
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.tokens import Tokens
from es_features.cluster.settings import WorkerShare
from es_features.corpus.columns import Columns, NoTextColumn
from es_features.corpus.documents import read_documents
from es_features.corpus.export import table_writer
from es_features.corpus.settings import as_list
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.kernels.arrays import Floats
from es_features.kernels.matrix import Rows
from es_features.models.model import SkipGramModel
from es_features.models.records import Documents, Fields, Keywords, Records, parse_keywords
from es_features.models.splits import SPLITS
from es_features.pipeline.cluster import open_cluster
from es_features.pipeline.drift import DriftMonitor
from es_features.pipeline.features import match
from es_features.pipeline.predictions import predictions
from es_features.pipeline.working_files import CHECKPOINT
from es_features.progress import progress
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.vocabulary import Vocabulary
from es_features.store import export, folder, modes
from es_features.store.model import model_folder, read_model
from es_features.store.scores import ROWS, read_matrix, write_matrix

if TYPE_CHECKING:
    from es_features.cluster.published.index import ClusterIndex

log = logging.getLogger(__name__)


def predict(
    job: Job,
    directory: Path,
    file: str | None,
    output: Path | None,
    top: int | None = None,
    min_probability: float | None = None,
    part: WorkerShare | None = None,
) -> None:
    """Write `id,label,probability` for each document of `file`, or else of the job's cluster."""
    saved = model_folder(directory)
    model = read_model(saved)

    def table(ids: pl.Series, decisions: Floats) -> pl.DataFrame:
        return predictions(model.task, decisions, top, min_probability).insert_column(0, ids)

    # Making an empty table first refuses bad options early, and gives empty input a header too.
    empty = table(pl.Series("id", dtype=pl.String), model.decide([]))
    monitor = DriftMonitor(model, top)
    tables = starmap(table, _decisions(job, saved, monitor, file, part))
    write_table(chain(tables, [empty]), output, file)
    monitor.report()


def write_table(frames: Iterator[pl.DataFrame], output: Path | None, source: str | None) -> None:
    """Write rows that were made from the file `source`, to `output` or else as CSV to stdout."""
    if output is None:
        table_writer(".csv")(frames, sys.stdout.buffer)
        return
    output, write = output.expanduser(), table_writer(output.suffix)
    if output.is_dir() or not output.parent.is_dir():
        raise UserError(f"--output {output} must name a file in a folder that exists.")
    with modes.as_private_as(_paths(source), output), folder.writing_file(output) as file:
        write(frames, file)
    log.info("Wrote %s", printable(str(output)))


def _paths(file: str | None) -> list[Path]:
    return [Path(file).expanduser()] if file and file != "-" else []


def _decisions(
    job: Job,
    saved: folder.Folder,
    monitor: DriftMonitor,
    file: str | None,
    part: WorkerShare | None,
) -> Iterator[tuple[pl.Series, Floats]]:
    if file or job.source.index:
        with progress("Predicting", None) as bar:
            for batch in _documents(job, saved, file, part):
                yield batch["id"], monitor.decide(Records.read(batch))
                bar.update(batch.height)
        return
    if not isinstance(model := monitor.model, SkipGramModel):
        raise UserError("A baseline model needs the original text: pass a file.")
    with _analyzed_alike(job, saved) as index:
        # Other blocks need each document's lemmas, whichever matcher scores its skip-grams.
        documents = _documents_on_cluster(index, model.fields)
        for ids, block in _from_cluster(job, index, model.vocabulary):
            lemmas, keywords = zip(*islice(documents, len(ids)), strict=True)
            analyzed = Documents(Tokens.from_lists(lemmas), keywords, scores=block)
            yield ids, monitor.decide_documents(analyzed)


def _documents_on_cluster(
    index: "ClusterIndex", fields: Fields
) -> Iterator[tuple[list[str], Keywords]]:
    """Each document's lemmas and keywords."""
    if missing := set(fields.keywords) - set(index.meta.get("keywords") or ()):
        raise UserError(
            f"The model reads the field {min(missing)!r}, which the index lacks. "
            "Index it again with that field in data.keywords, or pass a FILE."
        )
    batches = chain.from_iterable(map(index.batches, SPLITS))
    lemmas = (batch.document(row) for batch in batches for row in range(len(batch)))
    keywords = parse_keywords(index.rows()) if fields.keywords else repeat({})
    return zip(lemmas, keywords, strict=False)


def transform(job: Job, directory: Path, file: str | None, part: WorkerShare | None = None) -> None:
    """Write `matrix.npz` and `rows.parquet` to `job.out`, with the columns saved in `directory`."""
    path = directory if folder.exists(directory) else directory / "features"
    saved = folder.Folder(path)
    if "weighting" not in saved.meta:
        raise UserError(f"{path} holds no skip-gram vocabulary. Pass the folder of a finished job.")
    vocabulary = Vocabulary.read(saved)

    def blocks(write_ids: Callable[[pl.Series], None]) -> Iterator[Rows]:
        if file or job.source.index:
            analyzer, scanner = Analyzer.recorded(saved.meta["analysis"]), Scanner(vocabulary)
            for batch in _documents(job, saved, file, part, with_keywords=False):
                write_ids(batch["id"])
                yield from scanner.blocks(analyzer.analyze(batch["text"].to_list()))
        else:
            with _analyzed_alike(job, saved) as index:
                for ids, block in _from_cluster(job, index, vocabulary):
                    write_ids(ids)
                    yield block

    private = modes.as_private_as(_paths(file), job.out)
    with private, folder.locked(job.out), folder.writing(job.out, "matrix", key="") as draft:
        ids = [pl.Series("id", dtype=pl.String)]
        weighted = (
            vocabulary.weigh(block, saved.meta["weighting"]) for block in blocks(ids.append)
        )
        write_matrix(draft, "matrix", weighted, None)
        pl.concat(ids).to_frame().write_parquet(draft.path / ROWS)
        draft.meta["columns"] = len(vocabulary)
        if export.fits(draft.meta["values"]["matrix"]):  # or else the three arrays stay
            arrays = list(draft.path.glob("matrix.*"))
            export.write_npz(read_matrix(draft, "matrix"), draft.path / "matrix.npz")
            for array in arrays:
                array.unlink()


def _documents(
    job: Job,
    saved: folder.Folder,
    file: str | None,
    part: WorkerShare | None,
    with_keywords: bool = True,
) -> Iterator[pl.DataFrame]:
    """Ids, texts and keywords, from the columns that training used. The job may name others."""
    if not file:
        from es_features.pipeline import source

        yield from source.documents(job, saved.meta, part)
        return
    meta, notes = saved.meta, list[str]()
    text = as_list(meta.get("text"))
    like = Columns(text, as_list(None if "id" in job.data.model_fields_set else meta.get("id")))
    # If the model was trained on one field of a source index, a file may hold that text under any
    # of the usual names.
    required = None if meta.get("id") == "_id" and len(text) == 1 else text or None
    keywords = meta.get("keywords") if with_keywords else None
    update = {"text": job.data.text or required, "keywords": keywords}
    batches = read_documents(file, job.data.model_copy(update=update), notes, like)
    try:
        first = list(islice(batches, 1))
    except NoTextColumn as error:
        if job.data.text:
            raise
        raise UserError(
            f"{error}. Training read that column. Name another with --set data.text=NAME."
        ) from None
    log.info(
        "%s", printable(f"Reading {'standard input' if file == '-' else file}: {'; '.join(notes)}")
    )
    yield from chain(first, batches)


@contextmanager
def _analyzed_alike(job: Job, saved: folder.Folder) -> Iterator["ClusterIndex"]:
    """The job's index on the cluster, if its lemmas are those that `saved` was made with."""
    if not job.cluster.enabled:
        raise UserError(
            "Pass a FILE, or set ES_URL and source.index or cluster.index to read from a cluster."
        )
    with open_cluster(job) as index:
        for name in ("analyzer", "language", "rules", "lemmatizer"):
            ours, theirs = saved.meta["analysis"][name], index.meta["analysis"][name]
            if ours != theirs:
                raise UserError(
                    f"{job.cluster.index} was indexed with {name}={theirs}, and {saved.path} "
                    f"needs {ours}. Index it again with the same [analysis] settings, or "
                    "pass a FILE. For other rules or lemmas, train again with `es-features run`."
                )
        yield index


def _from_cluster(
    job: Job, index: "ClusterIndex", vocabulary: Vocabulary
) -> Iterator[tuple[pl.Series, Rows]]:
    # The checkpoint lies beside the output folder, so that it survives a run that fails.
    checkpoint = job.out.resolve().with_name(f"{CHECKPOINT}-{job.out.name}-{job.cluster.index}")
    with folder.locked(checkpoint):
        blocks = match(job, index, vocabulary, list(SPLITS), checkpoint / "hits", own=False)
        ids = index.ids()
        for block in chain.from_iterable(blocks.values()):
            yield pl.Series("id", list(islice(ids, len(block))), pl.String), block
    shutil.rmtree(checkpoint)
