"""Raw records from /dev/kmsg, or from a plain file that stands in for it."""

import os
import stat

from swaplens.host.interface import LogChunk

_RECORD_SIZE = 8192  # The device loses a record that does not fit the buffer.
_MAX_CHUNK = 1 << 20


class LogDevice:
    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._is_device = False
        self._overrun = False

    @property
    def pollable(self) -> int | None:
        return self._descriptor if self._is_device else None

    def read(self) -> LogChunk:
        """What is new, up to 1 MiB. A chunk ends where records were lost."""
        try:
            return self._read(self._open())
        except OSError:
            self.close()
            raise

    def _read(self, descriptor: int) -> LogChunk:
        overrun, self._overrun = self._overrun, False
        records = bytearray()
        try:
            while len(records) < _MAX_CHUNK and (record := os.read(descriptor, _RECORD_SIZE)):
                records += record
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._overrun = True
        return LogChunk(bytes(records), overrun, self._is_device)

    def _open(self) -> int:
        if self._descriptor is not None and not self._is_device:
            held = os.fstat(self._descriptor)
            if not held.st_nlink or held.st_size < os.lseek(self._descriptor, 0, os.SEEK_CUR):
                self.close()
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
            self._is_device = not stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        return self._descriptor

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
