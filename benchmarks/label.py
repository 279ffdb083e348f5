"""`label` against bare bulk updates, and against a script with the scikit-learn peer.

    python -m benchmarks.label DATA URL [--reviews 100000] [--script-reviews 10000]
    python -m benchmarks.label DATA URL --memory 100000 1000000
    python -m benchmarks.label DATA URL --against COMMIT

DATA holds IMDB's train, test and unlabeled files. Each contender gets a clone of one index, and
its time ends with a refresh. The indices are deleted afterwards.
"""

import argparse
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
import polars as pl
from elastic_transport import Urllib3HttpNode
from elasticsearch import Elasticsearch, helpers

from benchmarks.common import header, row, server_seconds, timed
from benchmarks.peers import words_and_characters
from es_features import SkipGramClassifier
from es_features.cluster.client.connection import Connection
from es_features.cluster.settings import ClusterSettings
from es_features.cluster.source.destination import Destination
from es_features.cluster.source.target import Target

PAGE = 1000
ROOT = Path(__file__).parents[1]


class AnyServer(Urllib3HttpNode):
    """Lets the official client, and so its helpers, speak to OpenSearch too."""

    def perform_request(self, *arguments, headers, **options):
        headers = dict(headers) | {"accept": "application/json", "content-type": "application/json"}
        reply = super().perform_request(*arguments, headers=headers, **options)
        reply.meta.headers["x-elastic-product"] = "Elasticsearch"
        return reply


def pages(items):
    items = iter(items)
    while page := list(islice(items, PAGE)):
        yield page


def send(connection, index, items):
    def one(page):
        reply = connection.send("POST", f"/{index}/_bulk?filter_path=errors", b"".join(page))
        assert not orjson.loads(reply)["errors"]

    list(connection.map(one, pages(items)))
    connection.request("POST", f"/{index}/_refresh")


@contextmanager
def made(connection, action="", body=None):
    name = f"es-features-benchmark-{secrets.token_hex(4)}"
    body = (body or {}) | {"settings": {"number_of_replicas": 0, "blocks.write": None}}
    connection.request("PUT", f"{action}/{name}", body)
    try:
        connection.request("GET", f"/_cluster/health/{name}?wait_for_status=green")
        yield name
    finally:
        connection.request("DELETE", f"/{name}")


@contextmanager
def loaded(connection, texts, count):
    with made(connection, body={"mappings": {"properties": {"text": {"type": "text"}}}}) as index:
        documents = enumerate(orjson.dumps({"text": text}) for text in islice(cycle(texts), count))
        send(connection, index, (b'{"index":{"_id":"%d"}}\n%b\n' % pair for pair in documents))
        yield index


def bare(connection, index, count):
    """Nothing is read or predicted: the same field, pages and connections, with a fixed answer."""
    Target("es_features", "keyword").create(connection, Destination(connection, index))
    answer = {"label": "pos", "probability": 0.987654, "model": "0123456789abcdef"}
    change = orjson.dumps({"doc": {"es_features": answer}})
    send(connection, index, (b'{"update":{"_id":"%d"}}\n%b\n' % (i, change) for i in range(count)))


def label(model, connection, index, count, checkout=ROOT):
    """The whole command, start-up included. Returns its peak memory in MB, where Linux tells."""
    settings = [f"--set=cluster.url={connection.settings.url}", f"--set=source.index={index}"]
    command, peak = [sys.executable, "-m", "es_features", "label", model, *settings], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=checkout) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = int(status.split("VmHWM:")[1].split()[0])
            time.sleep(0.05)
        assert f"Labelled {count:,} " in process.stdout.read()
    return peak * 1024 / 1e6


def script(peer, connection, index, count):
    client = Elasticsearch(connection.settings.url.split(","), node_class=AnyServer)

    def updates():
        for hits in pages(islice(helpers.scan(client, index=index, size=PAGE), count)):
            labels = peer.predict([hit["_source"]["text"] for hit in hits]).tolist()
            for hit, found in zip(hits, labels, strict=True):
                change = {"es_features": {"label": found}}
                yield {"_op_type": "update", "_index": index, "_id": hit["_id"], "doc": change}

    assert helpers.bulk(client, updates(), chunk_size=PAGE)[0] == count
    connection.request("POST", f"/{index}/_refresh")


def cpu_seconds(connection):
    """So far: of this process and its finished children, and of the server."""
    return np.array([sum(os.times()[:4]), server_seconds(connection)])


def measured(connection, original, contender, count):
    """A contender's seconds on a clone: by the clock, of the client's CPU, and of the server's."""
    with made(connection, f"/{original}/_clone") as index:
        before = cpu_seconds(connection)
        took = timed(contender, connection, index, count)[0]
        return np.append(took, cpu_seconds(connection) - before)


def against(connection, texts, train, folder, options):
    """This checkout and an older commit take turns, each with a model that it trained itself."""
    (older := Path(folder, "older")).mkdir()
    archive = subprocess.check_output(["git", "archive", options.against], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", older], input=archive, check=True)
    pl.DataFrame(train, ["text", "label"], orient="col").write_csv(file := f"{folder}/train.csv")
    contenders = {}
    for number, (name, checkout) in enumerate({options.against: older, "Now": ROOT}.items()):
        run = [sys.executable, "-m", "es_features", "run", "--train", file]
        out = f"{folder}/{number}"
        subprocess.run([*run, "--out", out], cwd=checkout, check=True, capture_output=True)
        contenders[name] = partial(label, out, checkout=checkout)
    with loaded(connection, texts, options.reviews) as original:
        connection.request("PUT", f"/{original}/_settings", {"blocks.write": True})
        rounds = [
            [measured(connection, original, one, options.reviews) for one in contenders.values()]
            for _ in range(3)
        ]
    # The first round also pays for compiling, on both sides.
    header(f"{options.reviews:,} reviews, best of three", "Time", "Client's CPU", "Server's CPU")
    for name, took in zip(contenders, np.min(rounds, axis=0), strict=True):
        row(name, *(f"{seconds:.1f} s" for seconds in took))


def speed(connection, texts, model, peer, options):
    count, part = options.reviews, min(options.reviews, options.script_reviews)
    with loaded(connection, texts, count) as original:
        connection.request("PUT", f"/{original}/_settings", {"blocks.write": True})
        seconds = partial(measured, connection, original)
        # The server compiles its code as it goes, and ours is compiled on first use.
        with loaded(connection, texts, part) as index:
            label(model, connection, index, part)
        seconds(bare, count)
        scaled = f", scaled up from {part:,}" if part < count else ""
        times = {
            "Bare bulk updates": seconds(bare, count),
            "`es-features label`": seconds(partial(label, model), count),
            f"Scan, scikit-learn, bulk{scaled}": seconds(partial(script, peer), part)
            * count
            / part,
        }
    header(f"{count:,} reviews", "Time", "Client's CPU", "Server's CPU", "Share of the bare rate")
    for name, took in times.items():
        row(name, *(f"{s:.1f} s" for s in took), f"{times['Bare bulk updates'][0] / took[0]:.0%}")


def memory(connection, texts, model, counts):
    """The documents are pieces of reviews, so new words keep coming."""
    short = [text[i : i + 100] for text in texts for i in range(0, len(text), 100)]
    header("Documents of 100 characters", "Peak memory of `label`, MB")
    for count in counts:
        with loaded(connection, short, count) as index:
            row(f"{count:,}", f"{label(model, connection, index, count):.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("url")
    parser.add_argument("--reviews", type=int, default=100_000)
    parser.add_argument("--script-reviews", type=int, default=10_000)
    parser.add_argument("--train", type=int, default=10_000, help="reviews that both models learn")
    parser.add_argument("--memory", type=int, nargs="+", metavar="N", help="in place of speed")
    parser.add_argument("--against", metavar="COMMIT", help="time an older `label` beside this")
    options = parser.parse_args()
    splits = ("train", "test", "unlabeled")
    tables = [pl.read_parquet(options.data / "imdb" / f"{split}.parquet") for split in splits]
    texts = [text for table in tables for text in table["text"].to_list()]
    train = texts[: options.train], tables[0]["label"].to_list()[: options.train]
    with TemporaryDirectory() as folder, Connection(ClusterSettings(url=options.url)) as connection:
        if options.against:
            return against(connection, texts, train, folder, options)
        SkipGramClassifier().fit(*train).save(model := f"{folder}/model")
        if options.memory:
            memory(connection, texts, model, options.memory)
        else:
            speed(connection, texts, model, words_and_characters().fit(*train), options)


if __name__ == "__main__":
    main()
