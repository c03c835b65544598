"""Single key presses, on a POSIX terminal and on a Windows console."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_POLL_SECONDS = 0.1
_KEYPRESS = re.compile(r"\x1b[\[O][\d;]*.|[\x00\xe0].|.", re.DOTALL)
# Windows gives a special key as \xe0, or \0 on the keypad, and a letter.
_KEYS = {
    sequence: key
    for key, sequences in {
        "quit": ("q", "Q", "\x04"),
        "sort": ("s",),
        "up": ("k", "\x1b[A", "\x1bOA", "\xe0H", "\0H"),
        "down": ("j", "\x1b[B", "\x1bOB", "\xe0P", "\0P"),
        "page_up": ("b", "\x1b[5~", "\xe0I", "\0I"),
        "page_down": (" ", "\x1b[6~", "\xe0Q", "\0Q"),
        "home": ("g", "\x1b[H", "\x1bOH", "\x1b[1~", "\xe0G", "\0G"),
        "end": ("G", "\x1b[F", "\x1bOF", "\x1b[4~", "\xe0O", "\0O"),
    }.items()
    for sequence in sequences
}


def pressed() -> list[str]:
    """Waits a moment for keys, and gives what they mean."""
    if not sys.stdin.isatty():
        time.sleep(_POLL_SECONDS)
        return []
    return [_KEYS.get(sequence, "") for sequence in _KEYPRESS.findall(_typed())]


def _typed() -> str:
    if sys.platform == "win32":
        import msvcrt

        time.sleep(_POLL_SECONDS)
        typed = ""
        while msvcrt.kbhit():
            typed += (key := msvcrt.getwch())
            typed += msvcrt.getwch() if key in "\0\xe0" else ""
        return typed
    import select

    if not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        return ""
    return os.read(sys.stdin.fileno(), 1024).decode(errors="replace") or "q"


@contextmanager
def single_keys() -> Iterator[None]:
    """Keys count at once, without Enter. On Windows they always do."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield
    finally:
        with suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
