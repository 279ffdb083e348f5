"""Find the skip-grams that enough documents hold.

A gram is never in more documents than its prefix, so the tree grows one level at a time from
the occurrences of the frequent grams above. Trees under different first lemmas share nothing. So
each range of first lemmas, called a part, is mined alone, which spreads the work and bounds memory.
"""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.errors import UserError
from es_features.kernels.arrays import Ints, runs, spilled
from es_features.kernels.compiled import data_pointer, jitable, kernel, prefetch
from es_features.kernels.resources import memory_budget, require_memory, reserved_memory
from es_features.kernels.threads import in_threads, thread_count
from es_features.progress import progress
from es_features.skipgrams.settings import MAX_SLOP, SHORT_N, SHRINK, MinDf
from es_features.skipgrams.vocabulary import MAX_SIZE, Vocabulary

# An occurrence is one integer. Bits 35 and up hold its document, bits 34..3 the position after its
# last lemma, and bits 2..0 its gap: the number of tokens that it has skipped.
_POSITION, _DOCUMENT = 3, 35
_MAX_TOKENS, _MAX_DOCUMENTS = 2**32 - 1, 2**28
_PART_TOKENS = 2**22  # first-lemma occurrences in one part, unless one lemma alone has more
_COLUMN_BYTES = 200  # the most that later stages need for a column's name, hash slots and weights
# The slots of a lemma's tally. Slot `_GAPS + g` counts documents whose tightest match has gap g.
_LAST_DOCUMENT, _TIGHTEST, _COUNT, _GAPS = range(4)
_TALLY_SIZE = 8


class _Level(NamedTuple):
    """The grams of one length in one part. Parents are numbered within the level above."""

    parent: Ints
    token: Ints
    gram: Ints
    slop: Ints
    df: Ints


def documents_needed(min_df: MinDf, tokens: Tokens) -> int:
    if min_df == "auto":
        # Rare grams help a small corpus most, and cost a large one most.
        return max(1, math.ceil(len(tokens.ids) / 2.5e6), 2 * (len(tokens.ids) > 200_000))
    return min_df if isinstance(min_df, int) else max(1, math.ceil(min_df * len(tokens) - 1e-9))


def mine(
    tokens: Tokens, max_n: int, max_slop: int, min_df: MinDf, drop_redundant: bool
) -> Vocabulary:
    """Every skip-gram in at least `min_df` documents, with its document frequency."""
    if len(tokens.ids) > _MAX_TOKENS or len(tokens) > _MAX_DOCUMENTS:
        raise UserError(
            f"Mining takes at most {_MAX_TOKENS:,} tokens in {_MAX_DOCUMENTS:,} documents. "
            "Mine a sample, then `transform` the rest."
        )
    least = documents_needed(min_df, tokens)
    _count(tokens.ids, counts := np.zeros(len(tokens.lemmas), np.int64))
    order = sorted(np.flatnonzero(counts >= least).tolist(), key=tokens.lemmas.__getitem__)
    rank = np.full(len(tokens.lemmas), -1, np.int32)
    rank[order] = np.arange(len(order))
    reached = np.concatenate([[0], np.cumsum(counts[order])])
    n_parts = 1 + max(reached[-1] // _PART_TOKENS, min(4 * thread_count(), reached[-1] // 50_000))
    cuts = np.unique(np.searchsorted(reached, np.linspace(0, reached[-1], n_parts + 1))).tolist()

    packed, slops = _packed(tokens, rank), tuple(range(max_slop + 1))

    def mine_part(part: int) -> list[_Level]:
        low, high = cuts[part : part + 2]
        occurrences = np.empty(reached[high] - reached[low] + 1, np.int64)
        _find(packed, tokens.offsets, low, high, occurrences)
        runs, numbers = np.array([[0, len(occurrences) - 1]]), np.zeros(1, np.int64)
        levels, tallies = [], np.zeros(len(order) * _TALLY_SIZE, np.int32)
        for n in range(1, max_n + 1):
            needed = max(least, 2) if min_df == "auto" and n > SHORT_N else least
            steps = (runs[:, 1] - runs[:, 0]) * len(slops)
            most = int(steps.sum())
            with reserved_memory(16 * most, f"Mining grams of {n} lemmas", SHRINK):
                grams = np.empty((most // needed + 1, 5 + max_slop), np.int64)
                extended = np.empty(most + 1 if n < max_n else 0, np.int64)
                work = np.empty((4, max(steps.max(initial=0), len(order)) + 1), np.int64)
                given = packed, occurrences, runs, slops, n == 1, needed
                grams = grams[: _extend(*given, grams, extended, work, tallies)]
            occurrences, runs = extended, np.ascontiguousarray(grams[:, 2:4])
            # The next level reads the runs as they lie in memory, and not in the grams' order.
            grams[:, 0] = numbers[grams[:, 0]]
            ordered = np.argsort(grams[:, 0] << 32 | grams[:, 1])
            numbers = np.empty_like(ordered)
            numbers[ordered] = np.arange(len(ordered))
            grams = grams.take(ordered, axis=0)
            levels.append(_level(grams if n > 1 else grams[:, :5], needed, drop_redundant))
        return levels

    parts, size = [], 0
    with progress("Mining", int(reached[-1]), "tokens") as bar:
        for i, levels in enumerate(in_threads(mine_part, range(len(cuts) - 1))):
            parts.append(levels)
            size += sum(len(level.gram) for level in levels)
            # Halve the extrapolated size, so that only a clearly oversized job is refused early.
            expected = max(size, size * reached[-1] / reached[cuts[i + 1]] / 2)
            require_memory(expected * _COLUMN_BYTES, f"{expected:,.0f} or more columns", SHRINK)
            bar.update(int(reached[cuts[i + 1]] - reached[cuts[i]]))
    if size > MAX_SIZE:
        raise UserError(f"A vocabulary holds at most {MAX_SIZE:,} columns. {SHRINK}")
    if not len(tokens.ids):
        raise UserError(f"There are no tokens in the {len(tokens)} training documents.")
    if not size:
        raise UserError(
            f"No lemma is in min_df={least} of the {len(tokens)} training documents. Lower min_df."
        )
    return _join(parts, [tokens.lemmas[i] for i in order], len(tokens))


def _level(grams: Ints, min_df: int, drop_redundant: bool) -> _Level:
    by_gap = grams[:, 4:]
    df = np.cumsum(by_gap, axis=1, dtype=np.int32)
    keep = df >= min_df
    if drop_redundant:
        keep &= by_gap > 0
    gram, slop = np.nonzero(keep)
    parent, token = grams[:, 0].astype(np.int32), grams[:, 1].astype(np.int32)
    return _Level(parent, token, gram.astype(np.int32), slop.astype(np.uint8), df[keep])


def _join(parts: list[list[_Level]], lemmas: list[str], n_documents: int) -> Vocabulary:
    """Lay the parts side by side, level by level, numbering the grams across all of them."""
    levels, lengths, size = [], [], 0
    first_above = [-1] * len(parts)
    for n in range(len(parts[0])):
        for i, part in enumerate(parts):
            level = part[n]
            levels.append(
                level._replace(parent=level.parent + first_above[i], gram=level.gram + size)
            )
            lengths.append(np.full(len(level.token), n + 1, np.uint8))
            first_above[i] = size
            size += len(level.token)
    parent, token, gram, slop, df = map(np.concatenate, zip(*levels, strict=True))
    # Every gram is made of frequent unigrams, so the other lemmas can go.
    unigrams = token[parent < 0]
    number = np.zeros(len(lemmas), np.int32)
    number[unigrams] = np.arange(len(unigrams))
    lemmas = [lemmas[i] for i in unigrams.tolist()]
    return Vocabulary(
        lemmas, parent, number[token], np.concatenate(lengths), gram, slop, df, n_documents
    )


def _packed(tokens: Tokens, rank: Ints) -> Ints:
    """Each token as `rank << 3 | skip_limit`, so a step reads one number. Rare lemmas are -8."""

    def pack(run: tuple[int, int]) -> Ints:
        part = tokens.rows(*run)
        _pack(part.ids, part.offsets, rank, packed := np.empty(len(part.ids), np.int32))
        return packed

    parts = in_threads(pack, runs(tokens.offsets, _PART_TOKENS // 4))
    padded = chain(parts, [np.zeros(MAX_SLOP + 1, np.int32)])
    is_large = tokens.ids.nbytes > memory_budget() // 64
    packed: Ints = spilled(padded, np.int32) if is_large else np.concatenate([*padded])
    packed.flags.writeable = False  # as a spilled array is, so that kernels compile once
    return packed


@jitable
def skip_limit(ids: Ints, at: int) -> int:
    """A match may step to a document's token `at` only by skipping fewer tokens than this.

    A longer step would start before the document, or would skip a copy of the same lemma. A match
    always takes a lemma at its earliest place.
    """
    found = min(at, MAX_SLOP + 1)
    for back in range(MAX_SLOP, 0, -1):
        found = back if (back <= at) & (ids[max(at - back, 0)] == ids[at]) else found
    return found


@kernel
def _pack(ids: Ints, offsets: Ints, rank: Ints, packed: Ints) -> None:
    """Fill `packed` as `_packed` describes it."""
    for document in range(len(offsets) - 1):
        first = offsets[document]
        lemmas = data_pointer(ids[first:])
        for at in range(offsets[document + 1] - first):
            number = rank[lemmas[at]]
            packed[first + at] = number << 3 | skip_limit(lemmas, at) * (number >= 0)


@kernel
def _count(ids: Ints, counts: Ints) -> None:
    """Count each lemma id in `counts`. `np.bincount` would first copy all the ids to 64 bits."""
    for lemma in ids:
        counts[lemma] += 1


@kernel
def _find(packed: Ints, offsets: Ints, low: int, high: int, occurrences: Ints) -> None:
    """Record in `occurrences` the (document, position) of each token whose rank is in a range."""
    packed, out, found = data_pointer(packed), data_pointer(occurrences), 0
    for document in range(len(offsets) - 1):
        for position in range(offsets[document], offsets[document + 1]):
            out[found] = document << _DOCUMENT | position << _POSITION
            found += (low <= packed[position] >> 3) & (packed[position] >> 3 < high)


@kernel
def _extend(
    packed: Ints,
    occurrences: Ints,
    runs: Ints,
    slops: tuple[int, ...],
    from_root: bool,
    min_df: int,
    grams: Ints,
    extended: Ints,
    work: Ints,
    tallies: Ints,
) -> int:
    """Grow each gram, whose occurrences are one of the `runs`, by one lemma.

    Each frequent new gram gets a row of `grams`: its parent, its lemma, the start and stop of its
    occurrences in `extended`, and its number of documents for each tightest gap. Returns the number
    of rows. On the last level, `extended` is empty.
    `slops` is a tuple since its length is then compiled in, which unrolls the loops over it.
    """
    end = len(occurrences) - 1
    packed, occurrences = data_pointer(packed), data_pointer(occurrences)
    lemmas, steps = data_pointer(work[0]), data_pointer(work[1])
    seen, place = data_pointer(work[2]), data_pointer(work[3])
    tally, out = data_pointer(tallies), data_pointer(extended)
    found = filled = 0
    for parent in range(len(runs)):
        n_steps = n_seen = 0
        for i in range(runs[parent, 0], runs[parent, 1]):
            ahead = occurrences[min(i + 24, end)] >> _POSITION & _MAX_TOKENS
            prefetch(packed, ahead)
            prefetch(packed, ahead + len(slops) - 1)
            occurrence = occurrences[i]
            start, gap = occurrence >> _POSITION & _MAX_TOKENS, occurrence & 7
            for skipped in range(len(slops)):
                token = packed[start + skipped]
                lemmas[n_steps] = token >> 3
                steps[n_steps] = occurrence + ((skipped + 1) << _POSITION) + skipped
                fits = (skipped < token & 7) & (gap + skipped < len(slops))
                n_steps += skipped == 0 if from_root else fits
        for i in range(n_steps):
            at, document, gap = lemmas[i] * _TALLY_SIZE, (steps[i] >> _DOCUMENT) + 1, steps[i] & 7
            seen[n_seen] = lemmas[i]
            n_seen += tally[at + _COUNT] == 0
            tally[at + _COUNT] += 1
            if tally[at + _LAST_DOCUMENT] == document:
                tally[at + _GAPS + tally[at + _TIGHTEST]] -= 1
                gap = min(gap, tally[at + _TIGHTEST])
            tally[at + _GAPS + gap] += 1
            tally[at + _LAST_DOCUMENT], tally[at + _TIGHTEST] = document, gap
        before = found
        for i in range(n_seen):
            lemma, at, df = seen[i], seen[i] * _TALLY_SIZE, 0
            for field in range(_GAPS, _GAPS + len(slops)):
                df += tally[at + field]
            place[lemma] = -1
            if df >= min_df:
                place[lemma] = filled
                filled += tally[at + _COUNT]
                grams[found, 0], grams[found, 1] = parent, lemma
                grams[found, 2], grams[found, 3] = place[lemma], filled
                for gap in range(len(slops)):
                    grams[found, 4 + gap] = tally[at + _GAPS + gap]
                found += 1
            for field in range(_TALLY_SIZE):
                tally[at + field] = 0
        if len(extended) and found > before:
            for i in range(n_steps):
                # Steps of rare grams land on the next free place, since a branch would cost more.
                at = place[lemmas[i]]
                out[at if at >= 0 else filled] = steps[i]
                place[lemmas[i]] += at >= 0
    return found
