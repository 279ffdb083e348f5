"""The service's page in a real browser."""

from page_parts import MARKUP, check_layout, serving, tickets
from playwright.sync_api import expect

expect.set_options(timeout=15_000)


def answer(page, text):
    page.fill("#text", text)
    expect(page.locator("#result .text")).to_have_text(text)


def test_the_page_highlights_as_you_type(page, client, finished):
    page.goto(str(client.base_url))
    answer(page, f"A waste of my time {MARKUP}")
    assert "waste of my time" in page.locator(".text mark").first.inner_text()
    assert page.title() == "es-features" and page.locator("#result img").count() == 0
    expect(page.locator("h1")).to_have_text(f"Model {finished.name}")
    expect(page.locator(".key")).to_have_text("+ speaks for pos − for neg")
    check_layout(page, page.locator(".text"), False)
    answer(page, "zzz qqq.")
    expect(page.locator(".remark").first).to_contain_text("knows no word")


def test_the_page_fits_any_classes_and_script(page, varied):
    kind, out = varied
    (text,), (label,) = tickets(kind, 1, seed=2)
    with serving(out) as client:
        page.goto(str(client.base_url))
        answer(page, text)
    expect(page.locator(".verdict bdi")).to_have_text(label)
    expect(page.locator(".runners-up bdi")).to_have_count(3 if kind == "many" else 1)
    for part in (".text", "#text"):
        check_layout(page, page.locator(part), kind == "arabic")


def test_the_page_has_a_box_for_each_field(page, bugs):
    with serving(bugs) as client:
        page.goto(str(client.base_url))
        page.get_by_label("product").press_sequentially("PDE", delay=300)  # It keeps the focus.
        expect(page.locator(".passages")).to_contain_text("product = PDE")
        page.get_by_label("title").fill("help")
        page.get_by_label("body").fill("step 1 fails")
        expect(page.locator(".text")).to_have_text("help step 1 fails")
    expect(page.locator(".verdict bdi")).to_have_text("ui")
    check_layout(page, page.locator(".text"), False)


def test_each_line_runs_in_its_own_direction(page, client):
    page.goto(str(client.base_url))
    answer(page, "great value\nالطلب waste ممتاز")
    left = """text => ["great", "value", "الطلب", "ممتاز"].map(word => {
        const nodes = document.createTreeWalker(text, NodeFilter.SHOW_TEXT), range = new Range();
        while (!nodes.nextNode().data.includes(word));
        const node = nodes.currentNode, at = node.data.indexOf(word);
        range.setStart(node, at), range.setEnd(node, at + word.length);
        return range.getBoundingClientRect().left;
    })"""
    first, second, arabic_first, arabic_last = page.locator(".text").evaluate(left)
    assert first < second and arabic_first > arabic_last


def test_an_old_answer_is_marked_and_never_comes_late(page, client):
    page.goto(str(client.base_url))
    answer(page, "great value")
    held = []
    page.route("**/explain", lambda route: held.append(route), times=1)
    with page.expect_request("**/explain"):
        page.fill("#text", "a long text")
        assert page.get_attribute("#result", "aria-busy") == "true"
    with page.expect_event("requestfailed"):
        page.fill("#text", "")
        assert page.inner_html("#result") == ""
    answer(page, "works well")
    assert page.get_attribute("#result", "aria-busy") == "false"


def test_a_request_times_out_and_the_page_recovers(page, client):
    page.clock.install()
    page.goto(str(client.base_url))
    page.route("**/explain", lambda route: None)
    with page.expect_request("**/explain"):
        page.fill("#text", "great value")
    page.clock.fast_forward(15_000)
    expect(page.locator("#problem")).to_contain_text("did not answer")
    page.unroute("**/explain")
    page.clock.fast_forward(2000)
    expect(page.locator(".text")).to_have_text("great value")
    expect(page.locator("#problem")).to_be_empty()


def test_back_shows_the_answer(page, client):
    page.goto(str(client.base_url))
    answer(page, "great value")
    page.goto(str(client.base_url.join("/health")))
    page.go_back()
    expect(page.locator(".text")).to_have_text("great value")


def test_the_page_names_the_cause(page, finished):
    with serving(finished, ES_FEATURES_TOKEN="sesame") as client:
        page.goto(str(client.base_url))
        expect(page.locator("#problem")).to_contain_text("needs its token")
        page.fill("#token", "芝麻")
        expect(page.locator("#problem")).to_contain_text("Wrong token")
        page.fill("#token", "sesame")
        answer(page, "great value")
        page.evaluate("text.hidden = true; text.value = 'é'.repeat(1_000_001); changed()")
        expect(page.locator("#problem")).to_contain_text("too long")
