"""Text files: decode, then tell the format from the content, since file names often lie."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from es_features.corpus.formats.batches import BARE_TEXT, Batch, batched, from_records
from es_features.corpus.formats.delimited import find_layout, read_delimited
from es_features.corpus.formats.records import BLOCK_FIELD, JSON_START, read_blocks, read_json
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

HEAD_SIZE = 1 << 20

# In order of preference: scores alone would take one UTF-8 review in ten for cp1252.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def detect_encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, threshold=0.5, cp_isolation=ENCODINGS, preemptive_behaviour=False)
    if not matches:
        raise UserError("not text in a usual encoding; save it as UTF-8, or set data.encoding")
    return min((match.encoding for match in matches), key=ENCODINGS.index)


def read_text(
    raw: IO[bytes], suffix: str, settings: DataSettings, notes: list[str]
) -> Iterator[Batch]:
    encoding = settings.encoding or detect_encoding(_sample(raw))
    notes.append(encoding.replace("_", "-"))
    raw.seek(0)
    with io.TextIOWrapper(raw, without_mark(encoding)) as file:
        head = file.read(HEAD_SIZE)
        file.seek(0)
        if head.count("\0") > len(head) / 20:
            raise UserError("not a text file; unpack it if it is an archive, or set data.encoding")
        if not head.strip():
            return
        if JSON_START.match(head) or suffix in {".json", ".jsonl", ".ndjson"}:
            notes.append("JSON")
            yield from from_records(read_json(file, head))
        elif BLOCK_FIELD.match(head.lstrip()):
            notes.append("Amazon blocks")
            yield from from_records(read_blocks(file))
        elif suffix in {".csv", ".tsv"} or _is_table(head, settings):
            yield from read_delimited(file, find_layout(head, settings), settings, notes)
        else:
            notes.append("one document a line")
            for lines in batched(file):
                yield {BARE_TEXT: [line.removesuffix("\n") for line in lines]}


def without_mark(encoding: str) -> str:
    """The codec that also drops a byte-order mark. Those for UTF-16 and UTF-32 already do."""
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def _sample(raw: IO[bytes]) -> bytes:
    """The start of the file, cut between characters."""
    head = raw.read(HEAD_SIZE)
    cuts = (i for i in range(HEAD_SIZE - 4, 0, -4) if head[i] in b"\0\n ,")
    return head[: next(cuts, None)] if len(head) == HEAD_SIZE else head


def _is_table(head: str, settings: DataSettings) -> bool:
    """One known name far down is just a word in a document; a tab on every line is no accident."""
    lines = head.lstrip("\n").removesuffix("\n").split("\n")[:100]
    return (
        find_layout(lines[0], settings).header.known > 0
        or find_layout(head, settings).header.known > 1
        or (len(lines) > 1 and all("\t" in line.strip() for line in lines))
    )
