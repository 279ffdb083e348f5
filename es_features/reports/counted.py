"""Count exactly how many training documents hold each of the strongest phrases."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from es_features.analysis import chunks
from es_features.analysis.tokens import Numbering, Tokens
from es_features.analysis.words import END, Rules
from es_features.kernels.arrays import Flags, Ints
from es_features.kernels.matrix import Rows
from es_features.models.explanations.strongest import LIFT, Phrase, belongs, largest_classes
from es_features.models.targets import Targets
from es_features.models.tasks.task import Side
from es_features.reports.written import Example, written_forms
from es_features.store.index import LocalIndex

_SAMPLE = 200  # documents in which to look for a phrase's forms
_FORMS = 6  # of a phrase, that are counted
_COMMON_FORM = 1 / 3  # A further form gets a row if it is this common, relative to the first.
_BATCH = 10_000  # texts


class Count(NamedTuple):
    documents: int
    total: int

    @property
    def share(self) -> float:
        return self.documents / max(self.total, 1)


class Counted(NamedTuple):
    text: str  # a phrase, or a keyword such as "product = PDE"
    example: Example | None
    in_class: Count
    in_others: Count
    lemmas: tuple[str, ...] = ()  # of a phrase


def count_forms(
    found: dict[Any, list[Phrase]],
    targets: Targets,
    index: LocalIndex | None,
    scores: Rows,
    index_rows: Ints,
) -> dict[Any, list[Counted]]:
    """A row for each phrase's commonest form, and for other common ones, as "worst" is of `bad`.

    A row counts the labeled documents that hold the words which it shows, in any letter case. With
    no index it shows lemmas, and those are counted in the training matrix `scores`.
    `index_rows` says where each of that matrix's rows lies in the index.
    """
    forms = written_forms(found, index, _SAMPLE)
    wanted = [f for phrases in forms.values() for each in phrases for f in each[:_FORMS]]
    texts = [form.text for form in wanted]
    phrases = [form.phrase for form in wanted]
    rows = _in_texts(texts, index, index_rows) if index else _in_matrix(phrases, scores)
    holders, tables = dict(zip(texts, rows, strict=True)), {}
    for side in largest_classes(targets):
        groups, table = split_by(targets, side), dict[str, Counted]()
        totals = [int(group.sum()) for group in groups]
        for each in forms[side.name]:
            counted = []
            for form in each[:_FORMS]:
                counts = [int(group[holders[form.text]].sum()) for group in groups]
                inside, outside = map(Count, counts, totals)
                lemmas = form.phrase.lemmas
                counted.append(Counted(form.text, form.example, inside, outside, lemmas))
            for row in _worth_showing(counted):
                table.setdefault(row.text.lower(), row)
        tables[side.name] = list(table.values())
    return tables


def split_by(targets: Targets, side: Side) -> tuple[Flags, Flags]:
    """The rows of this class, and the other labeled rows."""
    inside = belongs(targets, side)
    return inside, targets.labeled & ~inside


def _worth_showing(forms: list[Counted]) -> Iterator[Counted]:
    first, *others = sorted(forms, key=lambda row: -row.in_class.documents)
    if first.in_class.documents:
        yield first
        for row in others:
            common = row.in_class.share >= _COMMON_FORM * first.in_class.share
            if common and row.in_class.share >= LIFT * row.in_others.share:
                yield row


def _in_matrix(phrases: list[Phrase], scores: Rows) -> list[Ints]:
    """For each phrase, the rows that have its column."""
    columns, numbers = np.unique(np.array([p.column for p in phrases], int), return_inverse=True)
    by_column = scores.columns(columns).csr().tocsc()
    holders = np.split(by_column.indices, by_column.indptr[1:-1])
    return [holders[number] for number in numbers]


def _in_texts(forms: list[str], index: LocalIndex, index_rows: Ints) -> list[Ints]:
    """For each form, the training rows whose text has its words side by side."""
    analysis, done = index.meta["analysis"], 0
    texts = chain(index.texts("train"), index.texts_at(index_rows[index.size("train") :]))
    wanted = _words(forms, analysis)
    phrases = [wanted.document(row) for row in range(len(wanted))]
    holders: list[list[Ints]] = [[np.zeros(0, int)] for _ in forms]
    while batch := list(islice(texts, _BATCH)):
        for found, rows in zip(holders, _holders(_words(batch, analysis), phrases), strict=True):
            found.append(done + rows)
        done += len(batch)
    return list(map(np.concatenate, holders))


def _words(texts: list[str], analysis: dict[str, Any]) -> Tokens:
    """The texts' words as they are written, where an analyzer would give their lemmas."""
    if analysis["analyzer"] == "whitespace":
        return Tokens.from_lists(map(str.split, texts))
    rules = Rules(analysis["rules"], analysis["language"])
    cut, numbering = rules.cut(texts), Numbering()
    joined = rules.lower(" ".join(rules.words(cut.distinct)))
    words = [chunk.split() for chunk in joined.split(END)[:-1]]
    ids = numbering.ids(word for chunk in words for word in chunk)
    ids = chunks.expand(cut.ids, cut.offsets, np.cumsum([0, *map(len, words)]), ids)
    return Tokens(ids, cut.offsets, numbering.lemmas)


def _holders(documents: Tokens, phrases: Iterable[list[str]]) -> Iterator[Ints]:
    """The rows that hold each phrase. One sort spares a pass over all tokens for each."""
    ids, numbers = documents.ids, {word: i for i, word in enumerate(documents.lemmas)}
    order = np.argsort(ids, kind="stable")
    bounds = np.searchsorted(ids[order], np.arange(len(numbers) + 1))
    for words in phrases:
        wanted = [numbers.get(word, -1) for word in words] or [-1]
        places = order[bounds[wanted[0]] : bounds[wanted[0] + 1]]  # empty for -1
        for step, word in enumerate(wanted[1:], 1):
            places = places[ids.take(places + step, mode="clip") == word]
        rows = np.searchsorted(documents.offsets, places, "right") - 1
        yield np.unique(rows[places + len(wanted) <= documents.offsets[rows + 1]])
