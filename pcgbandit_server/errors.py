"""The one exception that commands show without a traceback."""


class UserError(Exception):
    """A failure that the user can mend. The message names the cause and the next step."""
