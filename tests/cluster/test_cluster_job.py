"""Which jobs use a cluster. These need no server."""

import pytest
from cluster_proxy import Proxy, refusal

from es_features.job import load_job

URL = "http://127.0.0.1:9"


def test_a_leftover_address_uploads_nothing(cli, train_file, tmp_path, monkeypatch):
    with Proxy(URL) as listener:
        listener.answer = lambda call: refusal(400, "unexpected")
        monkeypatch.setenv("ES_URL", listener.url)
        shown = cli("index", "--train", train_file, "--out", tmp_path)
    assert not listener.calls
    assert "cluster.index" in shown.err


@pytest.mark.parametrize(
    ("toml", "assignments", "url"),
    [
        ("", [], None),
        ("cluster.concurrency = 4", [], None),
        ("cluster.index = 'es-features'", [], URL),
        ("", ["cluster.index=mine"], URL),
        ("source.index = 'reviews'", [], URL),
        ("cluster.url = 'http://127.0.0.1:7'", [], URL),
        ("", ["cluster.url=http://127.0.0.1:7"], "http://127.0.0.1:7"),
        ("cluster.index = 'mine'", ["cluster.url="], None),
    ],
)
def test_the_job_must_ask_for_a_cluster(tmp_path, monkeypatch, toml, assignments, url):
    monkeypatch.setenv("ES_URL", URL)
    (file := tmp_path / "job.toml").write_text(toml)
    assert load_job(str(file), {}, assignments).cluster.url == url
