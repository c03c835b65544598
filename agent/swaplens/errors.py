"""The errors that commands show to the user without a traceback."""


class SwaplensError(Exception):
    """Wrong input or an unreachable source. The message names the cause, in one line."""


class UsageError(SwaplensError):
    """Flags that do not go together. The command exits with 2."""


class MalformedCaptureError(SwaplensError):
    """Ends a replay, unlike a collector's other errors, which only mark a source as down."""


class TooLargeError(SwaplensError):
    """An answer is over the limit that its reader set."""
