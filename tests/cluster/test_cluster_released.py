"""An index laid out exactly as commit 180afdc published it."""

import getpass
import secrets

import polars as pl
import pytest
from scipy.sparse import load_npz

from es_features.cluster.published import generations
from es_features.store.folder import digest

FILES = {
    "train": "id,text,label\nr1,not a good film,neg\nr2,a good film,pos\n"
    "r3,not good not good,neg\nr4,a very good film,pos\n",
    "test": "id,text,label\nr5,not very good,neg\nr6,good good film,pos\n",
}
META = {
    "key": "9194c356e61d79b74199f5bd90c08a32",  # which that commit made from FILES
    "sizes": {"train": 4, "test": 2, "unlabeled": 0},
    "text": None,
    "analysis": {
        "analyzer": "lookup",
        "language": "en",
        "rules": 1,
        "lemmatizer": "simplemma 2.0.0",
    },
}
SCRIPT = "return query.boost > 1 ? query.boost * Math.round(6 * doc.freq) : doc.freq;"
SETTINGS = {
    "sort.field": "row",
    "analysis.tokenizer.spaces": {"type": "char_group", "tokenize_on_chars": [" "]},
    "analysis.analyzer.lemmas": {"type": "custom", "tokenizer": "spaces"},
    "similarity.frequency": {"type": "scripted", "script": {"source": SCRIPT}},
}
STORED = {"type": "keyword", "index": False, "doc_values": False}
FIELDS = {
    **dict.fromkeys(["id", "label", "group"], STORED),
    "row": {"type": "long"},
    "length": {"type": "long", "index": False},
    "split": {"type": "keyword"},
    "lemmas": {"type": "text", "analyzer": "lemmas", "similarity": "frequency", "norms": False},
}


@pytest.fixture
def released(connect, cli, server_url, tmp_path):
    """Runs a command on such an index, which was published from `tmp_path / "out"`."""
    connection, out = connect(), tmp_path / "out"
    alias = connection.settings.index
    name = f"{alias}-20260101-120000-{secrets.token_hex(4)}"
    record = {
        "format": 1,
        "name": name,
        "alias": alias,
        "splits": {"train": [0, 4], "test": [4, 6]},
        "scripted": True,
        "changed": 1767268800.0,
        "meta": META | {"job": digest(getpass.getuser(), str(out.resolve()))},
    }
    mappings = {"dynamic": "strict", "_meta": {"es_features": record}, "properties": FIELDS}
    aliases = {alias: {"is_write_index": True}}
    body = {"settings": SETTINGS, "mappings": mappings, "aliases": aliases}
    connection.request("PUT", f"/{name}", body)
    lines = [(split, line) for split in FILES for line in FILES[split].splitlines()[1:]]
    for row, (split, line) in enumerate(lines):
        id_, text, label = line.split(",")
        document = {"row": row, "id": id_, "split": split, "label": label, "group": None}
        document |= {"length": len(text.split()), "lemmas": text}
        connection.request("PUT", f"/{name}/_doc/{row}?refresh=true", document)
    connection.request("PUT", f"/{name}/_settings", {"index.blocks.write": True})

    files = []
    for split, text in FILES.items():
        (tmp_path / f"{split}.csv").write_text(text)
        files += [f"--{split}", tmp_path / f"{split}.csv"]
    cli("index", *files, "--out", out)

    def run(*arguments, **settings):
        return cli(*arguments, cluster__url=server_url, cluster__index=alias, **settings)

    run.files, run.name, run.connection = files, name, connection
    return run


@pytest.mark.parametrize("matcher", ["span_near", "scan"])
@pytest.mark.parametrize("with_files", [False, True])
def test_it_gives_the_embedded_matrices(released, cli, tmp_path, matcher, with_files):
    there, here = tmp_path / "colleague", tmp_path / "out"
    released("features", *released.files * with_files, "--out", there, features__matcher=matcher)
    cli("features", "--out", here)
    for split in FILES:
        ours, theirs = (load_npz(out / f"features/{split}.npz") for out in (there, here))
        assert ours.nnz and abs(ours - theirs).max() < 1e-6
    assert pl.read_parquet(there / "features/rows.parquet")["id"].to_list() == [
        f"r{i}" for i in range(1, 7)
    ]


def test_other_documents_are_noticed(released, tmp_path):
    shown = released("features", *released.files[:2], "--out", tmp_path / "colleague", code=1)
    assert "other documents" in shown.err


def test_only_its_job_cleans_it(released, tmp_path):
    out, away = tmp_path / "out", tmp_path / "away"
    assert released.name in released("status", "--out", out).out
    out.rename(away)  # leaves a colleague with the same user name and path
    assert released("clean", "--out", out).out.startswith(f"Left index {released.name}")
    (away / "index").rename(out / "index")
    assert released("clean", "--out", out).out.startswith(f"Removed index {released.name}")


def test_indexing_again_lets_the_folder_move(released, tmp_path):
    released("index", *released.files, "--out", tmp_path / "out", data__seed=1)
    (tmp_path / "out").rename(tmp_path / "moved")
    assert released("clean", "--out", tmp_path / "moved").out.count("Removed index") == 2
    assert generations.live(released.connection) is None
