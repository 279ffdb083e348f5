"""Mail, as single messages or in mbox files. A document is the subject and the decoded body."""

import email
import email.policy
import re
from collections.abc import Iterator
from typing import IO

from es_features.errors import UserError

_MOST_BYTES = 2**26  # in a message with its attachments, which is more than mail servers accept
_HEADERS = re.compile(rb"(From [^\n]*\n)?([\w-]+:[^\n]*\n([ \t][^\n]*\n)*)+(\r?\n|[^\n]*\Z)")
_ENVELOPE = re.compile(rb"From \S+ .*\d:\d\d")


def is_mail(name: str, head: bytes) -> bool:
    """Whether a file is named like mail, or starts with the headers of a message."""
    headers = _HEADERS.match(head)
    names = set(re.findall(rb"(?m)^[\w-]+", headers[0].lower())) if headers else set()
    has_headers = b"from" in names and bool(names & {b"subject", b"date", b"message-id"})
    return has_headers or name.lower().endswith((".eml", ".mbox"))


def read_mail(raw: IO[bytes]) -> Iterator[str]:
    """The text of each message. In an mbox file, a line such as `From a@b date` starts each."""
    message, is_mbox = bytearray(), None
    while line := raw.readline(_MOST_BYTES):
        starts = bool(_ENVELOPE.match(line[:1000]))
        is_mbox = starts if is_mbox is None else is_mbox
        if is_mbox and starts and message:
            yield _text(message)
            message.clear()
        message += line
        if len(message) >= _MOST_BYTES:
            raise UserError(f"a message is larger than {_MOST_BYTES // 2**20} MB; remove it")
    yield _text(message)


def _text(content: bytearray) -> str:
    message = email.message_from_bytes(bytes(content), policy=email.policy.default)
    body = ""
    if (part := message.get_body(("plain", "html"))) is not None:
        payload = part.get_payload(decode=True)
        payload = payload if isinstance(payload, bytes) else b""
        try:
            body = payload.decode(part.get_content_charset("utf-8"), "replace")
        except LookupError:  # Mail programs write such charsets as "unknown-8bit".
            body = payload.decode("utf-8", "replace")
    return "\n".join(filter(None, [str(message["subject"] or ""), body.strip()]))
