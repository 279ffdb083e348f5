import pytest

from es_features import SkipGramClassifier


@pytest.fixture(scope="module")
def fitted(reviews):
    return SkipGramClassifier().fit(*reviews(300))


def test_contributions_add_up_and_are_highlighted(fitted):
    text = "Oh: a <b>WASTE</b> of my time <script>"
    why = fitted.explain(text)
    total = why.intercept + sum(value for _, value in why.contributions)
    assert total == pytest.approx(fitted.decision_function([text])[0], abs=1e-5)
    assert (why.label, why.towards) == ("neg", "pos")
    marked = {text[start:end]: value for start, end, value in why.highlights}
    assert marked["WASTE"] < 0 and ":" not in marked
    assert "".join(piece for piece, _ in why.pieces()) == text
    assert "<script>" not in why._repr_html_() and "[-WASTE]" in why.render()
    assert fitted.explain([""])[0].contributions == []
