"""The HTTP API, on a real server."""

import pytest
from page_parts import in_process, serving

from es_features import load_model
from es_features.service import replies


def test_endpoints_answer_as_the_model_does(client, finished):
    texts, model = ["a waste of my time", "", "great value"], load_model(finished)
    predicted, features, explained = (
        client.post(path, json={"texts": texts}).json()
        for path in ("/predict", "/features", "/explain")
    )
    assert [row["label"] for row in predicted] == model.predict(texts).tolist()
    assert [row["probability"] for row in predicted] == model.predict_proba(texts).max(1).tolist()
    assert features[0]["waste time~2"] == pytest.approx((1 / 5 / 5) ** 0.5) and features[1] == {}
    total = explained[0]["intercept"] + sum(value for _, value in explained[0]["contributions"])
    assert total == pytest.approx(explained[0]["decision"], abs=1e-5)
    assert client.get("/health").json() == {"status": "ok"}
    assert set(client.get("/openapi.json").json()["paths"]) > {"/predict", "/features", "/explain"}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b'{"texts": "one"}', 422),
        (b'{"texts": ["\\ud83d"]}', 422),
        (b"{", 422),
        (b'{"texts": [], "tpo": 3}', 422),
        (b'{"texts": [%s""]}' % (b'"",' * 1000), 422),
        (b'{"texts": ["%s"]}' % (b"x " * 1_000_001), 413),
    ],
    ids=["string", "surrogate", "json", "option", "count", "size"],
)
def test_bad_requests_get_short_answers(client, body, status):
    for content in (body, iter([body])):  # with a length, and chunked
        reply = client.post(
            "/explain", content=content, headers={"Content-Type": "application/json"}
        )
        assert reply.status_code == status and len(reply.json()["detail"]) < 200


def test_every_post_takes_records(bugs):
    client, model = in_process(bugs), load_model(bugs)
    records = [
        {"title": "help", "body": "step 1 fails", "product": "PDE", "id": {"not": "read"}},
        {"title": None, "product": ["Core", 3]},
    ]
    predicted, features, explained = (
        client.post(path, json={"records": records}).json()
        for path in ("/predict", "/features", "/explain")
    )
    assert [row["label"] for row in predicted] == ["ui", "core"]
    assert [row["probability"] for row in predicted] == model.predict_proba(records).max(1).tolist()
    assert features == model.features(records) and features[0]
    assert [why["keywords"][0][0] for why in explained] == ["product = PDE", "product = Core"]
    fields = {"text": ["title", "body"], "keywords": ["product"]}
    assert client.get("/model").json()["fields"] == fields
    assert client.post("/explain", json={"records": []}).json() == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "either"),
        ({"texts": [], "records": []}, "either"),
        ({"texts": ["help"]}, "Send them as `records`"),
        ({"records": [{"title": "", "body": "", "prodcut": "PDE"}]}, "field 'product'"),
        ({"records": [{"title": [["nested"]], "body": "", "product": ""}]}, "field title"),
        ({"records": ["help"]}, "records.0"),
    ],
)
def test_a_wrong_record_is_refused(bugs, body, cause):
    reply = in_process(bugs).post("/predict", json=body)
    assert reply.status_code == 422 and cause in reply.json()["detail"]


def test_the_command_explains_a_record(cli, bugs):
    assert (
        "product = PDE" in cli("explain", bugs, '{"title": "", "body": "", "product": "pde"}').out
    )
    assert "as JSON" in cli("explain", bugs, "help", code=1).err


def test_only_loopback_is_open(cli, client, finished, monkeypatch):
    monkeypatch.delenv("ES_FEATURES_TOKEN", raising=False)
    assert "ES_FEATURES_TOKEN" in cli("serve", finished, "--host", "0.0.0.0", code=1).err
    assert client.get("/health", headers={"Host": "rebound.example"}).status_code == 400


def test_a_token_is_required_once_set(finished):
    with serving(finished, ES_FEATURES_TOKEN="sesame") as client:
        tries = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer sesame"}]
        replies = [client.post("/predict", json={"texts": []}, headers=h) for h in tries]
        assert [reply.status_code for reply in replies] == [401, 401, 200]
        assert [client.get("/metrics", headers=h).status_code for h in tries] == [401, 401, 200]


@pytest.mark.parametrize("token", ["sésame", "sesame ", "two\nlines"])
def test_a_token_that_no_client_can_send_is_refused(cli, finished, monkeypatch, token):
    monkeypatch.setenv("ES_FEATURES_TOKEN", token)
    assert "ASCII" in cli("serve", finished, code=1).err


@pytest.mark.parametrize("texts", [[". " * 100_000], [". " * 100] * 100], ids=["one", "many"])
def test_explanations_are_bounded_and_still_add_up(finished, monkeypatch, texts):
    monkeypatch.setattr(replies, "MAX_LISTED", 200)
    client = in_process(finished)
    reply = client.post("/explain", json={"texts": [f"great value {text}" for text in texts]})
    assert len(reply.content) < 1.1 * sum(map(len, texts)) + 10_000 + 5000 * len(texts)
    assert sum(len(why["highlights"]) for why in reply.json()) == 200
    for why in reply.json():
        for parts in (why["contributions"], [*why["passages"], [why["rest"]]]):
            total = why["intercept"] + sum(part[-1] for part in parts)
            assert total == pytest.approx(why["decision"], abs=1e-4)


def test_too_many_features_are_refused(finished, monkeypatch):
    monkeypatch.setattr(replies, "MAX_VALUES", 100)
    client = in_process(finished)
    assert len(client.post("/features", json={"texts": ["waste"] * 100}).json()) == 100
    assert client.post("/features", json={"texts": ["waste"] * 101}).status_code == 413
