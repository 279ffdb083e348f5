"""Records, corrected labels, comparing, an encoder and choosing, through each interface.

The documents are synthetic intents (see corpus.py) with two keyword fields. Commands are timed as
whole processes. Needs the folder `sets`, and the extra `encoder`.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks import corpus
from benchmarks.common import arguments, header, process, row, timed
from benchmarks.latency import post_all, serving
from es_features import SkipGramClassifier, load_model
from es_features.analysis.encoder import ENGLISH

KEYWORDS = ["channel", "amount"]


def command(*arguments):
    return process("es_features", *arguments)[0]


def applying(name, out, file, documents):
    yield f"{name}: `predict`", command("predict", out, file)
    (model := load_model(out)).predict(documents[:1])
    yield f"{name}: Python `predict`", timed(model.predict, documents)[0]
    with serving(out) as (address, _):
        yield f"{name}: HTTP predict", timed(post_all, address, documents)[0]


def measure(data, size, folder):
    rng, file = np.random.default_rng(0), corpus.write(data, folder / "in.parquet", size, "intents")
    table = pl.read_parquet(file).with_columns(
        channel=rng.choice(["mail", "chat", "phone"], size), amount=rng.exponential(50, size)
    )
    table.write_parquet(file)
    texts, plain, out = table["text"].to_list(), folder / "plain", folder / "out"
    yield "Texts: `run`", command("run", "--train", file, "--out", plain)
    yield from applying("Texts", plain, file, texts)

    run = partial(command, "run", "--train", file, "--out", out, f"--set=data.keywords={KEYWORDS}")
    yield "Records: `run`", run()
    fit = SkipGramClassifier(text="text", keywords=KEYWORDS).fit
    fit(table[:200], table["label"][:200])  # loads the compiled code
    yield "Records: Python `fit`", timed(fit, table, table["label"])[0]
    yield from applying("Records", out, file, table.drop("label").to_dicts())
    pl.DataFrame({"id": [0], "label": table["label"][1:2]}).write_csv(labels := folder / "fix.csv")
    yield "`run` after a corrected label", run(f"--set=data.labels={labels}")
    yield "`evaluate --against`", command("evaluate", out, file, "--against", plain)

    few = table.select("text", label=pl.when(pl.int_range(size) < 300).then("label"))
    few.write_parquet(unlabeled := folder / "few.parquet")
    run = partial(command, "run", "--train", unlabeled, "--out", taught := folder / "taught")
    yield "300 labels: `run`", run()
    yield "300 labels: `suggest`", command("suggest", taught)
    yield "With an encoder: first `run`", run(encoder := f"--set=model.encoder={ENGLISH}")
    yield "With an encoder: `suggest`", command("suggest", taught, encoder)
    yield "Encoder kept: `run`, vectors cached", run(encoder, "--set=model.keep_encoder=true")
    few[:500].write_parquet(unlabeled)
    yield from applying("Encoder kept, 500 texts", taught, unlabeled, texts[:500])


def main():
    options = arguments(__doc__, sizes={"nargs": "+", "type": int, "default": [2000, 30_000]})
    columns = []
    for size in options.sizes:
        with TemporaryDirectory() as folder:
            columns.append(dict(measure(options.data, size, Path(folder))))
    header("Seconds", *(f"{size:,} documents" for size in options.sizes))
    for name in columns[0]:
        row(name, *(f"{column[name]:.2f}" for column in columns))


if __name__ == "__main__":
    main()
