"""The one error that commands show to the user without a traceback."""


class SwaplensError(Exception):
    """Wrong input or an unreachable source. The message names the cause, in one line."""
