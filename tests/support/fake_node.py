"""A host root in a plain folder that behaves like a kernel and a kubelet."""

import hashlib
import json
import shutil
import time
import uuid
from collections import Counter
from datetime import UTC, datetime

from tests.support.oom_log import oom_records

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PAGE = 4096

# All the keys of Linux 6.12, so that a file costs what a real one does to parse.
STAT_KEYS = """
    anon file kernel kernel_stack pagetables sec_pagetables percpu sock vmalloc shmem zswap zswapped
    file_mapped file_dirty file_writeback swapcached anon_thp file_thp shmem_thp inactive_anon
    active_anon inactive_file active_file unevictable slab_reclaimable slab_unreclaimable slab
    workingset_refault_anon workingset_refault_file workingset_activate_anon
    workingset_activate_file workingset_restore_anon workingset_restore_file workingset_nodereclaim
    pgdemote_kswapd pgdemote_direct pgdemote_khugepaged pgpromote_success pgscan pgsteal
    pgscan_kswapd pgscan_direct pgscan_khugepaged pgsteal_kswapd pgsteal_direct pgsteal_khugepaged
    pgfault pgmajfault pgrefill pgactivate pgdeactivate pglazyfree pglazyfreed swpin_zero
    swpout_zero zswpin zswpout zswpwb thp_fault_alloc thp_collapse_alloc thp_swpout
    thp_swpout_fallback numa_pages_migrated numa_pte_updates numa_hint_faults
""".split()  # noqa: SIM905 - a list would take 65 lines.
EVENT_KEYS = ("low", "high", "max", "oom", "oom_kill", "oom_group_kill")


def keyed(values):
    return "".join(f"{key} {value}\n" for key, value in values.items())


def pressure(some, full):
    averages = "avg10=0.00 avg60=0.00 avg300=0.00"
    return f"some {averages} total={some}\nfull {averages} total={full}\n"


def write(path, text):
    """In place and in one call, so that a reader with the file open never finds it empty."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "r+b" if path.exists() else "wb", buffering=0) as file:
        file.write(text.encode().ljust(file.seek(0, 2) - file.seek(0)))
        file.truncate(len(text.encode()))


def rfc3339(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class FakeCgroup:
    def __init__(self, node, path, limit=None, swap_limit=None, group=False):
        self.node, self.path, self.limit = node, path, limit
        self.folder = node.root / f"sys/fs/cgroup{path}"
        self.events, self.local_events = Counter(), Counter()
        self.stat = dict.fromkeys([*STAT_KEYS, *node.extra_stat_keys], 0)
        self.peak = 0
        node.cgroups[path] = self
        self.write_events()
        self.set(usage=MIB, swap=0, limit=limit or "max", stall=(0, 0), anon=MIB, swap_peak=0)
        self.set(io_stall=(0, 0))
        self.set(swap_limit="max" if swap_limit is None else swap_limit, swap_events=(0, 0))
        write(self.folder / "memory.oom.group", f"{int(group)}\n")

    def set(self, stall=None, io_stall=None, swap_events=None, **values):
        """Set usage, swap, limit, swap_limit, peak, swap_peak, or any key of memory.stat.

        The peak follows the usage, unless it is given.
        """
        if "usage" in values or "peak" in values:
            self.peak = values.setdefault("peak", max(self.peak, values.get("usage", 0)))
        files = {
            "usage": "memory.current",
            "swap": "memory.swap.current",
            "limit": "memory.max",
            "swap_limit": "memory.swap.max",
            "peak": "memory.peak",
            "swap_peak": "memory.swap.peak",
        }
        if stat := {key: value for key, value in values.items() if key not in files}:
            self.stat |= stat
            write(self.folder / "memory.stat", keyed(self.stat))
        for name in files.keys() & values.keys():
            write(self.folder / files[name], f"{values[name]}\n")
        if stall:
            write(self.folder / "memory.pressure", pressure(*stall))
        if io_stall:
            write(self.folder / "io.pressure", pressure(*io_stall))
        if swap_events:
            counts = {"high": 0, "max": swap_events[0], "fail": swap_events[1]}
            write(self.folder / "memory.swap.events", keyed(counts))

    def lineage(self):
        paths = (self.path.rsplit("/", up)[0] for up in range(self.path.count("/")))
        return [self.node.cgroups[path] for path in paths]

    def count(self, **events):
        """Count events here, and in memory.events all the way up, as the kernel does."""
        self.local_events.update(events)
        for cgroup in self.lineage():
            cgroup.events.update(events)
            cgroup.write_events()

    def write_events(self):
        for name, counts in (("events.local", self.local_events), ("events", self.events)):
            text = keyed({key: counts[key] for key in self.node.event_keys})
            write(self.folder / f"memory.{name}", text)

    def remove(self):
        shutil.rmtree(self.folder)
        for path in [p for p in self.node.cgroups if f"{p}/".startswith(f"{self.path}/")]:
            del self.node.cgroups[path]


class FakeContainer:
    def __init__(self, pod, name, request=None, limit=None, gpus=0):
        self.pod, self.name, self.request, self.limit, self.gpus = pod, name, request, limit, gpus
        self.runs, self.id, self.cgroup = 0, None, None
        self.state, self.last_state = {"waiting": {}}, {}

    @property
    def entitlement(self):
        node = self.pod.node
        if self.pod.qos != "Burstable" or not self.request or self.request == self.limit:
            return 0
        return self.request * node.swap // node.memory // PAGE * PAGE

    def start(self):
        pod, node = self.pod, self.pod.node
        self.runs += 1
        self.id = hashlib.sha256(f"{pod.uid}{self.name}{self.runs}".encode()).hexdigest()
        limit = self.limit or pod.limit
        self.cgroup = pod.add_cgroup(self.id, limit=limit, swap_limit=self.entitlement, group=True)
        self.last_state = self.state if "terminated" in self.state else self.last_state
        self.state = {"running": {}}
        write(pod.logs / self.name / f"{self.runs - 1}.log", "")
        link = f"{pod.name}_{pod.namespace}_{self.name}-{self.id}.log"
        write(node.root / "var/log/containers" / link, "")
        node.write_pods()

    def end(self, reason="OOMKilled", exit_code=137, at=None):
        """The runtime removes the cgroup, and the kubelet reports how it ended."""
        self.cgroup.remove()
        ended = {
            "reason": reason,
            "exitCode": exit_code,
            "finishedAt": rfc3339(at or self.pod.node.clock()),
        }
        self.state = {"terminated": {**ended, "containerID": f"containerd://{self.id}"}}
        self.pod.node.write_pods()

    def kill(self, **details):
        """A group kill. The pod's limit fires first, unless the container's is lower."""
        is_lower = self.limit and self.limit != self.pod.limit
        details.setdefault("domain", self.cgroup if is_lower else self.pod.cgroup)
        self.pod.node.kill(self.cgroup, **details)

    def spec(self):
        requests = {"memory": str(self.request)} if self.request else {}
        limits = {"memory": str(self.limit)} if self.limit else {}
        gpus = {"nvidia.com/gpu": str(self.gpus)} if self.gpus else {}
        return {
            "name": self.name,
            "args": ["--api-key", "secret-argument"],
            "env": [{"name": "TOKEN", "value": "secret-variable"}],
            "resources": {"requests": requests | gpus, "limits": limits | gpus},
        }

    def status(self):
        run = {"containerID": f"containerd://{self.id}"} if self.id else {}
        return {"name": self.name, "state": self.state, "lastState": self.last_state, **run}


class FakePod:
    def __init__(self, node, name, containers, namespace, qos, limit, uid):
        self.node, self.name, self.namespace, self.qos = node, name, namespace, qos
        self.uid, self.created = uid or str(uuid.uuid4()), node.clock()
        self.metadata, self.status = {}, {}
        self.containers = {n: FakeContainer(self, n, **sizes) for n, sizes in containers.items()}
        limits = [container.limit for container in self.containers.values()]
        self.limit = limit or (sum(limits) if all(limits) else None)
        self.logs = node.root / f"var/log/pods/{namespace}_{name}_{self.uid}"
        self.cgroup = FakeCgroup(node, node.pod_path(qos, self.uid), self.limit)
        self.pause = self.add_cgroup(hashlib.sha256(self.uid.encode()).hexdigest())

    def __getitem__(self, name):
        return self.containers[name]

    def add_cgroup(self, container_id, **limits):
        is_systemd = self.node.driver == "systemd"
        name = f"cri-containerd-{container_id}.scope" if is_systemd else container_id
        return FakeCgroup(self.node, f"{self.cgroup.path}/{name}", **limits)

    def delete(self):
        if self.cgroup.path in self.node.cgroups:
            self.cgroup.remove()
        shutil.rmtree(self.logs, ignore_errors=True)
        for link in self.node.root.glob(f"var/log/containers/{self.name}_{self.namespace}_*"):
            link.unlink()
        self.node.pods.remove(self)
        self.node.write_pods()

    def manifest(self):
        containers = self.containers.values()
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": self.name,
                "namespace": self.namespace,
                "uid": self.uid,
                "creationTimestamp": rfc3339(self.created),
                "annotations": {"example.com/token": "secret-annotation"},
                **self.metadata,
            },
            "spec": {"nodeName": self.node.name, "containers": [c.spec() for c in containers]},
            "status": {
                "qosClass": self.qos,
                "containerStatuses": [container.status() for container in containers],
                **self.status,
            },
        }


class FakeNode:
    """64 GiB of RAM and 16 GiB of swap, so a request earns a quarter of itself."""

    name = "fake-node"

    def __init__(self, root, driver="systemd", swap=16 * GIB, pswpin=True, group_counter=True):
        self.root, self.driver, self.memory, self.swap = root, driver, 64 * GIB, swap
        self.pods_file = root / "pods.json"
        self.flags = ["--host-root", root, "--pods-file", self.pods_file]
        self.extra_stat_keys = ["pswpin", "pswpout"] if pswpin else []
        self.event_keys = EVENT_KEYS if group_counter else EVENT_KEYS[:-1]
        self.cgroups, self.pods, self.vmstat = {}, [], Counter(pswpin=0, pswpout=0, oom_kill=0)
        self.booted, self.sequence, self.next_pid = int(time.time()) - 3600, 0, 1000
        self.lists_pods, self.clock = True, time.time
        for path, text in {
            "sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory pids\n",
            "sys/block/sda/queue/rotational": "0\n",
            "proc/stat": f"cpu  1 2 3 4\nbtime {self.booted}\nprocesses 1\n",
            "proc/sys/kernel/random/boot_id": f"{uuid.uuid4()}\n",
            "proc/sys/kernel/osrelease": "6.12.0\n",
            "proc/sys/vm/swappiness": "60\n",
            "proc/pressure/memory": pressure(0, 0),
            "proc/mounts": "cgroup2 /sys/fs/cgroup cgroup2 rw,nsdelegate 0 0\n",
            "proc/diskstats": "   8       2 sda2 10 0 80 5 20 0 160 9 0 1500 14 0 0 0 0 0 0\n",
            "dev/kmsg": "",
        }.items():
            write(root / path, text)
        self.set_memory()
        self.set_vmstat()
        self.all_pods = FakeCgroup(self, self.pod_path(None), limit=60 * GIB)
        for path in (self.pod_path("Burstable"), self.pod_path("BestEffort"), "/system.slice"):
            FakeCgroup(self, path)
        self.units = {
            name: FakeCgroup(self, f"/system.slice/{name}")
            for name in ("kubelet.service", "containerd.service")
        }
        self.write_pods()

    def pod_path(self, qos, uid=None):
        steps = ["kubepods", *([qos.lower()] if qos in ("Burstable", "BestEffort") else [])]
        if self.driver == "cgroupfs":
            return "/" + "/".join([*steps, *([f"pod{uid}"] if uid else [])])
        steps += [f"pod{uid.replace('-', '_')}"] if uid else []
        return "".join(f"/{'-'.join(steps[: n + 1])}.slice" for n in range(len(steps)))

    def set_memory(self, free=32 * GIB, available=40 * GIB, swap_free=None, hugepages=0):
        swap_free = self.swap if swap_free is None else swap_free
        sizes = {"MemTotal": self.memory, "MemFree": free, "MemAvailable": available}
        sizes |= {"SwapTotal": self.swap, "SwapFree": swap_free, "Zswap": 0, "Zswapped": 0}
        sizes["Hugetlb"] = hugepages
        lines = (f"{key + ':':16}{size // KIB:8} kB\n" for key, size in sizes.items())
        write(self.root / "proc/meminfo", "".join(lines))
        area = (
            f"/dev/sda2  partition\t{self.swap // KIB}\t\t{(self.swap - swap_free) // KIB}\t\t-2\n"
        )
        write(
            self.root / "proc/swaps",
            "Filename\tType\tSize\tUsed\tPriority\n" + area * bool(self.swap),
        )

    def set_vmstat(self, **increments):
        self.vmstat.update(increments)
        write(self.root / "proc/vmstat", keyed(self.vmstat))

    def add_pod(
        self, name, namespace="default", qos="Burstable", limit=None, uid=None, **containers
    ):
        """Start a pod. Each container is a dict of `request`, `limit` and `gpus`."""
        containers = containers or {"server": {"request": 4 * GIB, "limit": 8 * GIB}}
        pod = FakePod(self, name, containers, namespace, qos, limit, uid)
        self.pods.append(pod)
        for container in pod.containers.values():
            container.start()
        return pod

    def write_pods(self):
        if self.lists_pods:
            draft = self.pods_file.with_suffix(".new")
            items = [pod.manifest() for pod in self.pods]
            draft.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
            draft.replace(self.pods_file)

    def kill(self, victim, domain, processes=1, group=True, log="whole", at=None, **details):
        """One decision. `domain` is None for the node. `log` is "whole", "limited" or None."""
        pids = list(range(self.next_pid, self.next_pid + processes))
        self.next_pid += processes
        counted = [pids[0], *pids] if group else pids[:1]
        if details.pop("counters", True):
            if domain:
                domain.count(max=1, oom=1)
            self.set_vmstat(oom_kill=len(counted))
            victim.count(oom_kill=len(counted), oom_group_kill=int(group))
        if log:
            is_limited = log == "limited"
            self.log(*oom_records(victim, domain, counted, group, is_limited, **details), at=at)

    def reboot(self):
        self.booted, self.sequence, self.vmstat["oom_kill"] = int(self.clock()), 0, 0
        write(self.root / "proc/sys/kernel/random/boot_id", f"{uuid.uuid4()}\n")
        write(self.root / "proc/stat", f"btime {self.booted}\n")
        write(self.root / "dev/kmsg", "")
        self.set_vmstat()
        for cgroup in self.cgroups.values():
            cgroup.events, cgroup.local_events = Counter(), Counter()
            cgroup.write_events()

    def log(self, *messages, at=None, priority=3):
        microseconds = int(((at or self.clock()) - self.booted) * 1e6)
        with open(self.root / "dev/kmsg", "a") as device:
            for message in messages:
                self.sequence += 1
                plain = (
                    chr(b) if 32 <= b < 127 and b != 92 else f"\\x{b:02x}" for b in message.encode()
                )
                device.write(f"{priority},{self.sequence},{microseconds},-;{''.join(plain)}\n")
