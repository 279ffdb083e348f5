"""How much of a decision the ten lines of an explanation carry, on IMDB reviews.

python -m benchmarks.explanations DATA --split held-out   # for choosing: a fifth of the films
python -m benchmarks.explanations DATA --split test
"""

import re

import numpy as np
import polars as pl

from benchmarks.common import arguments, header, row
from es_features import SkipGramClassifier, load_model
from es_features.analysis.tokens import Tokens
from es_features.skipgrams.places import find


def skipgram_lines(model, why):
    """The value of each of the ten strongest skip-grams, and the ranges of its words."""
    spans = model.analyzer.spans(why.text)
    tokens = Tokens.from_lists([[span.lemma for span in spans]])
    columns = {model.vocabulary.name(c): c for c in model.skipgrams.scanner.rows(tokens).indices}
    for name, value in why.contributions[:10]:
        gram = [name], 0  # a word that counts through its spelling alone
        if name in columns:
            gram = model.vocabulary.words(columns[name]), int(model.vocabulary.slop[columns[name]])
        yield value, [spans[i][1:] for i in find(tokens, *gram)[1].ravel()]


def without(text, ranges):
    characters = list(text)
    for start, end in ranges:
        characters[start:end] = " " * (end - start)
    return "".join(characters)


def count_words(text):
    return len(re.findall(r"\w[\w']*", text.replace("<br />", " ")))


def measure(model, why, lines):
    """Evidence is that of the text's words. Within a line, opposite evidence cancels."""
    ranges = {part for _, parts in lines for part in parts}
    side = np.sign(why.decision)
    backing = [part for value, parts in lines if value * side > 0 for part in parts]
    after = model.decision_function([without(why.text, ranges), without(why.text, backing)])
    shown = sum(abs(value) for value, _ in lines)
    words = count_words(why.text)
    deleted = words - count_words(without(why.text, ranges))
    return {
        "Share of the words' absolute evidence": shown / sum(abs(h.value) for h in why.highlights),
        "Share of the skip-grams' absolute evidence": shown
        / sum(abs(value) for _, value in why.contributions),
        "Share of the decision, less the intercept": sum(value for value, _ in lines)
        / (why.decision - why.intercept),
        "Words a line": deleted / len(lines),
        "Share of the text's words": deleted / words,
        "Decision moved by deleting all lines": abs(after[0] - why.decision),
        "Decision moved by deleting the lines for the verdict": side * (why.decision - after[1]),
    }


def compare(model, texts):
    passages, skipgrams = [], []
    for why in model.explain(texts):
        lines = [(value, [(start, end)]) for start, end, value in why.passages]
        passages.append(measure(model, why, lines))
        skipgrams.append(measure(model, why, list(skipgram_lines(model, why))))
    return [pl.DataFrame(rows).median().row(0, named=True) for rows in (passages, skipgrams)]


def main():
    options = arguments(
        __doc__,
        split={"choices": ["held-out", "test"], "default": "test"},
        reviews={"type": int, "default": 1000},
        model={"help": "a saved model that never saw the split, in place of training one"},
    )
    train, test = (pl.read_parquet(options.data / f"imdb/{s}.parquet") for s in ("train", "test"))
    if options.split == "held-out":
        held = (pl.col("movie").hash(0) if "movie" in train else pl.int_range(pl.len())) % 5 == 0
        train, test = train.filter(~held), train.filter(held)
    if options.model:
        model = load_model(options.model)
    else:
        model = SkipGramClassifier().fit(train["text"], train["label"]).model_
    passages, skipgrams = compare(model, test["text"].sample(options.reviews, seed=0))
    header(f"Median of {options.reviews:,} reviews", "Ten passages", "Ten skip-grams")
    for name in passages:
        row(name, f"{passages[name]:.3f}", f"{skipgrams[name]:.3f}")


if __name__ == "__main__":
    main()
