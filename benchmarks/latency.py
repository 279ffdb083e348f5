"""IMDB in Python beside fastText, from raw text; then single reviews, and HTTP."""

import http.client
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.common import arguments, read, timed


@contextmanager
def serving(model):
    command = [sys.executable, "-m", "es_features", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stderr.readline().split("//")[-1].strip(), psutil.Process(server.pid)
        finally:
            server.terminate()


def post(connection, texts):
    body = json.dumps({"texts" if isinstance(texts[0], str) else "records": texts}).encode()
    connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    assert reply.status == 200 and len(json.load(reply)) == len(texts)


def post_all(address, texts):
    with closing(http.client.HTTPConnection(address)) as connection:
        for start in range(0, len(texts), 500):
            post(connection, texts[start : start + 500])


def load(address, texts, seconds):
    """The time of each request from four clients, each sending one review after another."""
    end = time.monotonic() + seconds

    def client(number):
        times, reviews = [], cycle(texts[number::4])
        with closing(http.client.HTTPConnection(address)) as connection:
            while time.monotonic() < end:
                times.append(timed(post, connection, [next(reviews)])[0])
        return times

    with ThreadPoolExecutor(4) as pool:
        return np.concatenate(list(pool.map(client, range(4))))


def main(data, folder):
    from benchmarks.peer_scripts import MEASURED, FastText
    from es_features import SkipGramClassifier, load_model

    train, (texts, labels) = (read(data, f"imdb/{split}") for split in ("train", "test"))
    SkipGramClassifier().fit(train[0][:200], train[1][:200])  # loads the compiled code
    seconds, fitted = timed(SkipGramClassifier().fit, *train)
    fitted.save(folder)
    peer = FastText()
    peer.fit(*train, folder.with_name("fasttext"))
    theirs, guesses = timed(peer.predict, texts)
    print(f"Fit: {seconds:.1f} s against {MEASURED['fit']:.1f} s, {MEASURED['fit'] / seconds:.1f}x")
    print(f"Accuracy: {fitted.score(texts, labels):.2%} against {(labels == guesses).mean():.2%}")
    for work in ("batch", "single"):
        model = load_model(folder)  # anew, with no lemmas cached
        model.predict(["Loads the dictionary and the kernels."])
        if work == "batch":
            ours = timed(model.predict, texts)[0]
            print(f"All: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f}x")
        else:
            each = [timed(model.predict, [text])[0] for text in texts[:2000]]
            print(f"One review: median {1000 * np.median(each):.2f} ms")
    with serving(folder) as (address, server):
        post_all(address, texts)  # fills the lemma cache, which is bounded
        before = server.memory_info().rss
        times = 1000 * load(address, texts, 20)
        print(
            f"HTTP: {len(times):,} requests, none failed; median {np.median(times):.1f} "
            f"ms, p99 {np.quantile(times, 0.99):.1f} ms; memory {before / 1e6:.0f} MB before, "
            f"{server.memory_info().rss / 1e6:.0f} MB after"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(arguments(__doc__).data, Path(scratch, "model"))
