"""The two nodes that are measured: trees of plain files, with two containers a pod."""

import random
from collections import Counter
from itertools import count

from tests.support.fake_node import GIB, MIB, PAGE, FakeCgroup, FakeNode, keyed, write

SERVICES = 25
_COUNTERS = ("pswpin", "pswpout", "pgmajfault", "workingset_refault_file")
_STATUS = "Name:\tserver\nVmRSS:\t 409600 kB\nRssFile:\t 0 kB\nRssShmem:\t 0 kB\nVmSwap:\t 0 kB\n"


class BusyNode(FakeNode):
    """Every container has an entitlement, and every cgroup changes."""

    entitled_one_in = 1

    def __init__(self, root, pods, name, new_uid=lambda name, sizes: None):
        super().__init__(root)
        self.name, self.lists_pods, self.chance = name, False, random.Random(1)
        write(root / "sys/fs/cgroup/memory.stat", keyed(self.all_pods.stat))
        for number in range(SERVICES):
            unit = f"service-{number}.service"
            self.units[unit] = FakeCgroup(self, f"/system.slice/{unit}")
        numbers = count()
        for number in range(pods):
            pod = f"{name}-worker-{number}-5d9c7b8f64-x7k2p"
            sizes = {each: self._sizes(next(numbers)) for each in ("server", "proxy")}
            self.add_pod(pod, uid=new_uid(pod, sizes), **sizes)
        self.containers = [each for pod in self.pods for each in pod.containers.values()]
        for pid, container in enumerate(self.containers, 100_000):
            write(container.cgroup.folder / "cgroup.procs", f"{pid}\n")
            write(root / f"proc/{pid}/status", _STATUS)
            (devices := root / f"proc/{pid}/root/dev").mkdir(parents=True)
            (devices / "shm").symlink_to("/dev")  # A mount in memory that is nearly empty.
        self.begin()

    def _sizes(self, number):
        """A container whose request equals its limit has no entitlement."""
        return {"request": GIB if number % self.entitled_one_in else GIB // 4, "limit": GIB}

    def begin(self):
        for second in range(5):
            self.stir(second)

    def stir(self, second):
        """New usage and swap each second, and new statistics every five."""
        for number, cgroup in enumerate(self.cgroups.values()):
            self.change(cgroup, can_swap=True, with_statistics=number % 5 == second % 5)

    def change(self, cgroup, *, can_swap, with_statistics):
        chance = self.chance
        anon, cache = chance.randrange(100_000, 110_000) * PAGE, chance.randrange(9000) * PAGE
        sizes = {"usage": anon + GIB // 4, "swap": cache * can_swap}
        cgroup.set(**sizes)
        if with_statistics:
            counters = _COUNTERS if can_swap else _COUNTERS[2:]
            grown = {key: cgroup.stat[key] + chance.randrange(999) for key in counters}
            cgroup.set(
                anon=anon, file=GIB // 4 + cache, inactive_file=cache, shmem=cache // 2, **grown
            )
            stall = (grown["pgmajfault"] * 97, grown["pgmajfault"] * 31)
            cgroup.set(stall=stall, io_stall=stall)
        return Counter(sizes)


class OrdinaryNode(BusyNode):
    """A third of the containers have an entitlement, and a tenth of them and of the services
    change. As in a kernel, a parent's usage and swap are the sums of its children's.
    """

    entitled_one_in = 3

    def begin(self):
        self._leaves = [(each.cgroup, bool(each.entitlement)) for each in self.containers]
        self._leaves += [(cgroup, True) for cgroup in self.units.values()]
        self._sizes_by_path = {path: Counter() for path in self.cgroups}
        for cgroup, can_swap in self._leaves:
            self.change(cgroup, can_swap=can_swap, with_statistics=True)
            cgroup.set(shmem=MIB // 16)

    def stir(self, second):
        for number, (cgroup, can_swap) in enumerate(self._leaves[::10]):
            self.change(cgroup, can_swap=can_swap, with_statistics=number % 5 == second % 5)

    def change(self, cgroup, **options):
        gained = super().change(cgroup, **options)
        gained.subtract(self._sizes_by_path[cgroup.path])
        for each in cgroup.lineage():
            sizes = self._sizes_by_path[each.path]
            sizes.update(gained)
            each.set(**sizes)
