"""Apply a saved model or vocabulary to new documents: a file, or an index on the cluster."""

import shutil
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import polars as pl

from es_features.analysis.analyzer import Analyzer
from es_features.corpus.documents import read_documents
from es_features.corpus.export import parquet_writer, write_csv
from es_features.errors import UserError
from es_features.job import Job
from es_features.matrix import Rows
from es_features.models.model import SkipGramModel
from es_features.pipeline.cluster import open_cluster
from es_features.pipeline.features import CHECKPOINT, match
from es_features.progress import progress
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.vocabulary import Vocabulary
from es_features.splits import SPLITS
from es_features.store import export, folder
from es_features.store.model import load_model, model_folder
from es_features.store.scores import ROWS, read_matrix, read_vocabulary, write_matrix

_COLUMNS = pl.Schema({"id": pl.String, "label": pl.String, "probability": pl.Float64})


def predict(job: Job, directory: Path, file: str | None, output: BinaryIO) -> None:
    """Write `id,label,probability` for each document of `file`, or else of the job's cluster."""
    model, saved = load_model(directory), model_folder(directory)
    if file:
        batches = (
            (b["id"], model.decide(b["text"].to_list())) for b in _documents(job, saved, file)
        )
    elif isinstance(model, SkipGramModel):
        batches = (
            (ids, model.weights.decide(model.vocabulary.weigh(block, model.scanner.weighting)))
            for ids, block in _from_cluster(job, saved, model.vocabulary)
        )
    else:
        raise UserError("A baseline model needs the original text: pass a file.")
    header = True  # held back, so that a file that is refused prints nothing
    with progress("Predicting", None) as bar:
        for ids, decisions in batches:
            labels, probabilities = model.verdicts(decisions)
            columns = {"id": ids, "label": list(map(str, labels)), "probability": probabilities}
            table = pl.DataFrame(columns, _COLUMNS)
            write_csv(table.with_columns(pl.col("probability").round(6)), output, header)
            header = False
            bar.update(len(ids))
    if header:
        write_csv(_COLUMNS.to_frame(), output)


def transform(job: Job, directory: Path, file: str | None) -> None:
    """Write `matrix.npz` and `rows.parquet` to `job.out`, with the columns saved in `directory`."""
    path = directory if folder.exists(directory) else directory / "features"
    saved = folder.Folder(path)
    if "weighting" not in saved.meta:
        raise UserError(f"{path} holds no skip-gram vocabulary. Pass the folder of a finished job.")
    vocabulary = read_vocabulary(saved)

    def blocks(write_ids: Callable[[pl.Series], None]) -> Iterator[Rows]:
        if file:
            analyzer, scanner = Analyzer.recorded(saved.meta["analysis"]), Scanner(vocabulary)
            for batch in _documents(job, saved, file):
                write_ids(batch["id"])
                yield from scanner.blocks(analyzer.analyze(batch["text"].to_list()))
        else:
            for ids, block in _from_cluster(job, saved, vocabulary):
                write_ids(ids)
                yield block

    with folder.locked(job.out), folder.writing(job.out, "matrix", key="") as draft:
        with parquet_writer(draft.path / ROWS, ["id"]) as write:
            raw = blocks(lambda ids: write(ids.to_frame("id")))
            weighted = (vocabulary.weigh(block, saved.meta["weighting"]) for block in raw)
            write_matrix(draft, "matrix", weighted, None)
        draft.meta["columns"] = len(vocabulary)
        if export.fits(draft.meta["values"]["matrix"]):  # or else the three arrays stay
            arrays = list(draft.path.glob("matrix.*"))
            export.write_npz(read_matrix(draft, "matrix"), draft.path / "matrix.npz")
            for array in arrays:
                array.unlink()


def _documents(job: Job, saved: folder.Folder, file: str) -> Iterator[pl.DataFrame]:
    """The file's ids and texts, from the text columns that training named, unless the job does."""
    text = job.data.text or saved.meta.get("text")
    return read_documents(file, job.data.model_copy(update={"text": text}))


def _from_cluster(
    job: Job, saved: folder.Folder, vocabulary: Vocabulary
) -> Iterator[tuple[pl.Series, Rows]]:
    if not job.cluster.enabled:
        raise UserError(
            "Pass a FILE, or set ES_URL and cluster.index to use an index on a cluster."
        )
    with open_cluster(job) as index:
        for name in ("analyzer", "language", "rules"):
            ours, theirs = saved.meta["analysis"][name], index.meta["analysis"][name]
            if ours != theirs:
                raise UserError(
                    f"{job.cluster.index} was indexed with {name}={theirs}, and {saved.path} "
                    f"needs {ours}. Index it again with the same [analysis] settings."
                )
        # Beside the output and not in it, so that it outlasts a run that fails.
        checkpoint = job.out.resolve().with_name(f"{CHECKPOINT}-{job.out.name}-{job.cluster.index}")
        with folder.locked(checkpoint):
            blocks = match(job, index, vocabulary, list(SPLITS), checkpoint / "hits", own=False)
            ids = index.ids()
            for block in chain.from_iterable(blocks.values()):
                yield pl.Series(list(islice(ids, len(block))), dtype=pl.String), block
        shutil.rmtree(checkpoint)
