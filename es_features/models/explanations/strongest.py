"""The words and phrases that speak most for each class."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.view import View
from es_features.models.blocks.skipgrams import SkipGramBlock
from es_features.models.explanations.display import is_word
from es_features.models.targets import Targets
from es_features.models.tasks.task import Side
from es_features.models.training import TrainingSet
from es_features.skipgrams.vocabulary import Vocabulary

MOST_CLASSES = 200  # Beyond this many classes or tags, only the largest get phrases.
LIFT = 2  # how many times commoner a phrase must be in its class than outside it
_FUNCTION_WORD_LIFT = 4  # With this lift, a function word has a meaning of its own.
_SAMPLE_VALUES = 2**23  # how many of the matrix's values are read, for all classes together
_LONGEST = 4  # lemmas in a phrase
_CANDIDATES = 150  # phrases that are ranked for each class
_COMMONEST = 40  # Function words are sought among this many of the commonest words.
_WHOLE = 0.7  # A word is part of a set phrase if this share of its documents have it in one pair.
_WORD_COST = 0.75  # Each lemma multiplies a phrase's merit by this, which favours short ones.


class Phrase(NamedTuple):
    """Its shares are estimates from a sample. They serve to rank phrases, and are never shown."""

    lemmas: tuple[str, ...]
    column: int  # of the training matrix
    rows: Ints  # the sampled training documents of the class that hold it
    share: float  # of the class's documents
    share_elsewhere: float


def belongs(targets: Targets, side: Side) -> Flags:
    """Which rows are labeled with this class or tag, or with a number on this side of the mean."""
    if targets.task.n_outputs > 1:
        flags = np.zeros(len(targets), bool)
        flags[targets.members[side.output]] = True
        return flags & targets.labeled
    goals = targets.task.goals(targets.values, np.array([side.output]))[:, 0]
    return targets.labeled & (side.sign * goals > 0)


def strongest(
    skipgrams: SkipGramBlock, features: TrainingSet, targets: Targets, count: int
) -> dict[Any, list[Phrase]]:
    """Phrases that are typical of a class, ranked by their weight and by how often they occur."""
    sides, vocabulary = largest_classes(targets), features.vocabulary
    adjacent = vocabulary.slop[: vocabulary.level_ends[:_LONGEST][-1]] == 0
    block = View.of(features.scores, len(adjacent))
    candidates = []
    for side in sides:
        rows = targets.order[belongs(targets, side)[targets.order]]
        sample = np.random.default_rng(0).permutation(rows)
        sample = sample[
            : 1 + block.sizes[sample].cumsum().searchsorted(_SAMPLE_VALUES / len(sides))
        ]
        prior = len(rows) / np.count_nonzero(targets.labeled)
        candidates.append(list(_typical(features, block, adjacent, np.sort(sample), prior)))
    function_words = _function_words(vocabulary)
    # As a text of its own, a phrase has the weights of all the skip-grams inside it.
    tokens = Tokens.from_lists(phrase.lemmas for phrases in candidates for phrase in phrases)
    scores, stop, found = skipgrams.scanner.rows(tokens), 0, {}
    for (name, output, sign), phrases in zip(sides, candidates, strict=True):
        start, stop = stop, stop + len(phrases)
        products, _ = skipgrams.weights.sums(View.of(scores.rows(start, stop)))
        weights = sign * products[:, output] * np.sqrt(tokens.lengths[start:stop])
        found[name] = _choose(phrases, weights * _whole(phrases, weights, function_words), count)
    return found


def largest_classes(targets: Targets) -> list[Side]:
    """The classes or tags that get phrases, or the two sides of a number."""
    sides = targets.task.sides()
    if len(sides) <= MOST_CLASSES:
        return sides
    members = targets.members[: len(sides)]
    order = np.argsort([-len(rows) for rows in members], kind="stable")
    return [sides[i] for i in np.sort(order[:MOST_CLASSES])]


def _typical(
    features: TrainingSet, block: View, adjacent: Flags, rows: Ints, prior: float
) -> Iterator[Phrase]:
    """The runs of words that best tell these rows, of a class with this `prior`, from the rest."""
    vocabulary, sizes = features.vocabulary, block.sizes[rows]
    firsts = np.repeat(block.starts[rows] - sizes.cumsum() + sizes, sizes)
    columns = block.indices[firsts + np.arange(len(firsts))]
    kept = adjacent[columns]
    pairs = np.sort(columns[kept].astype(np.int64) << 32 | np.repeat(rows, sizes)[kept])
    starts = np.flatnonzero(np.diff(pairs >> 32, prepend=-1))
    columns, counts = pairs[starts] >> 32, np.diff(starts, append=len(pairs))
    share, overall = counts / max(len(rows), 1), vocabulary.df[columns] / vocabulary.n_documents
    elsewhere = ((overall - prior * share) / max(1 - prior, 1e-9)).clip(0, 1)
    typical = np.flatnonzero(share >= LIFT * elsewhere)
    for i in typical[np.argsort((elsewhere - share)[typical], kind="stable")[:_CANDIDATES]]:
        lemmas = vocabulary.words(columns[i])
        # A saved model lists these, and must not quote what one document alone said.
        shared = vocabulary.df[columns[i]] > 1 or (len(lemmas) == 1 and lemmas[0].isalpha())
        if shared and _is_phrase(lemmas):
            holders = pairs[starts[i] : starts[i] + counts[i]] & 0xFFFFFFFF
            yield Phrase(tuple(lemmas), columns[i], holders, share[i], elsewhere[i])


def _is_phrase(lemmas: list[str]) -> bool:
    return (
        is_word(lemmas[0])
        and is_word(lemmas[-1])
        and all(is_word(lemma) or lemma[0] in "-/'" for lemma in lemmas[1:-1])
    )


def _function_words(vocabulary: Vocabulary) -> set[str]:
    """The commonest short words. Scripts without letter case are left out: all theirs are short."""
    common = np.argsort(-vocabulary.df[: vocabulary.level_ends[0]], kind="stable")[:_COMMONEST]
    words = [vocabulary.words(column)[0] for column in common]
    return {word for word in words if len(word) <= 3 and word.islower()}


def _whole(phrases: list[Phrase], weights: Floats, function_words: set[str]) -> list[bool]:
    """Whether each phrase is whole: no piece of a set phrase, and with no stray function word."""
    shares = {phrase.lemmas: phrase.share for phrase in phrases}
    weak = function_words - {
        p.lemmas[0]
        for p in phrases
        if len(p.lemmas) == 1 and p.share > _FUNCTION_WORD_LIFT * p.share_elsewhere
    }
    # "The worst" says little more than "worst", unlike "not sure" and "sure".
    weight = dict(zip(shares, weights.tolist(), strict=True))
    tidy = {
        lemmas: (lemmas[-1] not in weak or share >= _WHOLE * shares.get(lemmas[:-1], 2))
        and not (lemmas[0] in weak and weight.get(lemmas[1:], 0) > weight[lemmas] / 3)
        for lemmas, share in shares.items()
    }
    pieces = {
        (word,)
        for pair, share in shares.items()
        if len(pair) == 2 and tidy[pair]
        for word in pair
        if share >= _WHOLE * shares.get((word,), 1)
    }
    return [tidy[lemmas] and lemmas not in pieces for lemmas in shares]


def _choose(phrases: list[Phrase], weights: Floats, count: int) -> list[Phrase]:
    """Take the best phrase, discount its documents from those that share a word, and repeat."""
    worth = weights * _WORD_COST ** np.array([len(phrase.lemmas) for phrase in phrases])
    left = [set(phrase.rows.tolist()) for phrase in phrases]
    merit = worth * np.sqrt(list(map(len, left)))  # by weight alone, rare phrases would win
    chosen: list[Phrase] = []
    while len(chosen) < count and merit.max(initial=0) > 0:
        chosen.append(best := phrases[merit.argmax()])
        words, taken = set(best.lemmas), set(best.rows.tolist())
        for i in np.flatnonzero(merit > 0).tolist():
            if not words.isdisjoint(phrases[i].lemmas):
                left[i] -= taken
                adds = len(left[i]) >= (1 - _WHOLE) * len(phrases[i].rows)
                merit[i] = worth[i] * len(left[i]) ** 0.5 * adds
    return chosen
