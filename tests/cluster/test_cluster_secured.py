"""Every command on a server with TLS and security, under exactly the role that the docs give it."""

import re
import secrets

import pytest
from cluster_indices import Indices
from cluster_labels import assert_labelled
from cluster_servers import ROOT, secured_server

from es_features.cli import main

PASSWORD = "a pass:word é"


def documented(page, row):
    """The needed and the optional privileges in a row of a page's table of Elasticsearch roles."""
    line = re.search(rf"^\| {re.escape(row)} \|(.*)\|$", (ROOT / page).read_text(), re.MULTILINE)
    return [re.findall(r"`(\w+)`", cell) for cell in line[1].split("|")[-2:]]


READING = documented("docs/cluster.md", "`features`, `search`, `status`, `predict`, `transform`")
PUBLISHING = documented("docs/cluster.md", "`index`, `run`, `clean`")
SOURCE = documented("docs/cluster.md", "Any that reads `[source]`")
LABELLING = documented("docs/label.md", "Elasticsearch")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with secured_server(tmp_path_factory.mktemp("certificates")) as server:
        yield server


@pytest.fixture
def theirs(secured):
    url, access = secured
    yield (indices := Indices(url, **access))
    indices.remove()


@pytest.fixture
def cluster(secured, monkeypatch):
    for name in ("ES_API_KEY", "ES_USERNAME", "ES_PASSWORD", "HTTPS_PROXY", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    url, access = secured
    return {"cluster__url": url, "cluster__ca_certs": access["ca_certs"]}


@pytest.fixture(params=["API key", "password"])
def sign_in(request, theirs, cluster, monkeypatch):
    """Gives the commands new credentials, whose role has these grants on the test's indices."""

    def sign_in(*grants):
        role = {"indices": [{"names": [f"{theirs.name}*"]} | grant for grant in grants]}
        name = secrets.token_hex(8)
        if request.param == "API key":
            body = {"name": name, "role_descriptors": {name: role}}
            key = theirs.call("POST", "/_security/api_key", body)
            monkeypatch.setenv("ES_API_KEY", key["encoded"])
        else:
            theirs.call("PUT", f"/_security/role/{name}", role)
            theirs.call("PUT", f"/_security/user/{name}", {"password": PASSWORD, "roles": [name]})
            monkeypatch.setenv("ES_USERNAME", name)
            monkeypatch.setenv("ES_PASSWORD", PASSWORD)

    return sign_in


@pytest.fixture
def check_role(sign_in, capsys):
    """Runs `commands` with a role, and then without each of its privileges in turn.

    `commands` gives the arguments of each, and may prepare for it in between.
    """

    def check_role(role, commands, settings, page="docs/cluster.md"):
        needed, optional = role
        assert needed
        pairs = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
        for absent in (None, *needed, *optional):
            sign_in({"privileges": [name for name in needed + optional if name != absent]})
            capsys.readouterr()
            failed = any(main([*map(str, arguments), *pairs]) for arguments in commands())
            shown = capsys.readouterr().err
            assert failed == (absent in needed), f"without {absent}: {shown}"
            assert not failed or f"see the least roles in {page}" in shown

    return check_role


@pytest.fixture
def small_file(table, reviews, tmp_path):
    texts, labels = reviews(40)
    return table(tmp_path / "train.csv", text=texts, label=labels)


def test_the_role_that_publishes(check_role, theirs, cluster, small_file, tmp_path):
    def commands():
        out = "--out", tmp_path / secrets.token_hex(4)
        yield "index", "--train", small_file, *out, "--set=data.seed=1"
        yield "run", "--train", small_file, *out, "--set=features.max_n=2"
        yield "clean", *out
        assert not theirs.call("GET", "/@*")

    check_role(PUBLISHING, commands, cluster | {"cluster__index": theirs.name})


def test_the_role_that_reads_lemmas(
    check_role, sign_in, cli, theirs, cluster, small_file, tmp_path
):
    settings, job = cluster | {"cluster__index": theirs.name}, tmp_path / "job"
    sign_in({"privileges": PUBLISHING[0]})
    cli("run", "--train", small_file, "--out", job, features__max_n=2, **settings)

    def commands():
        out = tmp_path / secrets.token_hex(4)
        yield "features", "--out", out, "--set=features.max_n=2"
        yield "features", "--out", out, "--set=features.max_n=2", "--dry-run"
        yield "search", "waste time", "--out", out
        yield "status", job
        yield "predict", job, "--out", out
        yield "transform", job, "--out", f"{out}-matrix", "--set=features.matcher=scan"

    check_role(READING, commands, settings)


def test_the_role_that_reads_a_source(check_role, theirs, cluster, reviews, finished, tmp_path):
    pairs = enumerate(zip(*reviews(40), strict=True))
    theirs.create("@-1", aliases={theirs.name: {}})
    theirs.add({f"d{i}": {"text": text, "mood": mood} for i, (text, mood) in pairs})

    def commands():
        out, label = tmp_path / secrets.token_hex(4), "--set=source.label=mood"
        short = "--set=features.max_n=1"
        yield "run", "--out", out, label, short
        yield "study", "--out", f"{out}-study", label, short, '--set=study.models=["l2-svm"]'
        yield "evaluate", finished, label
        yield "predict", finished, "--part=1/2"
        yield "transform", finished, "--out", f"{out}-matrix"

    check_role(SOURCE, commands, cluster | {"source__index": theirs.name})


def test_the_role_that_labels(check_role, theirs, cluster, finished):
    def commands():
        theirs.remove()
        theirs.create(mappings={"properties": {"version": {"type": "keyword"}}})
        theirs.add({"a": {"text": "works well"}, "b": '{"text": "not great", "version": 3.10}'})
        before = theirs.state()
        yield "label", finished, "--dry-run"
        assert theirs.state() == before
        yield "label", finished
        assert_labelled(theirs.hits(), finished)

    check_role(LABELLING, commands, cluster | {"source__index": theirs.name}, "docs/label.md")


def test_a_role_that_cannot_label_changes_nothing(sign_in, cli, theirs, cluster, finished):
    theirs.add({"a": '{"text": "works well", "secret": "s", "version": 3.10}'})
    before, everything = theirs.state(), {"privileges": LABELLING[0] + LABELLING[1]}
    writing = {"names": [theirs.name], "privileges": ["index", "view_index_metadata"]}
    granted = {"field_security": {"grant": ["text", "version"]}}
    excepted = {"field_security": {"grant": ["*"], "except": ["secret"]}}
    for grants in [
        [everything | granted],
        [everything | {"query": {"match_all": {}}}],
        # The server would take these two roles' updates, though their searches hide a field.
        [{"privileges": ["read"]} | granted, writing],
        [{"privileges": ["read"]} | excepted, writing],
        [{"privileges": ["read", "manage"]}],
    ]:
        sign_in(*grants)
        for options in (["--dry-run"], []):
            shown = cli("label", finished, *options, source__index=theirs.name, code=1, **cluster)
            assert "see the least roles in docs/label.md" in shown.err
        assert theirs.state() == before


def test_the_first_mistakes(cli, cluster, tmp_path, monkeypatch):
    def error(**settings):
        return cli("status", tmp_path, code=1, **cluster | settings).err

    plain = cluster["cluster__url"].replace("https", "http")
    assert "uses TLS: write https://" in error(cluster__url=plain, cluster__ca_certs="")
    assert "write https://" in error(cluster__url=plain)
    assert "cluster.ca_certs" in error(cluster__ca_certs="")
    assert "none are set" in error()
    monkeypatch.setenv("ES_API_KEY", "d3Jvbmc6a2V5")
    assert "refused the credentials" in error()
