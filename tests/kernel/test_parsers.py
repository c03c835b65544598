"""The parsers of cgroup and /proc files."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swaplens.kernel import node
from swaplens.kernel import parsers as cgroup_files
from tests.support.fake_node import GIB, keyed, pressure, write

STAT = keyed({"anon": 123456, "pswpin": 789, "shmem": 42}).encode()
WORDS = [
    b"anon",
    b"max",
    b"some",
    b"total=",
    b"MemTotal:",
    b" kB",
    b"file",
    b"12",
    b"-",
    b" ",
    b"\n",
]


@given(st.one_of(st.binary(), st.lists(st.sampled_from(WORDS)).map(b"".join)))
def test_any_bytes_give_sizes_or_a_value_error(text):
    assert all(size >= 0 for size in node.parse_meminfo(text).values())
    assert all(area.size >= 0 for area in node.parse_swaps(text))
    for parse in (
        cgroup_files.parse_limit,
        lambda text: cgroup_files.parse_stat(text, 4096).anon or 0,
        lambda text: cgroup_files.parse_pressure(text)[0] or 0,
        lambda text: len(node.parse_mounts(text)),
    ):
        with suppress(ValueError):
            assert parse(text) >= 0


@pytest.mark.parametrize("length", range(len(STAT) + 1))
def test_a_file_cut_short_never_gives_a_wrong_number(length):
    with suppress(ValueError):
        stat = cgroup_files.parse_stat(STAT[:length], 65536)
        assert (stat.anon, stat.swap_in, stat.shmem) in [
            (123456, None, None),
            (123456, 789 * 65536, None),
            (123456, 789 * 65536, 42),
        ]
    with suppress(ValueError):
        text = pressure(3_000_000, 2_000_000).encode()[: 80 + length]
        assert cgroup_files.parse_pressure(text) in [(3, None), (3, 2)]


@pytest.mark.parametrize(
    "text",
    [b"", b"\n", b"anon\n", b"anon 1.5\n", b'anon "1"\n', b"a %b\n" % (b"[" * 8000)],
    ids=len,
)
def test_what_is_not_keys_and_counts_is_refused(text):
    with pytest.raises(ValueError, match="not lines of a key and a value"):
        cgroup_files.parse_stat(text, 4096)


def test_a_key_that_is_not_used_may_have_any_count():
    text = keyed({"future_key": (1 << 64) - 1, "anon": (1 << 53) + 1}).encode()
    assert cgroup_files.parse_stat(text, 4096).anon == (1 << 53) + 1


@pytest.mark.parametrize(
    "slab", [{"slab": 900}, {"slab_reclaimable": 600, "slab_unreclaimable": 300}]
)
def test_without_a_kernel_key_its_parts_add_up(slab):
    text = keyed({"anon": 1, "kernel_stack": 30, "pagetables": 4, **slab}).encode()
    assert cgroup_files.parse_stat(text, 4096).kernel == 934


@pytest.mark.parametrize(
    ("area", "disk", "kind"),
    [
        ("/dev/sda2 partition", "sda2", "ssd"),
        ("/sda2 partition", "sda2", "ssd"),  # As a container is shown it.
        ("/dev/sdaa1 partition", "sdaa1", "rotating"),
        ("/dev/zram0 partition", "zram0", "zram"),
        (r"/mnt/fast\040disk/swap file", "nvme0n1p1", "nvme"),
        ("/swapfile file", "dm-0", "rotating"),
        ("/elsewhere/swap file", "", "unknown"),
    ],
)
def test_a_swap_area_is_traced_to_its_disk(node, watch, area, disk, kind):
    files = {
        "proc/swaps": f"Filename Type Size Used Priority\n{area} 1048576 4 -2\n",
        "proc/1/mounts": "/dev/mapper/vg-root / ext4 rw 0 0\nserver:/a /elsewhere nfs rw 0 0\n"
        "/dev/nvme0n1p1 /mnt/fast\\040disk xfs rw 0 0\n",
        "proc/diskstats": f"   8  0 {disk or 'other'} 10 0 80 5 20 0 160 9 0 1500 14\n",
        "sys/block/sdaa/queue/rotational": "1\n",
        "sys/block/dm-0/queue/rotational": "1\n",
        "sys/block/dm-0/dm/name": "vg-root\n",
    }
    for path, text in files.items():
        write(node.root / path, text)
    scrape = watch(node).scrape
    assert scrape.value("node_swap_device_info", disk=disk, kind=kind) == 1
    assert scrape.value("node_swap_device_size_bytes") == GIB
    names = ("reads", "writes", "read_bytes", "written_bytes", "busy_seconds")
    traffic = [scrape.value(f"node_swap_device_{name}_total") for name in names]
    assert traffic == ([10, 20, 80 * 512, 160 * 512, 1.5] if disk else [None] * 5)
