"""The one error that users are meant to see."""


class UserError(ValueError):
    """Something the user can fix. The message names the cause and what to do, in one line."""
