"""The page of `annotate` in a real browser, by keyboard alone."""

import json

from annotating import annotating, saved, write_tickets
from page_parts import MARKUP
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


def shown(page):
    expect(page.locator("#work")).to_be_visible()
    return page.locator("#fields dd").first.inner_text()


def press(page, key, typed=""):
    """Type, press a key that moves to another document, and return the id of the one before."""
    before = shown(page)
    page.keyboard.type(typed)
    page.keyboard.press(key)
    expect(page.locator("#fields dd").first).not_to_have_text(before)
    return before


def test_every_label_outlasts_a_kill(page, tmp_path):
    write_tickets(tmp_path, suffix=MARKUP)
    wanted = {}
    with annotating(tmp_path) as client:
        page.goto(str(client.base_url))
        wanted[press(page, "Enter", "billing")] = "billing"
        wanted[press(page, "Enter", "<b>access")] = "<b>access"
        wanted[press(page, "2")] = "<b>access"
        assert saved(tmp_path) == wanted
        press(page, "ArrowRight")
        mistake = press(page, "2")
        after = press(page, "ArrowLeft")
        assert shown(page) == mistake and saved(tmp_path) == wanted
        wanted[press(page, "Enter", "ILL")] = "billing"
        assert shown(page) == after
        wanted[press(page, "Enter", "/2nd line")] = "2nd line"
        assert MARKUP in page.locator("#text").inner_text()
        assert page.locator("body img, body b").count() == 0
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    waiting = shown(page)
    page.keyboard.press("1")
    expect(page.locator("#problem")).to_contain_text("not saved")
    assert shown(page) == waiting and saved(tmp_path) == wanted
    with annotating(tmp_path, port=client.base_url.port):
        wanted[press(page, "1")] = "billing"
        page.reload()
        expect(page.locator("#total")).to_have_text("6 of 300 labelled")
        expect(page.locator("#classes li")).to_have_text(["2nd line1", "<b>access2", "billing3"])
        assert shown(page) not in wanted
    assert saved(tmp_path) == wanted


def test_a_doubted_label_is_corrected_behind_a_token(page, tmp_path, table):
    teams = write_tickets(tmp_path)
    ids = list(teams)[:60]
    table(tmp_path / "labels.csv", id=ids, label=["shipping", *map(teams.get, ids[1:])])
    with annotating(tmp_path, ES_FEATURES_TOKEN="a secret") as client:
        assert client.get("/progress").status_code == 401
        assert client.post("/next", json={}).status_code == 401
        page.goto(str(client.base_url))
        expect(page.locator("#token")).to_be_focused()
        page.keyboard.type("a secret")
        expect(page.locator("#sureness")).to_contain_text("95% interval")
        press(page, "?")
        expect(page.locator("#doubts li").first).to_contain_text("Labelled shipping")
        page.keyboard.press("1")
        expect(page.locator("#saved")).to_have_text("Saved as access")
    assert saved(tmp_path) == {id_: teams[id_] for id_ in ids}


def test_tags(page, tmp_path):
    write_tickets(tmp_path)
    with annotating(tmp_path, "--set=data.task=multilabel") as client:
        page.goto(str(client.base_url))
        ids = [press(page, "Enter", typed) for typed in ("late, lost\nurgent\n", "", "212")]
        expect(page.locator("#classes li")).to_have_text(["late, lost2", "urgent1"])
    tags = [json.loads(saved(tmp_path)[id_]) for id_ in ids]
    assert tags == [["late, lost", "urgent"], [], ["late, lost"]]


def test_numbers(page, tmp_path):
    write_tickets(tmp_path)
    with annotating(tmp_path, "--set=data.task=regression") as client:
        page.goto(str(client.base_url))
        wanted = {press(page, "Enter", typed): typed for typed in ("1", "-2.5", "14")}
        expect(page.locator("#total")).to_contain_text("3 of")
        press(page, "ArrowRight")
        expect(page.locator("#prompt")).to_contain_text("The model says")
        page.keyboard.type("many\n")
        expect(page.locator("#problem")).to_contain_text("many")
    assert saved(tmp_path) == wanted
