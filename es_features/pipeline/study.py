"""Run a study on the local index, keeping each result as it comes so that a rerun resumes."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, compress

import polars as pl

from es_features.analysis.hashes import token_hashes
from es_features.corpus.export import write_csv
from es_features.corpus.sources import find_sources
from es_features.errors import UserError
from es_features.job import Job
from es_features.kernels.arrays import Flags, Ints
from es_features.kernels.resources import require_memory
from es_features.kernels.threads import run_all
from es_features.models.settings import BASELINES
from es_features.models.splits import folds, hold_out, name_hashes
from es_features.models.tasks import Classes
from es_features.progress import progress
from es_features.skipgrams.mining import mine
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.settings import SHRINK
from es_features.store import folder
from es_features.store.index import LocalIndex
from es_features.studies import paper, paragraph_vectors, plots
from es_features.studies.baselines import fit_baseline
from es_features.studies.paper import Cell

JOURNAL = ".es-features-study.json"
_RESULTS = pl.Schema(
    {"split": pl.Int64, "model": pl.String, "max_n": pl.Int64, "max_slop": pl.Int64}
    | dict.fromkeys(["C", "accuracy", "auc", "macro_f1"], pl.Float64)
    | dict.fromkeys(["features", "used"], pl.Int64)
)


def study(job: Job) -> list[str]:
    """Writes tables and figures to `study/`, and returns the main table as text."""
    runner = _Runner(job)
    key = folder.digest(runner.key, job.study.model_dump())
    with folder.writing(job.out / "study", "study", key) as draft:
        cells = runner.cells()
        results = pl.DataFrame([{k: cell.get(k) for k in _RESULTS} for cell in cells], _RESULTS)
        tables = {"results": results, "summary": (summary := paper.summarize(results))}
        largest = {cell["model"]: cell for cell in cells if cell["split"] == 0}
        figures = {"roc": plots.roc_curves({name: cell["roc"] for name, cell in largest.items()})}
        parts = [
            pl.DataFrame(cell["breakdown"]).with_columns(model=pl.lit(name))
            for name, cell in largest.items()
            if "breakdown" in cell
        ]
        if parts:
            tables["breakdown"] = pl.concat(parts)
            figures["accuracy"] = plots.accuracy_curves(summary.drop_nulls("max_n"))
            figures |= {f"breakdown-{p['model'][0]}": plots.breakdown_bars(p) for p in parts}
        for name, table in tables.items():
            with (draft.path / f"{name}.csv").open("wb") as file:
                write_csv(table, file)
        for name, figure in figures.items():
            (draft.path / f"{name}.png").write_bytes(plots.png(figure))
    return paper.lines(summary)


class _Runner:
    def __init__(self, job: Job) -> None:
        self.job, self.index = job, LocalIndex(job.out / "index")
        self.rows = self.index.rows()
        if self.index.meta.get("task", Classes.name) != Classes.name or "weight" in self.rows:
            raise UserError(
                "The papers' studies take classes, with no weights. Unset data.weight, and use "
                "labels that are classes."
            )
        self.task = Classes.found_in(self.rows.filter(split="train")["label"].to_list())
        self.y = self.task.encode(self.rows["label"].to_list())
        self.hashes = token_hashes(self.index.all_tokens)
        self.groups = name_hashes(self.rows["group"].to_list())
        self.key = folder.digest(self.index.meta["key"], job.features.model_dump(), job.study.tune)
        journal = job.out / JOURNAL
        saved = json.loads(journal.read_bytes()) if journal.exists() else {}
        self.done: dict[str, Cell] = saved.get(self.key, {})

    def cells(self) -> list[Cell]:
        wanted, models = self.job.features, list(dict.fromkeys(self.job.study.models))
        sets = paper.feature_sets(wanted.max_n, wanted.max_slop)
        plan = [(m, n, slop) for n, slop in sets for m in models if m in paper.MODELS]
        baselines = [(m, None, None) for m in models if m not in paper.MODELS]
        splits = list(self._splits())
        names = [[_name(i, *cell) for cell in (*plan, *baselines)] for i in range(len(splits))]
        missing = sum(name not in self.done for name in chain(*names))
        with progress("Studying", missing, "fits") as bar:
            for i, (train, test) in enumerate(splits):
                todo = [cell for cell in plan if _name(i, *cell) not in self.done]
                for cell in chain(self._grid(todo, train, test), self._baselines(i, train, test)):
                    self.done[_name(i, *(cell[k] for k in paper.CELL_KEYS))] = cell | {"split": i}
                    with folder.writing_file(self.job.out / JOURNAL) as file:
                        file.write(json.dumps({self.key: self.done}).encode())
                    bar.update()
        return [self.done[name] for name in chain(*names)]

    def _splits(self) -> Iterator[tuple[Flags, Flags]]:
        """The training and test rows: the given test set once, or else repeated random splits."""
        data, split = self.job.data, self.rows["split"].to_numpy()
        labeled = self.rows["label"].is_not_null().to_numpy() & (split != "unlabeled")
        if self.job.source.index:
            given = self.job.source.test is not None
        else:
            given = any(source.split == "test" for source in find_sources(data))
        for seed in range(data.seed, data.seed + (1 if given else self.job.study.repeats)):
            test = labeled & (split == "test")
            if not given:
                test[labeled] = hold_out(*self._to_split(labeled), data.test_share, seed)
            if not test.any():
                raise UserError(
                    "A study needs labeled test documents. Check --test and data.test_share."
                )
            yield labeled & ~test, test

    def _to_split(self, rows: Flags) -> tuple[Ints, Ints, Ints]:
        return self.y[rows], self.hashes[rows], self.groups[rows]

    def _grid(
        self, todo: Sequence[tuple[str, int, int]], train: Flags, test: Flags
    ) -> Iterator[Cell]:
        if not todo:
            return
        wanted, y = self.job.features, self.y[train]
        tokens = [self.index.all_tokens.select(side) for side in (train, test)]
        vocabulary = mine(
            tokens[0], wanted.max_n, wanted.max_slop, wanted.min_df, wanted.drop_redundant
        ).most_frequent(wanted.max_features)
        values = int(vocabulary.df.sum()) * (1 + test.sum() / train.sum())
        require_memory(24 * values, "A study, which holds its matrices in memory,", SHRINK)
        whole = paper.Extraction(
            vocabulary, *map(Scanner(vocabulary, wanted.weighting).rows, tokens)
        )
        c = {name: paper.MODELS[name].paper_c(len(y)) for name, _, _ in todo}
        if self.job.study.tune:
            unigrams = whole.up_to(1, 0).train
            held = [fold.held for fold in folds(*self._to_split(train), share=0.2, seed=0)]
            c = {name: paper.tuned_c(paper.MODELS[name], unigrams, y, held) for name in c}

        def fit(data: paper.Extraction, cell: tuple[str, int, int]) -> Cell:
            found = paper.fit_cell(paper.MODELS[cell[0]], c[cell[0]], data, y, self.y[test])
            return dict(zip(paper.CELL_KEYS, cell, strict=True)) | found

        for size in dict.fromkeys(cell[1:] for cell in todo):
            yield from run_all(partial(fit, whole.up_to(*size)), [t for t in todo if t[1:] == size])

    def _baselines(self, split: int, train: Flags, test: Flags) -> Iterator[Cell]:
        rest = ~train & ~test & (self.rows["split"] != "test").to_numpy()
        for kind in dict.fromkeys(self.job.study.models):
            if kind in paper.MODELS or _name(split, kind, None, None) in self.done:
                continue
            if kind in BASELINES:
                texts = self.index.documents.select("text").collect()["text"].to_list()
                known = list(compress(texts, train)), self.y[train]
                model = fit_baseline(kind, *known, self.task, compress(texts, rest))
                decisions = model.decide(compress(texts, test))
            else:
                decisions = paragraph_vectors.decide(
                    self.index.all_tokens, self.y, train, rest, test
                )
            found = paper.score_cell(self.y[test], decisions)
            yield {"model": kind, "max_n": None, "max_slop": None} | found


def _name(*cell: object) -> str:
    return " ".join(map(str, cell))
