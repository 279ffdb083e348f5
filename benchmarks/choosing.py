"""300 labels that `suggest` chose in rounds of 50, beside 300 random ones.

Needs sets/NAME/train.parquet and test.parquet (text, label). The true labels stand in for a person,
and each model is that of `run`. A sample is a random four fifths of the training file. With
`--held-out`, the other fifth is the test set, as choosing settings needs.

`--latency` times the page of `annotate` in Chromium instead, with 100,000 documents.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.common import arguments, header, row
from es_features.job import Job
from es_features.pipeline.features import features
from es_features.pipeline.index import index
from es_features.pipeline.suggest import suggest
from es_features.pipeline.train import train
from es_features.store.index import LocalIndex

SETS = "banking77 clinc150 trec sst2 tweet-emotion ag-news ohsumed yelp".split()
LABELS, ROUND = 300, 50


def compare(pool, test, folder, model):
    """The metrics of `run` on random labels, and on chosen ones."""
    files = {name: str(folder / f"{name}.parquet") for name in ("train", "test", "labels")}
    pool.select("id", "text").write_parquet(files["train"])
    test.select("id", "text", "label").write_parquet(files["test"])
    job = Job.checked(out=folder / "out", data=files, model=model)
    index(job)
    features(job)
    rounds = []
    for _ in range(LABELS // ROUND):
        table = suggest(job, ROUND).drop("label")
        rounds.append(table.join(pool.select("id", "label"), on="id"))
        pl.concat(rounds).write_parquet(files["labels"])
    chosen = train(job)
    kept = LocalIndex(job.out / "index").rows()  # It leaves out copies of test texts.
    pool.join(kept, on="id", how="semi", maintain_order="left").head(LABELS).write_parquet(
        files["labels"]
    )
    return train(job), chosen


def accuracy(options):
    model = {"encoder": options.encoder} if options.encoder else {}
    header(
        "Set", "Random", "Chosen", "Gain", "Chosen: its own estimate", "ECE random", "ECE chosen"
    )
    table = []
    for name in options.sets:
        whole, test = (
            pl.read_parquet(options.data / "sets" / name / f"{split}.parquet")
            .with_row_index("id")
            .with_columns(pl.format(f"{split}-{{}}x", "id").alias("id"), pl.col("label").cast(str))
            for split in ("train", "test")
        )
        runs = []
        for seed in range(options.samples):
            mixed, size = whole.sample(fraction=1, shuffle=True, seed=seed), whole.height * 4 // 5
            with TemporaryDirectory() as folder:
                tested = mixed[size:] if options.held_out else test
                random, chosen = compare(mixed[:size], tested, Path(folder), model)
            scores = [100 * metrics["accuracy"] for metrics in (random, chosen)]
            errors = [100 * metrics["calibration"]["ece"] for metrics in (random, chosen)]
            own = 100 * chosen["validation"]["accuracy"]
            runs.append([*scores, scores[1] - scores[0], own, *errors])
        table.append(np.mean(runs, axis=0))
        row(name, *(f"{value:.1f}" for value in table[-1]))
    row("Mean", *(f"{value:.1f}" for value in np.mean(table, axis=0)))


# Presses a number key, and returns the milliseconds until the next document has been painted.
_PRESS = """key => new Promise(resolve => {
    const start = performance.now();
    const done = () => setTimeout(() => resolve(performance.now() - start));
    new MutationObserver((_, observer) => { observer.disconnect(); requestAnimationFrame(done); })
        .observe(document.getElementById("text"), {childList: true});
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
})"""


def latency(options):
    from playwright.sync_api import sync_playwright

    documents = pl.read_parquet(options.data / options.latency).head(100_000)
    documents = documents.select("text", "label").with_row_index("id")
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        documents.select("id", "text").write_parquet(f"{folder}/documents.parquet")
        documents.sample(LABELS, seed=0).write_csv(f"{folder}/labels.csv")
        command = "annotate --train documents.parquet --set data.labels=labels.csv --port 0".split()
        command += [f"--set=model.encoder={options.encoder}"] * bool(options.encoder)
        with subprocess.Popen(
            [sys.executable, "-m", "es_features", *command], cwd=folder, stderr=subprocess.PIPE
        ) as server:
            try:
                address = next(line for line in server.stderr if b"Serving on" in line).split()[-1]
                page = playwright.chromium.launch(
                    executable_path=shutil.which("chromium")
                ).new_page()
                page.goto(address.decode())
                page.wait_for_selector("#choices div")
                times = np.array([_label_twice(page) for _ in range(15)])
            finally:
                server.terminate()
    print(
        f"{documents.height:,} documents, {LABELS} labels, {documents['label'].n_unique()} classes"
    )
    header("From a key until", "Median", "Slowest")
    for name, found in [("the next document shows", times[:, :2]), ("it counts", times[:, 2])]:
        row(name, f"{np.median(found):,.0f} ms", f"{found.max():,.0f} ms")


def _label_twice(page):
    """The second label comes just after a refit has begun, which is the worst case."""
    first, start = page.evaluate(_PRESS, "1"), time.perf_counter()
    second = page.evaluate(_PRESS, "2")
    while not page.request.get(f"{page.url}progress").json()["fresh"]:
        time.sleep(0.05)
    return first, second, 1000 * (time.perf_counter() - start)


def main():
    options = arguments(
        __doc__,
        sets={"nargs": "+", "default": SETS},
        samples={"type": int, "default": 3},
        encoder={"help": "model.encoder"},
        latency={"nargs": "?", "const": "large/reddit-200/train.parquet", "metavar": "FILE"},
        **{"held-out": {"action": "store_true"}},
    )
    (latency if options.latency else accuracy)(options)


if __name__ == "__main__":
    main()
