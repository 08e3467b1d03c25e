"""Mistakes that a user can put right. Each message is one line, and names the file, key or row at fault."""


class UserError(ValueError):
    """Bad usage: an option, a config file or a label file."""

    exit_code = 2


class UnreadableInput(UserError):
    """Input that is missing, empty, damaged or past a limit."""

    exit_code = 3


class UnknownFormat(UserError):
    """Input in none of the formats that the readers know."""

    exit_code = 4
