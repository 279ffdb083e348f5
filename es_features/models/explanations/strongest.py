"""The words and phrases that speak most for each class."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.models.explanations.display import is_word
from es_features.models.features.block import Block
from es_features.models.features.training import FeatureBlocks
from es_features.models.targets import Targets
from es_features.skipgrams.vocabulary import Vocabulary

if TYPE_CHECKING:
    from es_features.models.model import SkipGramModel

_SAMPLE_VALUES = 2**23  # of the matrix, for all classes together
_LONGEST = 4  # lemmas
_CANDIDATES = 150  # for a class
_LIFT = 2  # how much commoner a phrase must be in its class than outside it
_CLEAR = 4  # the same, for a function word to count
_COMMONEST = 40  # words, among which the function words are
_WHOLE = 0.7  # a word is only a piece if this share of its documents have it in one pair
_WORD_COST = 0.75  # each further lemma must make up for this factor


class Phrase(NamedTuple):
    lemmas: tuple[str, ...]
    rows: Ints  # the sampled training documents of the class that hold it
    share: float  # of the class's documents
    share_elsewhere: float


def strongest(
    model: "SkipGramModel", features: FeatureBlocks, targets: Targets, count: int
) -> dict[Any, list[Phrase]]:
    """Phrases that are typical of a class, ranked by their weight and by how often they occur."""
    sides, labeled = model.task.sides(), np.flatnonzero(targets.labeled)
    values, vocabulary = targets.values[labeled], features.vocabulary
    adjacent = vocabulary.slop[: vocabulary.level_ends[:_LONGEST][-1]] == 0
    block = Block.of(features.scores, len(adjacent))
    candidates = []
    for _, output, sign in sides:
        rows = labeled[sign * targets.task.goals(values, np.array([output]))[:, 0] > 0]
        sample = np.random.default_rng(0).permutation(rows)
        sample = sample[
            : 1 + block.sizes[sample].cumsum().searchsorted(_SAMPLE_VALUES / len(sides))
        ]
        prior = len(rows) / len(labeled)
        candidates.append(list(_typical(features, block, adjacent, np.sort(sample), prior)))
    function_words = _function_words(vocabulary)
    # As a text of its own, a phrase has the weights of all the skip-grams inside it.
    tokens = Tokens.from_lists(phrase.lemmas for phrases in candidates for phrase in phrases)
    scores, stop, found = model.scanner.rows(tokens), 0, {}
    for (name, output, sign), phrases in zip(sides, candidates, strict=True):
        start, stop = stop, stop + len(phrases)
        products, _ = model.weights.sums(Block.of(scores.rows(start, stop)))
        weights = sign * products[:, output] * np.sqrt(tokens.lengths[start:stop])
        found[name] = _choose(phrases, weights * _whole(phrases, weights, function_words), count)
    return found


def _typical(
    features: FeatureBlocks, block: Block, adjacent: Flags, rows: Ints, prior: float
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
    typical = np.flatnonzero(share >= _LIFT * elsewhere)
    for i in typical[np.argsort((elsewhere - share)[typical], kind="stable")[:_CANDIDATES]]:
        lemmas = vocabulary.words(columns[i])
        # A saved model lists these, and must not quote what one document alone said.
        shared = vocabulary.df[columns[i]] > 1 or (len(lemmas) == 1 and lemmas[0].isalpha())
        if shared and _is_phrase(lemmas):
            holders = pairs[starts[i] : starts[i] + counts[i]] & 0xFFFFFFFF
            yield Phrase(tuple(lemmas), holders, float(share[i]), float(elsewhere[i]))


def _is_phrase(lemmas: list[str]) -> bool:
    return (
        is_word(lemmas[0])
        and is_word(lemmas[-1])
        and all(is_word(lemma) or lemma[0] in "-/'" for lemma in lemmas[1:-1])
    )


def _function_words(vocabulary: Vocabulary) -> set[str]:
    """The commonest words, if short. Scripts with no case may have a token for each syllable."""
    common = np.argsort(-vocabulary.df[: vocabulary.level_ends[0]], kind="stable")[:_COMMONEST]
    words = [vocabulary.words(column)[0] for column in common]
    return {word for word in words if len(word) <= 3 and word.islower()}


def _whole(phrases: list[Phrase], weights: Floats, function_words: set[str]) -> list[bool]:
    """Whether each would be named so: it is no piece of a set phrase, and no word dangles."""
    shares = {phrase.lemmas: phrase.share for phrase in phrases}
    weak = function_words - {
        p.lemmas[0] for p in phrases if len(p.lemmas) == 1 and p.share > _CLEAR * p.share_elsewhere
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
    """Take the best phrase in turn. Those that share a word with it then lose its documents."""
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
