"""Runs `top` on the whole terminal until it is told to quit."""

import os
import re
import select
import signal
import sys
import termios
import threading
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.control import Control

from swaplens.api.schema.top import Top
from swaplens.errors import SwaplensError
from swaplens.views.terminal import Terminal
from swaplens.views.top import TopView

_POLL_SECONDS = 0.1
_KEYPRESS = re.compile(r"\x1b[\[O][\d;]*.|.", re.DOTALL)
_KEYS = {
    sequence: key
    for key, sequences in {
        "quit": ("q", "Q", "\x04"),
        "sort": ("s",),
        "up": ("k", "\x1b[A", "\x1bOA"),
        "down": ("j", "\x1b[B", "\x1bOB"),
        "page_up": ("b", "\x1b[5~"),
        "page_down": (" ", "\x1b[6~"),
        "home": ("g", "\x1b[H", "\x1bOH", "\x1b[1~"),
        "end": ("G", "\x1b[F", "\x1bOF", "\x1b[4~"),
    }.items()
    for sequence in sequences
}


class _Feed(threading.Thread):
    """Reads in the background, so that a slow source never holds up a key."""

    def __init__(self, tops: Iterator[Top | SwaplensError]) -> None:
        super().__init__(daemon=True)
        self.top: Top | None = None
        self.remark = ""
        self.error: Exception | None = None
        self.has_begun = threading.Event()
        self._tops = tops

    def run(self) -> None:
        try:
            for news in self._tops:
                if isinstance(news, Top):
                    self.top, self.remark = news, ""
                else:
                    self.remark = f"Stale: {news}"
                self.has_begun.set()
            self.remark = "End of the recording   q quit"
        except Exception as error:
            self.error = error
        self.has_begun.set()


def show_live(terminal: Terminal, view: TopView, tops: Iterator[Top | SwaplensError]) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    feed = _Feed(tops)
    with suppress(KeyboardInterrupt):
        feed.start()
        feed.has_begun.wait()
        if not feed.error:
            _draw(terminal, view, feed)
    if feed.error:
        raise feed.error


def _draw(terminal: Terminal, view: TopView, feed: _Feed) -> None:
    console, drawn = terminal.console, None
    with _single_keys(), console.screen() as screen:
        while (top := feed.top) and not feed.error:
            state = (top.time, feed.remark, console.size, view.order, view.first_row)
            if state != drawn:
                lines = view.screen(top, terminal.page, console.height, feed.remark)
                with console:  # One write, so that nothing flickers.
                    console.control(Control.home())
                    screen.update(terminal.joined(lines))
                drawn = state
            for key in _pressed():
                if key == "quit":
                    return
                view.press(key)


def _pressed() -> list[str]:
    if not sys.stdin.isatty():
        time.sleep(_POLL_SECONDS)
    elif select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        typed = os.read(sys.stdin.fileno(), 1024).decode(errors="replace") or "q"
        return [_KEYS.get(sequence, "") for sequence in _KEYPRESS.findall(typed)]
    return []


@contextmanager
def _single_keys() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield
    finally:
        with suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
