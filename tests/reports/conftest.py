import os
import shutil

import pytest
from page_parts import serving, tickets
from playwright.sync_api import sync_playwright

from es_features.cli import main

LANGUAGES = {"many": "en", "chinese": "zh", "arabic": "ar"}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


@pytest.fixture(scope="module")
def client(finished):
    with serving(finished) as client:
        yield client


@pytest.fixture(scope="session")
def bugs(tmp_path_factory, table):
    """The output folder of a run on records, whose `product` mostly decides the label."""
    out, (titles, _) = tmp_path_factory.mktemp("bugs"), tickets("many", 200)
    labels, products = ["ui", "core"] * 100, ["Core"] * 10 + ["PDE", "Core"] * 95
    bodies = [f"step {i % 7} fails" for i in range(200)]
    file = table(out / "a.csv", title=titles, body=bodies, product=products, label=labels)
    fields = ['--set=data.text=["title", "body"]', '--set=data.keywords=["product"]']
    assert main(["run", "--train", str(file), "--out", str(out), *fields]) == 0
    return out


@pytest.fixture(scope="session", params=LANGUAGES)
def varied(request, tmp_path_factory, table):
    """The kind of tickets, and the output folder of a run on them."""
    kind, out = request.param, tmp_path_factory.mktemp(request.param)
    arguments = ["run", "--out", str(out), "--set", f"analysis.language={LANGUAGES[kind]}"]
    for split, made in {"train": tickets(kind, 616), "test": tickets(kind, 154, 1, 3)}.items():
        file = table(out / f"{split}.csv", text=made[0], label=made[1])
        arguments += [f"--{split}", str(file)]
    assert main(arguments) == 0
    return kind, out
