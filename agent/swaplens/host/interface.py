"""The seam between the sources and a node's files, which may be live or captured."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

Value = TypeVar("Value")


class Changes(NamedTuple):
    folders: set[str]  # Watched folders whose subfolders changed.
    files: set[str]  # Armed files that were written.
    lost: bool = False  # Notifications were dropped, so anything may have changed.


class LogChunk(NamedTuple):
    records: bytes
    overrun: bool = False  # Records were overwritten between the last chunk and this one.
    is_device: bool = False


class Host(Protocol):
    """Paths are relative to the host root. What does not exist reads as None."""

    page_size: int

    def read(self, path: str) -> bytes | None:
        """Raises OSError for anything but absence."""

    def read_held(
        self, paths: Sequence[str], size: int, on_error: Callable[[str, OSError], None]
    ) -> list[bytes | None]:
        """Read up to `size` bytes of each file, and keep it open for the next time."""

    def tails(self, folder: str, count: int, size: int) -> list[bytes]:
        """The last `size` bytes of each of the `count` logs in a folder that were written last.

        It may block, and any thread may call it. No capture holds what it gives. Raises OSError.
        """

    def names(self, folder: str) -> list[str] | None: ...

    def subfolders(self, folder: str) -> dict[str, int] | None:
        """Inodes by name."""

    def stamp(self, folder: str) -> tuple[int, int] | None:
        """The folder's inode and modification time."""

    def watch(self, folder: str) -> bool:
        """Report changes among the folder's subfolders, if that is possible."""

    def arm(self, path: str) -> bool:
        """Report the next write to the file, if that is possible."""

    def forget(self, folder: str) -> None:
        """Stop watching the folder, and close its files."""

    def changes(self) -> Changes: ...

    def read_log(self) -> LogChunk:
        """The kernel's log records since the last call. Raises OSError."""

    def observe(
        self, name: str, kind: type[Value], read: Callable[[], Value | None] | None
    ) -> Value | None:
        """Take a value that is not a file's, such as NVML's answer, from `read`.

        A capture stores it as JSON under `name` whenever it is another object than before. A
        replay gives that back as a `kind`, and never calls `read`.
        """
