"""What users get to read when something is wrong."""

import re


class UserError(ValueError):
    """Something the user can fix. The message names the cause and what to do, in one line."""


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)
