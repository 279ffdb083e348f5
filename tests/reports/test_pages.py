"""The report and the service, the pages of both in a real browser."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from es_features import load_model

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"


@pytest.fixture(scope="module")
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


@contextmanager
def serving(out, **env):
    command = [sys.executable, "-m", "es_features", "serve", out, "--port", "0"]
    with subprocess.Popen(
        command, env=os.environ | env, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            with httpx.Client(base_url=server.stderr.readline().split()[-1], timeout=60) as client:
                yield client
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def client(finished):
    with serving(finished) as client:
        yield client


def test_the_report_shows_markup_as_text(cli, page, reviews, table, tmp_path):
    texts, labels = reviews(200)
    labels = [f"<i>${label}$</i>" for label in labels]
    train = table(tmp_path / "a.csv", text=texts, label=labels)
    test = table(tmp_path / "b.csv", text=[f"great value {MARKUP}", *texts[1:9]], label=labels[:9])
    cli("run", "--train", train, "--test", test, "--out", tmp_path / "out")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"file://{cli('report', tmp_path / 'out').out.strip()}")
    assert len(requests) == 1 and page.title() == "Model report"
    assert page.locator(".confusion td").all_inner_texts() == ["4", "1", "0", "4"]
    assert "waste" in page.locator(".strongest").first.inner_text()
    assert page.locator(".mistake .text").inner_text() == f"great value {MARKUP}"
    assert page.locator(".mistake mark").all_inner_texts()[:2] == ["great", "value"]
    assert page.locator("script, i, .mistake img").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2


def test_the_page_highlights_as_you_type(page, client):
    page.goto(str(client.base_url))
    page.fill("#text", f"A waste of my time {MARKUP}")
    expect(page.locator("#result .text")).to_have_text(
        f"A waste of my time {MARKUP}", timeout=30_000
    )
    assert "waste" in page.locator("mark").all_inner_texts()
    assert page.title() == "es-features" and page.locator("#result img").count() == 0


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


def test_only_loopback_is_open(cli, client, finished, monkeypatch):
    monkeypatch.delenv("ES_FEATURES_TOKEN", raising=False)
    assert "ES_FEATURES_TOKEN" in cli("serve", finished, "--host", "0.0.0.0", code=1).err
    assert client.get("/health", headers={"Host": "rebound.example"}).status_code == 400


def test_a_token_is_required_once_set(finished):
    with serving(finished, ES_FEATURES_TOKEN="sesame") as client:
        tries = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer sesame"}]
        replies = [client.post("/predict", json={"texts": []}, headers=h) for h in tries]
        assert [reply.status_code for reply in replies] == [401, 401, 200]
