"""The report in a real browser, and the phrases that it shares with `run`."""

import json
import random
import re
import shutil
import subprocess
import sys

import polars as pl
import pytest
from page_parts import MARKUP, check_layout

from es_features.models.explanations import strongest
from es_features.store.folder import MANIFEST


def open_report(cli, page, out):
    page.goto(f"file://{cli('report', out).out.strip()}")


def phrases(out):
    return json.loads((out / "metrics.json").read_text())["strongest"]


def test_the_report_shows_markup_as_text(cli, page, reviews, table, tmp_path):
    texts, labels = reviews(200)
    labels = [f"<i>${label}$</i>" for label in labels]
    train = table(tmp_path / "a.csv", text=texts, label=labels)
    test = table(tmp_path / "b.csv", text=[f"great value {MARKUP}", *texts[1:9]], label=labels[:9])
    cli("run", "--train", train, "--test", test, "--out", tmp_path / "out")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_report(cli, page, tmp_path / "out")
    assert len(requests) == 1 and page.title() == "Model report"
    assert page.locator(".confusion td").all_inner_texts() == ["4", "1", "0", "4"]
    assert "waste" in page.locator(".strongest").first.inner_text()
    assert page.locator(".mistake .text").inner_text() == f"great value {MARKUP}"
    assert page.locator(".mistake mark").first.inner_text().startswith("great")
    assert page.locator("script, i, img").count() == 0
    assert page.locator("figcaption").last.inner_text().startswith("— <i>$pos$</i>, AUC")


def test_the_report_fits_any_classes_and_script(cli, page, varied):
    kind, out = varied
    open_report(cli, page, out)
    sections = page.locator("section").evaluate_all("parts => parts.map(part => part.id)")
    assert sections[:3] == ["weakest", "confused", "mistakes"]
    assert page.locator("nav a").count() == len(sections)
    assert page.locator("#mistakes").bounding_box()["y"] < 1500
    assert page.locator(".confusion").count() == (kind != "many")
    verdicts = page.locator(".verdict").all_inner_texts()
    sureness = [float(verdict.split()[-1]) for verdict in verdicts]
    assert len(sureness) == 3 and sureness == sorted(sureness, reverse=True)
    for mistake in page.locator(".mistake").all():
        label = mistake.locator("p.quiet b").inner_text()
        assert label in mistake.locator(".key").inner_text()
    check_layout(page, page.locator(".mistake .text").first, kind == "arabic")


@pytest.mark.parametrize(
    ("settings", "make", "heading"),
    [
        ({"data__task": "multilabel"}, lambda y: ["late", "rude"] * (y == "neg"), "Weakest tags"),
        ({"data__task": "regression"}, lambda y: 1.5 + 3 * (y == "pos"), "Errors by true value"),
        ({"model__kind": "ndsi"}, str, "Weakest classes"),
        ({"model__kind": "linear", "model__loss": "squared_hinge"}, str, "Weakest classes"),
    ],
    ids=["tags", "numbers", "baseline", "hinge"],
)
def test_every_model_has_a_report(cli, page, reviews, tmp_path, settings, make, heading):
    texts, labels = reviews(200)
    table = pl.DataFrame({"text": texts, "label": list(map(make, labels))})
    table.write_parquet(train := tmp_path / "a.parquet")
    table[:20].with_columns(text=pl.Series([texts[1], *texts[1:20]])).write_parquet(
        test := tmp_path / "b.parquet"
    )
    cli("run", "--train", train, "--test", test, "--out", tmp_path / "out", **settings)
    open_report(cli, page, tmp_path / "out")
    assert page.locator("h2").first.inner_text() == heading
    assert page.locator(".mistake .text").first.inner_text() == texts[1]
    assert ("on a scale of 1.5 to 4.5. It is off by" in page.inner_text("#summary")) == (
        "true value" in heading
    )
    check_layout(page, page.locator(".mistake .text").first, False)


def test_the_report_needs_no_matplotlib(finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    code = "import sys; sys.modules['matplotlib'] = None; import es_features.__main__"
    subprocess.run([sys.executable, "-c", code, "report", out], check=True)
    assert "<svg" in (out / "report.html").read_text()


def phrase_rows(page):
    """The class, then the cells of each phrase's row."""
    return page.locator(".strongest tr:has(td.number)").evaluate_all("""rows => rows.map(row => [
        row.closest("details").querySelector("b").textContent,
        ...[...row.cells].map(cell => cell.textContent),
    ])""")


def test_a_phrase_is_counted_as_it_is_shown(cli, page, table, tmp_path):
    rng, labels = random.Random(0), ["neg", "pos"] * 200
    said = {
        "neg": ["bad"] * 9 + ["WORST"] * 6 + ["don't agree"] * 8 + ["couldn't agree"],
        "pos": ["superb"] * 20 + ["bad", "worst", "don't", "agree"],
    }
    words = [rng.choice(said[label if rng.random() < 0.97 else "pos"]) for label in labels]
    filler = "one two red blue pan lid film plot".split()
    # The rare form has the shortest documents, which must not make it the one that is shown.
    texts = [" ".join([w, *rng.choices(filler, k=1 if "could" in w else 6)]) for w in words]
    file = table(tmp_path / "a.csv", text=texts, label=labels)
    cli("run", "--train", file, "--test", file, "--out", tmp_path / "out")
    assert "don't agree" in phrases(tmp_path / "out")["neg"]
    for wanted, forms in [("worst", "worst"), ("bad", "(bad|worst)")]:
        open_report(cli, page, tmp_path / "out")
        rows = {(name, phrase.lower()): rest for name, phrase, *rest in phrase_rows(page)}
        assert {("neg", wanted), ("neg", "bad"), ("pos", "superb")} <= rows.keys()
        for (name, phrase), (*figures, example) in rows.items():
            if wanted == "worst" or phrase in (wanted, "superb"):
                pattern = re.compile(forms if phrase == wanted else rf"\b{phrase}\b", re.I)
                found = [y for text, y in zip(texts, labels, strict=True) if pattern.search(text)]
                counts = found.count(name), len(found) - found.count(name)
                assert figures == [cell for n in counts for cell in (f"{n / 200:.1%}", str(n))]
                assert phrase in example.lower() or wanted == "bad"
        shutil.rmtree(tmp_path / "out/index", ignore_errors=True)  # Then rows show lemmas.


def test_keywords_are_counted_and_explained(cli, page, bugs, tmp_path):
    open_report(cli, page, shutil.copytree(bugs, tmp_path / "out"))
    rows = [row[:6] for row in phrase_rows(page) if "=" in row[1]]
    assert rows == [
        ["core", "product = Core", "100.0%", "100", "5.0%", "5"],
        ["ui", "product = PDE", "95.0%", "95", "0.0%", "0"],
    ]
    assert "product = Core" in page.locator(".mistake .passages").first.inner_text()


def test_a_held_out_mistake_is_explained_by_a_model_that_has_not_seen_it(
    cli, page, reviews, table, tmp_path
):
    texts, labels = reviews(200)
    texts[0] = "zebra quokka walrus, great value"
    file = table(tmp_path / "a.csv", text=texts, label=labels)
    cli("run", "--train", file, "--out", tmp_path / "out")
    assert "knows no word" not in cli("explain", tmp_path / "out", "zebra").out
    open_report(cli, page, tmp_path / "out")
    mistake = page.locator(".mistake").first
    assert mistake.locator(".verdict").inner_text().startswith("pos")
    assert mistake.locator(".text").inner_text() == texts[0]
    assert re.search("New to the model.*zebra", mistake.inner_text())


def test_only_the_largest_classes_get_phrases(cli, page, table, tmp_path, monkeypatch):
    monkeypatch.setattr(strongest, "MOST_CLASSES", 2)
    labels = ["ant"] * 10 + ["bee"] * 30 + ["cat"] * 10 + ["dog"] * 20
    file = table(tmp_path / "a.csv", text=[f"{y} {i}" for i, y in enumerate(labels)], label=labels)
    cli("run", "--train", file, "--test", file, "--out", tmp_path / "out")
    assert phrases(tmp_path / "out") == {"bee": ["bee"], "dog": ["dog"]}
    open_report(cli, page, tmp_path / "out")
    assert "Only the 2 largest classes" in page.inner_text("#phrases")


def test_phrases_are_whole(varied):
    kind, out = varied
    first = {label[-5:]: set(found[:2]) for label, found in phrases(out).items()}
    if kind == "many":
        assert all(any(name in phrase for phrase in found) for name, found in first.items())
    else:
        assert {"不错", "很快"} in first.values() or {"خدمة ممتازة", "لذيذ"} in first.values()


def test_phrases_are_as_written_and_keep_secrets(cli, reviews, table, tmp_path):
    fillers, labels = reviews(200)
    said = {"neg": 'Topped <a href="hunter2">up</a> failed', "pos": "- my PIN didn't arrive"}
    texts = [f"{said[y] * (i % 3 > 0)}, {fillers[i // 2]}" for i, y in enumerate(labels)]
    file = table(tmp_path / "a.csv", text=[*texts, "pw4711 lost in Oslo"], label=[*labels, "rare"])
    cli("run", "--train", file, "--out", tmp_path / "out", data__test_share=0, features__min_df=1)
    found = phrases(tmp_path / "out")
    assert found["neg"][0] == "Topped up failed" and "PIN didn't arrive" in found["pos"][0]
    assert found["rare"] and all(" " not in word for word in found["rare"])
    saved = (tmp_path / "out/model" / MANIFEST).read_text()
    assert "Topped up" in saved and "hunter2" not in saved and "4711" not in saved
    shutil.rmtree(tmp_path / "out/index")
    cli("train", "--out", tmp_path / "out", model__max_features=1000)
    assert phrases(tmp_path / "out")["neg"][0] == "top up fail"
    cli("report", tmp_path / "out")
