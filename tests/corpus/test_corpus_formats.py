"""One small corpus, saved in many ways, always reads the same."""

import bz2
import csv
import gzip
import io
import json
import os
import sys
import threading
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pytest
import xlsxwriter
from corpus_files import save
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from es_features.corpus.collect import Corpus
from es_features.corpus.columns import Columns
from es_features.corpus.documents import read_documents
from es_features.corpus.formats import batches
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore:Bytes that are not UTF-8")

ROWS = [
    ('"Blue Hour" drags, badly.', "neg"),
    ("A crème brûlée of a film; lovely.", "pos"),
    ('It’s a 7" screen for €90 :\\ no', "neg"),
    ("Works", "pos"),
]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def table(rows=ROWS, header=("text", "label"), **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return file.getvalue()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def labelled(folder, name, content, **options):
    settings = DataSettings(train=save(folder, name, content), **options)
    with TemporaryDirectory() as scratch:
        corpus = Corpus(settings, Path(scratch))
        return list(zip(corpus.texts(), corpus.rows["label"], strict=True))


def documents(path, **options):
    return [row for frame in read_documents(path, DataSettings(**options)) for row in frame.rows()]


def escaped(text):
    return text.replace('"', '\\"')


JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FORMS = {
    "clean.csv": table(),
    "bom.CSV": table(header=(" Review Text", "LABEL "), lineterminator="\r\n").encode("utf-8-sig"),
    "old-mac.csv": table(lineterminator="\r"),
    "western.csv": ("sep=;\n" + table(delimiter=";")).encode("cp1252"),
    "unicode.txt": table(delimiter="\t").encode("utf-16"),
    "bars": table(delimiter="|", quoting=csv.QUOTE_ALL),
    "titled.csv": "Reviews\nExported today,\n\n"
    + table([ROWS[0], ("", ""), (), *ROWS[1:]])
    + ",\n",
    "joined.csv": table(ROWS[:2]) + table(ROWS[2:]),
    "trailing.csv": table(lineterminator=",\n"),
    "indexed.csv": table([(i, *row) for i, row in enumerate(ROWS)], ("", "text", "label")),
    "plain.tsv": "label\ttext\n" + "".join(f"{label}\t{text}\n" for text, label in ROWS),
    "kaggle.tsv": "sentiment\treview\n" + "".join(f'{y}\t"{escaped(x)}"\n' for x, y in ROWS),
    "packed.csv.gz": gzip.compress(table().encode()),
    "packed.csv.bz2": bz2.compress(table().encode()),
    "one.csv.zip": zipped(**{"one.csv": table(), "__MACOSX/._one.csv": "x", "README.md": "x"}),
    "stray.csv": table().encode().replace("’".encode(), b"\x92"),
    "groups.csv": "Review,,Meta,\n"
    + table([(*row, 1, 2) for row in ROWS], "text label a b".split()),
    "fast.txt": "".join(f"__label__{label} {text}\n\n" for text, label in ROWS),
    "reply.json": json.dumps({"count": 4, "results": RECORDS, "next": None}),
    "lines.jsonl": JSON_LINES + " \n",
    "packed.json.gz": gzip.compress(JSON_LINES.encode()),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.txt": json.dumps({"data": RECORDS}),
    "indented.jsonl": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "blocks.txt": "".join(
        f"review/profileName: A\n\nB\nreview/score: {1 + 4 * (y == 'pos')}.0\nreview/text: {x}\n\n"
        for x, y in ROWS
    ),
    "table.parquet": parquet(pl.DataFrame(RECORDS).with_columns(extra=[1, 2])),
    "book.xlsx": workbook(Notes=[["Read me"]], Data=[["Title"], [], ["text", "label"], *ROWS]),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("batch_rows", [3, 10_000])
def test_every_form_gives_the_same_rows(tmp_path, monkeypatch, name, batch_rows):
    monkeypatch.setattr(batches, "BATCH_ROWS", batch_rows)
    assert labelled(tmp_path, name, FORMS[name]) == ROWS
    assert documents(str(tmp_path / name)) == [(str(i), row[0]) for i, row in enumerate(ROWS)]


REFUSALS = {
    "empty.csv": ("", "no documents"),
    "header.csv": ("text,label\n", "no documents"),
    "unknown.csv": ("good,bad,label\na,b,c\n", "'good', 'bad', 'label'; set data.text"),
    "two.csv": ("text,review,label\na,b,c\n", "'text', 'review'; set data.text"),
    "twice.csv": ("text,label,label\na,b,c\n", "several columns are named 'label'"),
    "comma.csv": ("text,label\nfine,pos\nwell, no,neg\n", "line 3 has 3 cell"),
    "break.csv": ("label,text\npos,one\ntwo\n", "line 3 has 1 cell"),
    "open.csv": ('text,label\n"a, b",pos\n"c,neg\nd,pos\n', "line 3 .* quotation mark"),
    "broken.jsonl": ('{"text": "a"}\n\n{"text": "b\n{"text": "c"}\n', "line 3 is not JSON"),
    "python.json": ("{'reviewText': 'fine'}\n", "line 1 is not JSON"),
    "absent.jsonl": ('{"overall": 5}\n{"summary": "x"}\n', "'overall', 'summary'"),
    "nested.jsonl": ('{"text": {"en": "a"}}\n', "'text.en'; set data.text"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "cut.json.gz": (FORMS["packed.json.gz"][:-20], "cut short"),
    "cut.parquet": (FORMS["table.parquet"][:-20], "cut short"),
    "cut.xlsx": (FORMS["book.xlsx"][:-200], "cut short"),
    "sheets.xlsx": (workbook(A=[["text"], ["a"]], B=[["text"], ["b"]]), "'A', 'B'"),
    "late.csv": (
        b"text\n" + b"some words\n" * 100_000 + "плохо".encode("cp1251"),
        "line 100002 .*data.encoding",
    ),
    "bare.tsv": (
        "a\tsent a message, a comment, a review\nb\tfine\n",
        "no header, set data.columns",
    ),
    "bare.csv": ("tweet,fine,pos\nemail,bad,neg\ntweet,so so,neg\n", "data.columns"),
    "word.csv": ("key,via,story\n1,email,a\n2,tweet,b\n3,email,c\n", "'key', 'via', 'story'"),
    "word.txt": ("key,via,story\n1,email,a\n2,tweet,b\n3,email,c\n", "'key', 'via', 'story'"),
    "details.csv": ("Exported,today\n" + table(), "'Exported', 'today'"),
    "total.csv": ("text,label\nfine,1\nTotal,1\n", "'Total', '1', looks like totals"),
    "units.csv": ("text,stars\n,-\nfine,5\n", "looks like units"),
    "kana.csv": ("text\nとてもよかった\n".encode("shift_jis"), "line 2 .*data.encoding"),
    "lone.csv": ("review\nslow,message\nfine,thanks\n", "a title or the header"),
    "cut.zip": (FORMS["one.csv.zip"][:-30], "cut short"),
    "long.csv": ("text\nok\n" + "a" * 1_000_001, "document 2 .*data.max_document_chars"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals_name_the_file_and_the_cause(tmp_path, name):
    content, cause = REFUSALS[name]
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        labelled(tmp_path, name, content)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_stray_quotes_in_plain_tsv_do_not_pair_up(tmp_path):
    rows = [("filler", "pos")] * 2000 + [('"Oh dear', "neg"), ("ok", "pos"), ('just 5"', "neg")]
    content = "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in rows)
    assert labelled(tmp_path, "a.tsv", content) == rows


@pytest.mark.parametrize("separator", ",\t")
def test_quoted_cells_keep_breaks_and_separators(tmp_path, separator):
    rows = [("one\n\ntwo,\tthree", "pos"), ("a\0b is fine in a text", "neg")]
    assert labelled(tmp_path, "a.csv", table(rows, delimiter=separator)) == rows


def test_utf8_is_never_taken_for_a_code_page(tmp_path):
    assert labelled(tmp_path, "a.csv", "text,label\n€5,pos\n") == [("€5", "pos")]


def test_a_stray_byte_is_read_and_reported(tmp_path):
    with pytest.warns(UserWarning, match=r"data\.encoding"):
        assert labelled(tmp_path, "a.csv", "text,label\ntrès caf".encode() + b"\xe9,a") == [
            ("très café", "a")
        ]


def test_the_trained_id_is_used_where_there_is_one(tmp_path):
    for content, id_ in [("id,key,text\n1,k,a\n", "k"), ("id,text\n1,a\n", "1")]:
        [batch] = read_documents(
            save(tmp_path, "a.csv", content), DataSettings(), like=Columns(id=["key"])
        )
        assert batch.rows() == [(id_, "a")]


def test_a_set_encoding_is_used(tmp_path):
    content = "text,label\nхорошо,да\n".encode("cp1251")
    assert labelled(tmp_path, "a.csv", content, encoding="cp1251") == [("хорошо", "да")]


def test_set_columns_are_joined(tmp_path):
    content = "Title,Story,kind,key\nHi,there,a,k1\n,alone,b,\n"
    path = save(tmp_path, "a.csv", content)
    assert documents(path, text=["title", "story"], id="key") == [
        ("k1", "Hi\nthere"),
        ("1", "alone"),
    ]
    with pytest.raises(UserError, match=r"data\.label is 'sort', but .* 'kind'"):
        labelled(tmp_path, "a.csv", content, text="story", label="sort")


def test_prediction_keeps_every_document_whatever_its_label(tmp_path):
    content = (
        '{"id": 12345678901234567890123, "reviewText": "so so", "overall": 3}\n'
        '{"overall": "??", "label": [], "labels": NaN}\n'
        '{"reviewText": "cut \\ud83d"}\n{"reviewText": true}\n{}'
    )
    assert documents(save(tmp_path, "a.json", content), label="absent", group="absent") == [
        ("12345678901234567890123", "so so"),
        ("1", ""),
        ("2", "cut ?"),
        ("3", "true"),
        ("4", ""),
    ]


def test_json_fields_may_appear_late_but_not_take_over(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 1)
    content = '{"text": "a"}\n{}\n{"text": "b", "label": 1}\n'
    assert labelled(tmp_path, "a.jsonl", content) == [("a", None), ("", None), ("b", "1")]
    with pytest.raises(UserError, match=r"after record 1; set data\.text"):
        labelled(tmp_path, "b.jsonl", '{"body": "a"}\n{"text": "b"}\n')


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('[spoiler] a, b\n\n"c\nreview\n', ["[spoiler] a, b", "", '"c', "review"]),
        ('text\nwell, no\n""\nyes\n', ["well, no", "", "yes"]),
        ("Reviews\n\ntext,seen\nfine,today\n", ["fine"]),
        ("Overall, fine\nslow\nGreat message, stars, content\na, b, c\n", None),
        ("Great message, stars, content\nslow, rude, broken\n", None),
        ("Thanks, message\nok, fine\n", None),
        ("first\ntext,label\nthird\n", None),
        ("1,000 is too much\n2,000 as well\n", None),
        ("id, text, via\n1, fine, email\n", ["fine"]),
        ("__label__a fine\nplain __label__b\nbare\n", ["fine", "plain", "bare"]),
        (JSON_LINES, [text for text, _ in ROWS]),
        ("", []),
    ],
)
def test_standard_input(monkeypatch, content, texts):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert [text for _, text in documents("-")] == (texts or content.splitlines())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["one\ntwo\n"], daemon=True).start()
    assert documents(str(pipe)) == [("0", "one"), ("1", "two")]


@st.composite
def damaged_files(draw):
    name = draw(st.sampled_from(sorted(FORMS)))
    content = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    start = draw(st.integers(0, len(content)))
    noise = draw(
        st.binary(max_size=20) | st.text('",;\t\n\r\\{}[]:\0é1', max_size=8).map(str.encode)
    )
    end = draw(st.sampled_from([start, start + len(noise), len(content)]))
    return name, content[:start] + noise + content[end:]


@settings(
    max_examples=300,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=HealthCheck,
)
@given(damaged_files() | st.tuples(st.sampled_from(sorted(FORMS)), st.binary()))
def test_arbitrary_bytes_are_read_or_refused_in_one_line(tmp_path, file):
    try:
        labelled(tmp_path, *file)
    except UserError as error:
        assert file[0] in str(error)
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.tsv", "pos\tfine, ok\nneg\tbad\n", {"columns": ["label", "text"]}),
        ("a.txt", 'label,text\npos,"fine, ok"\nneg,bad\n', {"columns": ["label", "text"]}),
        (
            "a.xlsx",
            workbook(A=[["fine, ok", "pos"], ["bad", "neg"]]),
            {"columns": ["text", "label"]},
        ),
        ("a.txt", "text^label\nfine, ok^pos\nbad^neg\n", {"separator": "^"}),
        ("a.json", "text\tlabel\nfine, ok\tpos\nbad\tneg\n", {"format": "tsv"}),
        ("a.csv", "__label__pos fine, ok\n__label__neg bad\n", {"format": "fasttext"}),
        (
            "a.csv",
            'StartDate,Q1,Q2\nStart Date,Happy?,Why?\n"{""ImportId"":""startDate""}",,\n'
            '2025,pos,"fine, ok"\n2025,neg,bad\n',
            {"text": "Q2", "label": "Q1"},
        ),
        (
            "a.xlsx",
            workbook(
                A=[
                    ["ResponseId", "Q1", "Q2"],
                    ["Response ID", "Happy?", "Why?"],
                    ["R1", "pos", "fine, ok"],
                    ["R2", "neg", "bad"],
                ]
            ),
            {"text": "Q2", "label": "Q1"},
        ),
        (
            "a.csv",
            'Respondent ID,Happy?,Why?\n,Response,Open-Ended Response\n1,pos,"fine, ok"\n2,neg,bad',
            {"text": "Why?", "label": "Happy?"},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 8 else "",
)
def test_settings_decide(tmp_path, name, content, options):
    assert labelled(tmp_path, name, content, **options) == [("fine, ok", "pos"), ("bad", "neg")]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("table.parquet", {"separator": ";"}, "data.separator does not apply"),
        ("lines.jsonl", {"columns": ["text"]}, "data.columns does not apply"),
        ("clean.csv", {"columns": ["label", "text"]}, "is a header"),
        ("clean.csv", {"format": "lines", "text": "text"}, "no columns; unset data.text"),
        ("stray.csv", {"encoding": "utf-8"}, "line 4 is not utf-8"),
    ],
)
def test_a_setting_that_cannot_act_is_refused(tmp_path, name, options, cause):
    with pytest.raises(UserError, match=cause):
        labelled(tmp_path, name, FORMS[name], **options)


def test_a_title_is_not_the_first_row_of_a_file_with_no_header(tmp_path):
    content = "Report,\na,fine\nb,bad\n"
    with pytest.raises(UserError, match="a title"):
        labelled(tmp_path, "a.csv", content, columns=["label", "text"])
    assert len(labelled(tmp_path, "a.csv", content, columns=["text", "label"])) == 3


def test_a_first_line_that_may_be_a_header(tmp_path):
    assert len(documents(save(tmp_path, "a.txt", "feedback\nfine\n\n"))) == 2
    with pytest.raises(UserError, match=r"data\.format"):
        documents(path := save(tmp_path, "piped", "feedback\nfine\n"))
    assert [len(documents(path, format=format)) for format in ("csv", "lines")] == [1, 2]


def test_a_repeated_column_is_read_whole(tmp_path):
    content = "Summary,Comment,Comment,Labels,Labels\na,b,c,y,x\nd,,e,,x\nf,,,,\n"
    found = labelled(tmp_path, "a.csv", content, text=["Summary", "Comment"], task="multilabel")
    assert found == [("a\nb\nc", '["x","y"]'), ("d\ne", '["x"]'), ("f", None)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_dotted_paths(tmp_path, name):
    records = [
        {"notes": [{"body": "a"}, {"body": "b"}], "survey": {"answer": {"score": "good"}}},
        {"notes": [], "survey": None},
    ]
    content = (
        "\n".join(map(json.dumps, records)) if "json" in name else parquet(pl.DataFrame(records))
    )
    found = labelled(tmp_path, name, content, text="notes.body", label="survey.answer.score")
    assert found == [("a\nb", "good"), ("", None)]


def test_notes_are_ready_by_the_first_batch(tmp_path):
    notes, path = [], save(tmp_path, "a.csv", "id;review\n-k3 ;fine\n")
    assert next(read_documents(path, DataSettings(), notes)).rows() == [("-k3 ", "fine")]
    assert notes == ["semicolons", "text from 'review', id from 'id'"]
