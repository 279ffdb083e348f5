"""The Stanza analyzers beside Stanza's own `bulk_process`. Set STANZA_RESOURCES_DIR."""

import os

from benchmarks.common import arguments, header, isolated, read, row, timed
from es_features import SkipGramClassifier
from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import AnalysisSettings


def bulk_process(texts):
    """One process on one thread, with its models loaded beforehand."""
    import stanza
    import torch

    torch.set_num_threads(1)
    options = {"dir": os.environ["STANZA_RESOURCES_DIR"], "download_method": None}
    nlp = stanza.Pipeline("en", processors="tokenize,pos,lemma", logging_level="ERROR", **options)
    return timed(nlp.bulk_process, [text.replace("<br />", "\n") for text in texts])[0]


def analyze(name, texts):
    """With an empty cache, and the time to load models included."""
    return timed(Analyzer(AnalysisSettings(analyzer=name)).analyze, texts)


def disagreement(name, texts):
    """The share of `stanza-context`'s tokens for which `name` has another lemma or span."""
    context, other = (Analyzer(AnalysisSettings(analyzer=n)) for n in ("stanza-context", name))
    other.analyze(texts)  # in bulk, so that the spans find every lemma cached
    pairs = [(set(context.spans(text)), set(other.spans(text))) for text in texts]
    return sum(len(a - b) for a, b in pairs) / sum(len(a) for a, _ in pairs)


def main():
    sample = {"type": int, "default": 1500, "help": "reviews for stanza-context"}
    options = arguments(__doc__, sample=sample)
    (train, y), (test, _) = (read(options.data, f"imdb/{split}") for split in ("train", "test"))
    characters, size = lambda texts: sum(map(len, texts)), options.sample
    peer = characters(train[:200]) / isolated(bulk_process, train[:200])
    print(f"bulk_process: {peer:,.0f} characters/s, on 200 reviews")
    header("Analyzer", "Reviews", "Time", "Against bulk_process", "Other lemma", "Accuracy")
    for name in ("lookup", "stanza", "stanza-context"):
        texts = train[:size] if name == "stanza-context" else train + test
        seconds, tokens = analyze(name, texts)
        lemmas = [" ".join(tokens.document(i)) for i in range(size)]
        validation = SkipGramClassifier(analyzer="whitespace").fit(lemmas, y[:size]).validation_
        other = 0 if name == "stanza-context" else disagreement(name, train[:50])
        speed = f"{seconds:.1f} s", f"{characters(texts) / seconds / peer:.2f}x"
        row(name, f"{len(texts):,}", *speed, f"{other:.1%}", f"{validation['accuracy']:.2%}")


if __name__ == "__main__":
    main()
