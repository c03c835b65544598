"""NVML's answers, from a child process that may hang or crash without harm to the agent."""

import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, Protocol

import msgspec

from swaplens.background import Background
from swaplens.gpu import nvml_child
from swaplens.model.gpu import NvmlAnswer

_POLLS_PER_CHILD = 120  # A new process gives back whatever the library has leaked.
_MAX_ANSWER_SIZE = 4 << 20
_EXIT_SECONDS = nvml_child.GRACE_SECONDS + 0.3
_OVERDUE = NvmlAnswer(problem="NVML's last answer is too old to show")


class GpuSource(Protocol):
    def nvml_answer(self) -> NvmlAnswer | None:
        """The latest answer, at once. It is the same object until there is a new one."""

    def expect_gpu(self, is_expected: bool) -> None:
        """Say whether the node has a GPU, so that a library that does not load is tried again."""


class Pace(NamedTuple):
    """In seconds."""

    pause: float = 5.0  # Between polls.
    deadline: float = 20.0  # For one poll. Without persistence mode, each GPU adds a second or so.
    longest_retry: float = 30.0


class Nvml(Background):
    """Keeps at most one child."""

    def __init__(self, pace: Pace) -> None:
        super().__init__()
        self._pace = pace
        self._child: subprocess.Popen[bytes] | None = None
        self._latest: tuple[NvmlAnswer | None, float] = None, 0.0
        self._is_expected = False

    def nvml_answer(self) -> NvmlAnswer | None:
        self.raise_if_crashed()
        answer, at = self._latest
        # Starting a child has no deadline, and can stall on a node that thrashes.
        is_old = time.monotonic() - at > self._pace.pause + self._pace.deadline + 1
        return _OVERDUE if answer and answer.devices and is_old else answer

    def expect_gpu(self, is_expected: bool) -> None:
        self._is_expected = is_expected

    def run(self) -> None:
        pace = self._pace
        retry = pace.pause
        while not self.stopped.is_set():
            places = _library_places()
            answer = self._follow_child()
            retry = pace.pause if answer.is_usable else retry
            self.stopped.wait(retry)
            retry = min(retry * 2, pace.longest_retry)
            while not (answer.has_library or self._is_expected or places != _library_places()):
                if self.stopped.wait(pace.pause):
                    return

    def stop(self) -> None:
        super().stop()
        if child := self._child:
            _end(child)

    def _follow_child(self) -> NvmlAnswer:
        """Publish one child's answers and return the last. A new driver needs a new process."""
        # -P: the script's folder holds modules that would hide the standard library's.
        command = [sys.executable, "-P", nvml_child.__file__, str(self._pace.pause)]
        try:
            self._child = child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            return self._publish(
                NvmlAnswer(problem=f"cannot start NVML's process: {error.strerror}")
            )
        # Leaving the block waits for a child that is stuck in the driver, so none pile up.
        with child:
            for answer in islice(self._answers(child), _POLLS_PER_CHILD):
                if not self._publish(answer).is_usable or self.stopped.is_set():
                    break
            _end(child)
        return answer

    def _answers(self, child: subprocess.Popen[bytes]) -> Iterator[NvmlAnswer]:
        """The last one is the reason why there are no more."""
        assert child.stdout
        poller = select.poll()
        poller.register(child.stdout, select.POLLIN)
        allowed, pending = self._pace.deadline, b""
        while poller.poll(allowed * 1000):
            if not (chunk := os.read(child.stdout.fileno(), 1 << 16)):
                _end(child)
                yield NvmlAnswer(problem=f"NVML's process ended with status {child.returncode}")
                return
            *lines, pending = (pending + chunk).split(b"\n")
            yield from map(_decode, lines)
            if len(pending) > _MAX_ANSWER_SIZE:
                yield NvmlAnswer(problem=f"NVML's answer is over {_MAX_ANSWER_SIZE >> 20} MiB")
                return
            allowed = self._pace.pause + self._pace.deadline
        yield NvmlAnswer(problem=f"NVML gave no answer in {self._pace.deadline:g} s")

    def _publish(self, answer: NvmlAnswer) -> NvmlAnswer:
        if not self.stopped.is_set():
            self._latest = answer, time.monotonic()
        self.delivered()
        return answer


def _decode(line: bytes) -> NvmlAnswer:
    try:
        return msgspec.json.decode(line, type=NvmlAnswer)
    except ValueError as error:
        return NvmlAnswer(problem=f"NVML's answer is malformed: {error}")


def _end(child: subprocess.Popen[bytes]) -> None:
    """SIGTERM comes first: a GPU has been known to freeze when its monitor was killed mid-call."""
    child.terminate()
    try:
        child.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()


def _library_places() -> dict[str, int]:
    """Changes when a driver is installed, and costs far less than a child that tries to load it."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    times = {}
    for path in ("/etc/ld.so.cache", *(f"{f}/{nvml_child.LIBRARY}" for f in folders if f)):
        with suppress(OSError):
            times[path] = os.stat(path).st_mtime_ns
    return times
