"""Whether report.html still describes the model beside it."""

from contextlib import suppress
from pathlib import Path

from es_features.errors import UserError
from es_features.store import folder

REPORT = "report.html"
_OUR_REPORT = b'<meta name="generator" content="es-features">'
_OLD_REPORT = (
    b'<p role="alert" style="background: #ffe3e0; padding: 1rem"><b>Out of date:</b> this page '
    b"describes an earlier model. Run <code>es-features report</code> again.</p>"
)


def note_model(out: Path) -> None:
    """Record in a new report which model it describes."""
    with (out / REPORT).open("ab") as file:
        file.write(_report_note(out))


def is_current(out: Path) -> bool | None:
    """Whether the report describes the stored model. None if there is no report of ours."""
    page = (out / REPORT).read_bytes() if (out / REPORT).is_file() else b""
    if _OUR_REPORT not in page:
        return None
    with suppress(UserError):
        return _OLD_REPORT not in page and page.endswith(_report_note(out))
    return False


def mark_if_old(out: Path) -> None:
    """If the report describes a model that has been replaced, put a warning at its top."""
    if is_current(out) is False and _OLD_REPORT not in (page := (out / REPORT).read_bytes()):
        with folder.writing_file(out / REPORT) as file:
            file.write(page.replace(b"<body>", b"<body>" + _OLD_REPORT, 1))


def _report_note(out: Path) -> bytes:
    return f"<!-- model {folder.Folder(out / 'model').key} -->\n".encode()
