"""Runs `top` on the whole terminal until it is told to quit."""

import signal
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic

from rich.control import Control

from swaplens.errors import SwaplensError
from swaplens.views.keys import pressed, single_keys
from swaplens.views.terminal import Terminal
from swaplens.views.top import Figures, ScrolledView


class _Feed(threading.Thread, Generic[Figures]):
    """Reads in the background, so that a slow source never holds up a key."""

    def __init__(self, source: Iterator[Figures | SwaplensError]) -> None:
        super().__init__(daemon=True)
        self.figures: Figures | None = None
        self.count = 0
        self.remark = ""
        self.error: Exception | None = None
        self.has_begun = threading.Event()
        self._source = source

    def run(self) -> None:
        try:
            for news in self._source:
                if isinstance(news, SwaplensError):
                    self.remark = f"Stale: {news}"
                else:
                    self.figures, self.remark = news, ""
                    self.count += 1
                self.has_begun.set()
            self.remark = "End of the recording   q quit"
        except Exception as error:
            self.error = error
        self.has_begun.set()


def show_live(
    terminal: Terminal, view: ScrolledView[Figures], source: Iterator[Figures | SwaplensError]
) -> None:
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):  # None on Windows.
        signal.signal(number, signal.default_int_handler)
    feed = _Feed(source)
    with suppress(KeyboardInterrupt):
        feed.start()
        while not feed.has_begun.wait(0.2):  # On Windows, Ctrl-C ends no endless wait.
            pass
        if not feed.error:
            _draw(terminal, view, feed)
    terminal.console.show_cursor()  # Ctrl-C may have cut a progress bar short.
    if feed.error:
        raise feed.error


def _draw(terminal: Terminal, view: ScrolledView[Figures], feed: _Feed[Figures]) -> None:
    console, drawn = terminal.console, None
    with single_keys(), console.screen() as screen:
        while not feed.error:
            state = (feed.count, feed.remark, console.size, view.order, view.first_row)
            if (figures := feed.figures) is None:
                return
            if state != drawn:
                lines = view.screen(figures, terminal.page, console.height, feed.remark)
                with console:  # One write, so that nothing flickers.
                    console.control(Control.home())
                    screen.update(terminal.joined(lines))
                drawn = state
            for key in pressed():
                if key == "quit":
                    return
                view.press(key)
