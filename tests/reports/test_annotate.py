"""The server of `annotate`, and the file that it keeps."""

import csv
import io
import json
import resource

import pytest
from annotating import annotating, label_next, progress_once, saved, write_tickets

from es_features.annotate.labels_file import LabelsFile
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError


@pytest.fixture
def teams(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_tickets(tmp_path)


def opened():
    return LabelsFile(DataSettings(labels="labels.csv"))


def add(file, id_, label, chosen="picked"):
    return file.add({"id": id_, "label": label, "chosen": chosen})


def test_the_model_learns_and_run_scores_only_the_random_documents(tmp_path, teams, cli):
    with annotating(tmp_path) as client:
        for _ in range(130):
            document, _ = label_next(client, teams.get)
        progress = progress_once(client)
        assert client.post("/next", json={}).json()["likely"][0][1] > 0.4
        client.post("/label", json={"key": document["key"], "label": "x", "review": True})
        assert dict(client.get("/progress").json()["classes"]).keys() == {*teams.values(), "x"}
        client.post("/undo", json={"entry": 131})
    assert len(saved(tmp_path)) == progress["labeled"] == 130
    assert saved(tmp_path).items() <= teams.items()
    random = (tmp_path / "labels.csv").read_text().count(",random,")
    assert 20 <= progress["estimate"]["size"] == random <= 35
    assert progress["estimate"]["interval"][0] < progress["estimate"]["value"] == 1
    shown = cli("run", "--train", "tickets.csv", data__labels="labels.csv").out
    assert f"on {random} held-out" in shown and f"the {130 - random} documents" in shown
    before = (tmp_path / "labels.csv").read_bytes()
    cli("clean", "out")
    assert (tmp_path / "labels.csv").read_bytes() == before


def test_tabs_get_different_documents_until_none_is_left(tmp_path):
    teams = write_tickets(tmp_path, 50)
    with annotating(tmp_path) as client:
        labeled = {label_next(client, teams.get)[0]["id"] for _ in range(5)}
        shown = [client.post("/next", json={}).json()["id"] for _ in range(45)]
        assert {*shown, *labeled} == set(teams)
        assert client.post("/next", json={}).json() is None
        assert client.post("/next", json={"again": True}).json()["id"] in shown


def test_what_it_refuses_changes_nothing(tmp_path, teams, cli):
    with annotating(tmp_path) as client:
        label_next(client, lambda _: "Billing")
        document, reply = label_next(client, lambda _: " billing. ")
        assert reply.json()["label"] == "Billing"
        before, body = saved(tmp_path), {"key": document["key"], "label": "access"}
        for label in ("", " ", "nan", "n/a", "a|b", ["a", "b"], "x" * 501):
            assert client.post("/label", json=body | {"label": label}).status_code == 422
        for key in ("3-1", "999999-1", "x"):
            assert client.post("/label", json=body | {"key": key}).status_code == 422
        # These are all that another site's page can send without the server's consent.
        for kind in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data", ""):
            headers = {"content-type": kind} if kind else {}
            assert client.post("/label", content=json.dumps(body), headers=headers).is_client_error
        asking = {"origin": "http://other.test", "access-control-request-method": "POST"}
        assert "access-control-allow-origin" not in client.options("/label", headers=asking).headers
        assert client.post("/label", json=body, headers={"host": "other.test"}).status_code == 400
        assert "Another `annotate`" in cli("annotate", "out", code=1, data__labels="labels.csv").err
        if hasattr(resource, "prlimit"):  # A limit on file sizes acts as a full disk does.
            limits = resource.prlimit(client.server.pid, resource.RLIMIT_FSIZE, (100, -1))
            assert "labels are safe" in client.post("/label", json=body).json()["detail"]
            resource.prlimit(client.server.pid, resource.RLIMIT_FSIZE, limits)
        assert saved(tmp_path) == before
        assert client.post("/label", json=body).is_success
    assert "data.labels" in cli("annotate", "out", code=1).err
    assert ".csv" in cli("annotate", "out", code=1, data__labels="labels.xlsx").err
    assert "needs a token" in cli("annotate", "out", "--host=0.0.0.0", code=1).err


def test_it_takes_up_what_a_spreadsheet_saves_and_doubts_a_wrong_label(tmp_path, teams, table):
    ids = list(teams)[:60]
    with annotating(tmp_path) as client:
        table(tmp_path / "labels.csv", id=ids, label=["shipping", *map(teams.get, ids[1:])])
        assert progress_once(client, lambda now: now["labeled"] == 60)["random"] == 60
        first = client.get("/doubts").json()[0]
        assert (first["id"], first["label"], first["suggested"]) == (
            "T-0",
            "shipping",
            teams["T-0"],
        )
        client.post("/label", json={"key": first["key"], "label": "shipping", "review": True})
        assert progress_once(client)["random"] == 60
        assert "T-0" not in [document["id"] for document in client.get("/doubts").json()]
        with (tmp_path / "labels.csv").open("a") as file:
            file.write("T-9999,access,,,\n")
        assert "T-9999" in progress_once(client, lambda now: now["problem"])["problem"]
        document, _ = label_next(client, teams.get)
    assert document["id"] in saved(tmp_path)


def test_labels_follow_their_texts_when_rows_move(tmp_path, monkeypatch, table, cli):
    monkeypatch.chdir(tmp_path)
    texts = [f"={word} w{i} é" for i in range(20) for word in ("good", "bad")]
    table(tmp_path / "tickets.csv", text=texts)
    with annotating(tmp_path) as client:
        for _ in range(20):
            label_next(client, lambda id_: texts[int(id_)][1:4])
        stale = client.post("/next", json={}).json()
    table(tmp_path / "tickets.csv", text=texts[::-1])
    with annotating(tmp_path) as client:
        assert client.post("/label", json={"key": stale["key"], "label": "bad"}).status_code == 422
    cli("run", "--train", "tickets.csv", data__labels="labels.csv")
    assert "0,goo," in cli("predict", "out", table(tmp_path / "new.csv", text=["good"])).out


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-16")])
def test_a_stale_save_loses_no_label(tmp_path, teams, separator, encoding):
    file, path = opened(), tmp_path / "labels.csv"
    entries = [add(file, f"T-{i}", "à") for i in range(4)]
    rows = list(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))
    file.remove(entries[3])
    add(file, "T-3", "b")
    add(file, "T-0", "corrected", None)
    add(file, "T-4", "b")

    # The spreadsheet changes a label, deletes a row, and adds a column.
    rows[2][1], rows[0][0] = "edited", "ID"
    with path.open("w", newline="", encoding=encoding) as out:
        csv.writer(out, delimiter=separator).writerows([*r, "note"] for r in rows[:3] + rows[4:])
    add(file, "T-5", "c")
    wanted = {"T-0": "corrected", "T-1": "edited", "T-3": "b", "T-4": "b", "T-5": "c"}
    assert saved(tmp_path) == wanted and path.read_text().count("note") == 4


def test_run_finds_the_labels_that_a_save_dropped_after_the_server_stopped(tmp_path, teams, cli):
    file, path = opened(), tmp_path / "labels.csv"
    for i, (id_, team) in enumerate(list(teams.items())[:30]):
        if i == 10:
            stale = path.read_bytes()
        add(file, id_, team)
    del file
    path.write_bytes(stale)
    output = cli("run", "--train", "tickets.csv", data__labels="labels.csv")
    assert "Trained on 30 " in output.out and "lacks 20 labels" in output.err
    path.unlink()
    opened()
    assert len(saved(tmp_path)) == 30


def test_a_file_that_cannot_be_read_is_left_alone(tmp_path, teams):
    file, path = opened(), tmp_path / "labels.csv"
    add(file, "T-0", "a")
    path.write_text("name,team\nx,y\n")
    with pytest.raises(UserError, match="id and label"):
        add(file, "T-1", "b")
    assert path.read_text() == "name,team\nx,y\n"
