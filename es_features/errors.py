"""The error that users see, and a filter that makes their text safe to print."""

import re


class UserError(ValueError):
    """Something the user can fix. The message names the cause and what to do, in one line."""


def printable(text: str) -> str:
    """The text with spaces for control characters, so that it cannot control the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)
