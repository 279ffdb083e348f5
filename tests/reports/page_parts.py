"""A real server, and invented tickets in three scripts."""

import os
import random
import subprocess
import sys
from contextlib import contextmanager

import httpx
from fastapi.testclient import TestClient

from es_features.service.access import Access
from es_features.service.app import create_app
from es_features.service.served import Watcher

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"
_FILLER = {
    "chinese": "今天 我们 这个 外卖 米饭 晚上 觉得".split(),
    "arabic": "هذا الطلب اليوم كان في المطعم الطعام".split(),
    "many": "my the please today account about help".split(),
}
_NAMES = [f"{a}{b}ox" for a in "bdfgklmnprt" for b in ("al", "em", "ir", "on", "ub", "az", "ev")]
_TELLING = {
    "chinese": {"好评": ["不错", "很快"], "差评": ["送错", "太慢"]},
    "arabic": {"إيجابي": ["خدمة ممتازة", "لذيذ"], "سلبي": ["تأخر كثيرا", "بارد"]},
    "many": {f"a_rather_long_name_for_tickets_about_{n}": [f"{n} broke"] for n in _NAMES},
}


def tickets(kind, count, seed=0, wrong=0):
    """The first `wrong` have the next class's label."""
    rng, names = random.Random(seed), list(_TELLING[kind])
    texts = []
    for i in range(count):
        words = rng.choices(_FILLER[kind], k=6)
        words.insert(rng.randrange(7), rng.choice(_TELLING[kind][names[i % len(names)]]))
        texts.append(("" if kind == "chinese" else " ").join(words))
    return texts, [names[(i + (i < wrong)) % len(names)] for i in range(count)]


@contextmanager
def serving(out, *options, **env):
    command = [sys.executable, "-m", "es_features", "serve", out, "--port", "0", *options]
    with subprocess.Popen(
        command, env=os.environ | env, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            with httpx.Client(base_url=server.stderr.readline().split()[-1], timeout=60) as client:
                yield client
        finally:
            server.terminate()


def in_process(out, watcher=None):
    app = create_app(watcher or Watcher(out), Access("localhost", None))
    return TestClient(app, "http://localhost")


def check_layout(page, text, right_to_left):
    """At desktop and phone width, nothing overflows and no number breaks."""
    lines = """cells => cells.filter(cell => /^[-+]?[\\d.,]+%?$/.test(cell.innerText)).map(cell => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    })"""
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert set(page.locator("td").evaluate_all(lines)) == {1}
    assert text.evaluate("text => text.matches(':dir(rtl)')") == right_to_left
