"""A study of documents that live in the cluster."""

import json
import secrets

import polars as pl
import urllib3


def test_a_study_reads_the_source_and_publishes_nothing(cli, server_url, reviews, tmp_path):
    name, server = f"es-features-test-{secrets.token_hex(4)}", server_url.split(",")[0]
    lines = [
        json.dumps(line)
        for i, (text, label) in enumerate(zip(*reviews(60), strict=True))
        for line in ({"index": {}}, {"body": text, "mood": label, "year": i // 40})
    ]
    headers, body = {"content-type": "application/x-ndjson"}, "\n".join(lines) + "\n"
    urllib3.request("POST", f"{server}/{name}-source/_bulk?refresh", body=body, headers=headers)
    settings = {"cluster__url": server_url, "cluster__index": name, "source__test": "year:1"}
    settings |= {"source__index": f"{name}-source", "source__text": "body", "source__label": "mood"}
    try:
        cli("study", "--out", tmp_path, features__max_n=2, study__models='["l2-lr"]', **settings)
        assert list(urllib3.request("GET", f"{server}/{name}*").json()) == [f"{name}-source"]
    finally:
        urllib3.request("DELETE", f"{server}/{name}-source")
    results = pl.read_csv(tmp_path / "study/results.csv")
    assert set(results["split"]) == {0} and results["accuracy"].min() > 0.8
