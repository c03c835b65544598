"""The node's own memory, swap and swap devices, from /proc and /sys."""

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from msgspec import structs

from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.parsers import Pressure, SwapTraffic, in_bytes, keyed_parser, parse_pressure
from swaplens.model.identity.layout import is_within
from swaplens.model.snapshot import DeviceKind, NodeMemory, SwapDevice
from swaplens.model.uncounted import NodeFaults

Parsed = TypeVar("Parsed")

_SECTOR = 512
# The formats are in the kernel's Documentation/filesystems/proc.rst, admin-guide/iostats.rst and
# admin-guide/blockdev/zram.rst.

# SwapFree:        1048572 kB
_MEMINFO_LINE = re.compile(
    rb"^(?P<key>\w+):[ \t]+(?P<value>\d{1,20})(?P<unit> kB)?\n", re.MULTILINE
)
_SWAP_FREE = re.compile(rb"\nSwapFree: +(\d{1,15}) kB")
# /dev/vdb    partition    1048572    20480    -2
_SWAP_LINE = re.compile(
    rb"^(?P<path>.+?)\s+(?P<kind>partition|file)\s+(?P<size>\d{1,20})\s+(?P<used>\d{1,20})\s+-?\d+$",
    re.MULTILINE,
)
# 254 16 vdb 10 0 80 5 20 0 160 9 0 1500 14
_DISK_LINE = re.compile(
    r" *\d+ +\d+ (?P<disk>\S+) +(?P<reads>\d{1,20}) +\d+ +(?P<sectors_read>\d{1,20}) +\d+"
    r" +(?P<writes>\d{1,20}) +\d+ +(?P<sectors_written>\d{1,20}) +\d+ +\d+ +(?P<busy_ms>\d{1,20}) "
)
# A zram device's mm_stat: bytes stored, compressed, and taken of RAM; then five or six more.
# 104857600 26214400 27262976 0 27262976 12 0 0 0
_ZRAM_RAM = re.compile(rb"\A\s*\d+ +\d+ +(\d{1,20}) ")
# In /proc/vmstat: oom_kill 3
_OOM_KILLS = re.compile(rb"\noom_kill (\d{1,15})\n")
# In /proc/stat: btime 1798893000
_BOOT_TIME = re.compile(rb"\nbtime (\d{1,15})\n")


class _VmStat(SwapTraffic):
    pgmajfault: int | None = None
    workingset_refault_anon: int | None = None
    swpin_zero: int = 0  # Pages of zeros refault too, but come from no device.

    def faults(self, page_size: int) -> NodeFaults | None:
        if self.pgmajfault is None or self.pages_in is None or self.workingset_refault_anon is None:
            return None
        uncounted = self.pages_in + self.swpin_zero - self.workingset_refault_anon
        return NodeFaults(self.pgmajfault, uncounted, page_size)


_parse_vmstat = keyed_parser(_VmStat)


class SwapArea(NamedTuple):
    path: str
    is_file: bool
    size: int
    used: int


class Mount(NamedTuple):
    source: str
    point: str
    type: str
    options: list[str]


def parse_meminfo(text: bytes) -> dict[str, int]:
    found = _MEMINFO_LINE.findall(text)
    return {key.decode(): int(value) * (1024 if unit else 1) for key, value, unit in found}


def parse_swaps(text: bytes) -> list[SwapArea]:
    return [
        SwapArea(_unescape(path), kind == b"file", int(size) * 1024, int(used) * 1024)
        for path, kind, size, used in _SWAP_LINE.findall(text)
    ]


# /dev/vda / ext4 rw,relatime 0 0
def parse_mounts(text: bytes) -> list[Mount]:
    rows = (list(map(_unescape, line.split()[:4])) for line in text.splitlines())
    return [Mount(source, point, kind, options.split(",")) for source, point, kind, options in rows]


def _unescape(path: bytes) -> str:
    plain = re.sub(rb"\\([0-3][0-7][0-7])", lambda match: bytes([int(match[1], 8)]), path)
    return plain.decode(errors="replace")


class NodeFiles:
    def __init__(self, host: Host, health: Health) -> None:
        self.page_size = host.page_size
        self._host = host
        self._health = health
        self._disks: dict[str, tuple[str, DeviceKind]] = {}

    def read(self, now: float) -> NodeMemory:
        memory = self.parse("proc/meminfo", parse_meminfo) or {}
        if "MemTotal" in memory:
            self._health.worked(now)
        else:
            self._health.failed("cannot read proc/meminfo in the host root")
        if memory.get("SwapTotal") == 0:
            self._health.say_once("there is no swap, so no container has an entitlement")
        traffic = self.parse("proc/vmstat", _parse_vmstat) or _VmStat()
        stall_some, stall_full = self.parse("proc/pressure/memory", parse_pressure) or Pressure()
        if stall_some is None:
            self._health.say_once("PSI is off, so there are no stall figures; boot with psi=1")
        hugepages = memory.get("Hugetlb")
        if hugepages is None and "HugePages_Total" in memory:
            hugepages = memory["HugePages_Total"] * memory.get("Hugepagesize", 0)
        return NodeMemory(
            total=memory.get("MemTotal"),
            available=memory.get("MemAvailable"),
            free=memory.get("MemFree"),
            hugepages=hugepages,
            swap_total=memory.get("SwapTotal"),
            swap_free=memory.get("SwapFree"),
            is_zswap_on=bool(memory.get("Zswapped"))
            or self.line("sys/module/zswap/parameters/enabled") == "Y",
            zswap=memory.get("Zswap"),
            zswapped=memory.get("Zswapped"),
            swap_in=in_bytes(traffic.pages_in, self.page_size),
            swap_out=in_bytes(traffic.pages_out, self.page_size),
            faults=traffic.faults(self.page_size),
            stall_some=stall_some,
            stall_full=stall_full,
            devices=self._swap_devices(),
        )

    def swap_free(self) -> int | None:
        kibibytes = self._number("proc/meminfo", _SWAP_FREE)
        return None if kibibytes is None else kibibytes * 1024

    def oom_kills(self) -> int | None:
        return self._number("proc/vmstat", _OOM_KILLS)

    def boot_time(self) -> int | None:
        return self._number("proc/stat", _BOOT_TIME)

    def line(self, path: str) -> str:
        return self.parse(path, lambda text: text.decode(errors="replace").strip()) or ""

    def mounts(self) -> list[Mount]:
        """The host's own where its first process is visible, else those of the reader."""
        tables = (self.parse(path, parse_mounts) for path in ("proc/1/mounts", "proc/mounts"))
        return next(filter(None, tables), [])

    def parse(self, path: str, parser: Callable[[bytes], Parsed]) -> Parsed | None:
        try:
            text = self._host.read(path)
            return None if text is None else parser(text)
        except OSError as error:
            self._health.stumbled(f"cannot read {path}: {error.strerror}", path)
        except (ValueError, OverflowError):
            self._health.stumbled(f"{path} is malformed", path)
        return None

    def _number(self, path: str, pattern: re.Pattern[bytes]) -> int | None:
        match = self.parse(path, lambda text: pattern.search(b"\n" + text))
        return int(match[1]) if match else None

    def _swap_devices(self) -> tuple[SwapDevice, ...]:
        areas = {area.path: area for area in self.parse("proc/swaps", parse_swaps) or ()}
        self._disks = {p: self._disks.get(p) or self._disk(area) for p, area in areas.items()}
        diskstats = self.line("proc/diskstats") if areas else ""
        traffic = {row["disk"]: row for row in map(_DISK_LINE.match, diskstats.splitlines()) if row}
        devices = []
        for path, area in areas.items():
            disk, kind = self._disks[path]
            ram = self._number(f"sys/block/{disk}/mm_stat", _ZRAM_RAM) if kind == "zram" else None
            device = SwapDevice(path, disk, kind, size=area.size, used=area.used, ram=ram)
            if row := traffic.get(disk):
                device = structs.replace(
                    device,
                    reads=int(row["reads"]),
                    writes=int(row["writes"]),
                    read_bytes=int(row["sectors_read"]) * _SECTOR,
                    written_bytes=int(row["sectors_written"]) * _SECTOR,
                    busy=int(row["busy_ms"]) / 1000,
                )
            devices.append(device)
        return tuple(devices)

    def _block_devices(self) -> list[str]:
        try:
            return self._host.names("sys/block") or []
        except OSError as error:
            self._health.stumbled(f"cannot list sys/block: {error.strerror}", "sys/block")
            return []

    def _disk(self, area: SwapArea) -> tuple[str, DeviceKind]:
        """The block device that holds the area, by its name in diskstats, and its kind."""
        source = area.path
        if area.is_file:
            holders = [m for m in self.mounts() if is_within(area.path, m.point.rstrip("/"))]
            source = max(reversed(holders), key=lambda m: len(m.point)).source if holders else ""
        name = source.rpartition("/")[2]
        disks = self._block_devices()
        if source.startswith("/dev/mapper/"):
            name = next((d for d in disks if self.line(f"sys/block/{d}/dm/name") == name), "")
        elif area.is_file and (name == "root" or not source.startswith("/dev/")):
            name = ""
        if name.startswith(("zram", "nvme")):
            return name, "zram" if name.startswith("zram") else "nvme"
        whole = max((disk for disk in disks if name.startswith(disk)), key=len, default=None)
        kinds: dict[str, DeviceKind] = {"0": "ssd", "1": "rotating"}
        return name, kinds.get(self.line(f"sys/block/{whole}/queue/rotational"), "unknown")
