"""The skip-grams that make up the columns of a matrix."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.matrix import Rows
from es_features.skipgrams import score
from es_features.skipgrams.settings import MAX_N, MAX_SLOP, Weighting

if TYPE_CHECKING:
    import polars as pl

    from es_features.store.folder import Draft, Folder

MAX_SIZE = 2**28 - 2  # the most grams, and the most columns, that the scanner's integers can hold
ARRAYS = {
    "parent": np.int32,
    "token": np.int32,
    "n": np.uint8,
    "gram": np.int32,
    "slop": np.uint8,
    "df": np.int32,
}
_SUFFIXES = ["", *(f"~{slop}" for slop in range(1, MAX_SLOP + 1))]


def escape(words: str) -> str:
    return words.replace("\\", "\\\\").replace("~", "\\~")


@dataclass(frozen=True)
class Vocabulary:
    """A prefix tree of grams, and the (gram, slop) pairs that are columns.

    Grams are ordered by n and then alphabetically, and columns by gram and then slop.
    A gram with no column of its own is only there as a prefix.
    """

    lemmas: list[str]  # sorted
    parent: Ints  # per gram: the gram without its last lemma, or -1
    token: Ints  # per gram: its last lemma
    n: Ints  # per gram
    gram: Ints  # per column
    slop: Ints  # per column
    df: Ints  # per column: the training documents that it matches
    n_documents: int

    def __len__(self) -> int:
        return len(self.gram)

    @cached_property
    def max_n(self) -> int:
        return int(self.n.max(initial=1))

    @cached_property
    def max_slop(self) -> int:
        return int(self.slop.max(initial=0))

    @cached_property
    def level_ends(self) -> Ints:
        """For each n from 1, where its columns end."""
        gram_ends = np.searchsorted(self.n, np.arange(1, self.max_n + 1, dtype=np.uint8), "right")
        return np.searchsorted(self.gram, gram_ends.astype(np.int32))

    @cached_property
    def idf(self) -> Floats:
        return score.idf(self.df, self.n_documents)

    def weigh(self, scores: Rows, weighting: Weighting, scratch: Path | None = None) -> Rows:
        if weighting == "score":
            return scores
        idf = self.idf
        return scores.with_values(
            lambda block, out: score.apply_idf(*block.arrays()[:2], idf, out), scratch
        )

    def number(self, lemma: str) -> int:
        """Its place in `lemmas`, or -1."""
        at = bisect_left(self.lemmas, lemma)
        return at if self.lemmas[at : at + 1] == [lemma] else -1

    def words(self, column: int) -> list[str]:
        words, gram = [], self.gram[column]
        while gram >= 0:
            words.append(self.lemmas[self.token[gram]])
            gram = self.parent[gram]
        return words[::-1]

    def name(self, column: int) -> str:
        return escape(" ".join(self.words(column))) + _SUFFIXES[int(self.slop[column])]

    def names(self) -> list[str]:
        names: list[str] = self.table()["name"].to_list()
        return names

    def table(self) -> "pl.DataFrame":
        """One row per column: name (in Lucene's notation), n, slop and df."""
        import polars as pl

        lemmas = pl.Series(list(map(escape, self.lemmas)), dtype=pl.String)
        phrases = lemmas.gather(self.token[self.n == 1])
        for n in range(2, self.max_n + 1):
            level = self.n == n
            words = (" " + lemmas).gather(self.token[level])
            phrases = pl.concat([phrases, phrases.gather(self.parent[level]) + words])
        name = phrases.gather(self.gram) + pl.Series(_SUFFIXES).gather(self.slop)
        table = {"name": name, "n": self.n[self.gram], "slop": self.slop, "df": self.df}
        return pl.DataFrame(table).cast({"n": pl.Int32, "slop": pl.Int32})

    def select(self, columns: Ints) -> "Vocabulary":
        """These columns (ascending), with only the grams and lemmas that they need."""
        if len(columns) == len(self):
            return self
        keep = np.zeros(len(self.parent) + 1, bool)  # the spare place stands for parent -1
        grams = self.gram[columns]
        for _ in range(self.max_n):
            keep[grams] = True
            grams = self.parent[grams[grams >= 0]]
        keep = keep[:-1]
        number = np.append(np.cumsum(keep) - 1, -1).astype(np.int32)
        used = np.bincount(self.token[keep], minlength=len(self.lemmas)) > 0
        return Vocabulary(
            lemmas=[self.lemmas[i] for i in np.flatnonzero(used).tolist()],
            parent=number[self.parent[keep]],
            token=(np.cumsum(used, dtype=np.int32) - 1)[self.token[keep]],
            n=self.n[keep],
            gram=number[self.gram[columns]],
            slop=self.slop[columns],
            df=self.df[columns],
            n_documents=self.n_documents,
        )

    def recounted(self, df: Ints, n_documents: int) -> "Vocabulary":
        return replace(self, df=df, n_documents=n_documents)

    def most_frequent(self, count: int | None) -> "Vocabulary":
        """The `count` columns with the highest df. In a tie, the shorter gram stays."""
        if count is None:
            return self
        return self.select(np.sort(np.argsort(-self.df, kind="stable")[:count]))

    def write(self, draft: "Draft") -> None:
        draft.json("lemmas", self.lemmas)
        draft.meta |= {"columns": len(self), "n_documents": self.n_documents}
        for name, dtype in ARRAYS.items():
            draft.append(name, getattr(self, name), dtype)

    @classmethod
    def read(cls, folder: "Folder") -> Self:
        arrays = {name: np.array(folder.array(name, dtype)) for name, dtype in ARRAYS.items()}
        vocabulary = cls(folder.json("lemmas"), n_documents=folder.meta["n_documents"], **arrays)
        if not vocabulary.is_sound() or len(vocabulary) != folder.meta["columns"]:
            raise folder.damaged("(its vocabulary)")
        return vocabulary

    def is_sound(self) -> bool:
        """Whether this is a well-formed tree: the kernels trust it and check no bounds."""
        grams = len(self.parent)
        return bool(
            grams == len(self.token) == len(self.n) <= MAX_SIZE
            and len(self) == len(self.slop) == len(self.df) <= MAX_SIZE
            and ((self.parent >= -1) & (self.parent < np.arange(grams))).all()
            and ((self.token >= 0) & (self.token < len(self.lemmas))).all()
            and ((self.gram >= 0) & (self.gram < grams)).all()
            and (self.n == np.append(self.n, 0)[self.parent] + 1).all()
            and (np.diff(self.parent.astype(np.int64) << 32 | self.token) > 0).all()
            and (np.diff(self.gram.astype(np.int64) << 8 | self.slop) > 0).all()
            and self.max_n <= MAX_N
            and self.max_slop <= MAX_SLOP
        )
