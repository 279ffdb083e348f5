"""The default model beside tuned peers, on five shared 80/20 splits of four sets.

The peers are tuned once, inside the first split's training data.
Needs amazon/products.parquet (text, label) and amazon/stars.parquet (text, rating, domain) too.
"""

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks import peers
from benchmarks.common import arguments, header, read, row
from es_features import SkipGramClassifier

MODELS = {
    "Ours": lambda *_: SkipGramClassifier(),
    "tf-idf, LinearSVC": peers.tfidf,
    "NBSVM": peers.nbsvm,
    "fastText": peers.fasttext,
}


def datasets(data):
    texts, labels = read(data, "imdb/train")
    yield "1,000 IMDB reviews", texts[-1000:], labels[-1000:], "accuracy"
    yield "products", *read(data, "amazon/products"), "accuracy"
    stars = pl.read_parquet(data / "amazon/stars.parquet")
    polar = stars.filter(pl.col("rating") != 3)
    yield "stars, sentiment", polar["text"].to_list(), (polar["rating"] > 3).to_numpy(), "f1_macro"
    yield "stars, 20 domains", stars["text"].to_list(), stars["domain"].to_numpy(), "accuracy"


def main():
    options = arguments(__doc__, alone={"action": "store_true", "help": "skip the peers"})
    models = dict(list(MODELS.items())[:1]) if options.alone else MODELS
    header("Set", "Measure", *models)
    for name, texts, labels, scoring in datasets(options.data):
        texts, y = np.array(texts, object), np.unique(labels, return_inverse=True)[1]
        splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(texts, y))
        cells = []
        for tune in models.values():
            model = tune(texts[splits[0][0]], y[splits[0][0]], scoring)
            scores = 100 * cross_val_score(
                model, texts, y, scoring=scoring, cv=splits, error_score="raise"
            )
            cells.append(f"{np.mean(scores):.2f} ± {np.std(scores, ddof=1) / 5**0.5:.2f}")
        row(name, scoring, *cells)


if __name__ == "__main__":
    main()
