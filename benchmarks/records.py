"""Records with keyword fields, beside the scikit-learn peer with one-hot columns.

Needs records/NAME/train.parquet and test.parquet, with the fields below and `label`.
"""

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder
from sklearn.svm import LinearSVC

from benchmarks import peers
from benchmarks.common import arguments, header, row, timed
from es_features import SkipGramClassifier

FIELDS = {
    "eclipse-bugs": (["summary"], ["product", "severity", "op_sys", "version"]),
    "reddit-posts": (["title", "body"], ["domain", "score", "num_comments"]),
    "github-issues": (["title", "body"], ["repo"]),
}


def peer(table, keywords):
    """Its one-hot columns count 0.4, and numbers are cut into ten quantiles."""
    numbers = [name for name in keywords if table[name].dtype.is_numeric()]
    lighter = FunctionTransformer(lambda x: 0.4 * x)
    one_hot = make_pipeline(OneHotEncoder(handle_unknown="ignore"), lighter)
    columns = make_column_transformer(
        (peers.word_and_character_tfidf(), "joined"),
        (one_hot, [name for name in keywords if name not in numbers]),
        (make_pipeline(KBinsDiscretizer(10), lighter), numbers),
    )
    return make_pipeline(columns, LinearSVC(C=0.5))


def main():
    data, scores = arguments(__doc__).data, []
    header("Set", "Text alone", "With keywords", "Peer", "Our fit", "Peer's fit")
    for name, (text, keywords) in FIELDS.items():
        joined = pl.concat_str(text, separator="\n", ignore_nulls=True)
        train, test = (
            pl.read_parquet(data / f"records/{name}/{split}.parquet").with_columns(joined=joined)
            for split in ("train", "test")
        )
        models = [SkipGramClassifier(text=text, keywords=names) for names in (None, keywords)]
        fits = [timed(m.fit, train, train["label"]) for m in (*models, peer(train, keywords))]
        scores.append([100 * model.score(test, test["label"]) for _, model in fits])
        row(name, *(f"{s:.1f}" for s in scores[-1]), *(f"{s:.1f} s" for s, _ in fits[1:]))
    row("Mean", *(f"{score:.1f}" for score in np.mean(scores, axis=0)), "", "")


if __name__ == "__main__":
    main()
