"""The manual's way from an index with no labels to a labelled one."""

import re
from pathlib import Path

import polars as pl
from fastapi.testclient import TestClient

PAGE = (Path(__file__).parents[2] / "docs/annotate.md").read_text()


def test_the_walk_in_the_docs(cli, theirs, server_url, reviews, tmp_path, monkeypatch):
    texts, labels = reviews(400)
    teams = {f"t{i:03}": team for i, team in enumerate(labels)}
    theirs.create()
    theirs.add({id_: {"subject": "hi", "body": texts[i]} for i, id_ in enumerate(teams)})
    job = re.search(r"```toml\n(.*?)```", PAGE, re.S)[1]
    (tmp_path / "tickets.toml").write_text(job.replace('"tickets"', f'"{theirs.name}"'))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ES_URL", server_url)

    def label_some(app, *_):
        client = TestClient(app, "http://localhost")
        for _ in range(100):
            shown = client.post("/next", json={}).json()
            body = {"key": shown["key"], "label": teams[shown["id"]]}
            client.post("/label", json=body).raise_for_status()

    monkeypatch.setattr("es_features.service.web.listen", label_some)
    for line in re.findall(r"^es-features ([^#\n]*)", PAGE, re.M):
        if "--output labels.csv" not in line:  # The page has already written that file.
            cli(*line.split())
    assert [hit["_source"]["es_features"]["label"] for hit in theirs.hits()] == labels
    assert not set(pl.read_csv("more.csv")["id"]) & set(pl.read_csv("labels.csv")["id"])
