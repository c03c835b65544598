"""Every collector, in the order in which they run."""

from typing import Any, NamedTuple

from swaplens.collector import Collector
from swaplens.gpu.cuda_oom import CudaOomCollector
from swaplens.gpu.nvml import GpuSource
from swaplens.gpu.tracker import GpuTracker
from swaplens.health import Vitals
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_events import CgroupEvents
from swaplens.kernel.cgroups import CgroupFiles
from swaplens.kernel.log import KernelLog
from swaplens.kernel.node import NodeFiles
from swaplens.kernel.processes import Inspector
from swaplens.kernel.swappiness import SwappinessCollector
from swaplens.kernel.volumes import VolumeGauge
from swaplens.kube.evictions.collector import EvictionCollector
from swaplens.kube.pod_collector import PodCollector, PodSource
from swaplens.model.incidents.desk import Desk
from swaplens.model.incidents.growth import Growth
from swaplens.model.journal import Journal
from swaplens.sampling.census import CensusCollector
from swaplens.sampling.incidents.annexes import AnnexCollector
from swaplens.sampling.incidents.episodes import EpisodeCollector
from swaplens.sampling.incidents.filing import FilingCollector
from swaplens.sampling.incidents.volumes import VolumeCollector
from swaplens.sampling.kill_scene import SceneFinder
from swaplens.sampling.kill_tracker import KillTracker, is_counting, killed_pods
from swaplens.sampling.kill_watch import KillWatch
from swaplens.sampling.memory import MemoryCollector, NodeCollector
from swaplens.sampling.outlook import OutlookCollector
from swaplens.sampling.processes import ProcessesCollector


class Inputs(NamedTuple):
    """In a replay the sources that may block are None, and the host gives what they said."""

    host: Host
    pods: PodSource | None = None
    node_name: str | None = None
    kernel_log: bool = True
    pod_logs: bool = True
    gpu: GpuSource | None = None
    inspector: Inspector | None = None
    volumes: VolumeGauge | None = None
    disk_patience: float | None = None  # The seconds that a step may wait for the node's disk.


def collectors(
    inputs: Inputs, vitals: Vitals, journal: Journal | None = None
) -> list[Collector[Any]]:
    """The log comes before the cgroups are listed, so that they are never older than it."""
    host, source = inputs.host, vitals.source
    cgroups, node = source("cgroups"), source("node")
    node_files, cgroup_files = NodeFiles(host, node), CgroupFiles(host, cgroups)
    scenes = SceneFinder(cgroup_files, node_files)
    desk, growth = Desk(), Growth()
    return [
        *([KernelLog(source("kernel_log"), host, node_files.boot_time)] * inputs.kernel_log),
        PodCollector(source("pods"), host, inputs.pods),
        CensusCollector(
            cgroups,
            host,
            pod_logs=inputs.pod_logs,
            disk_patience=inputs.disk_patience,
            pods_to_keep=killed_pods,
        ),
        EvictionCollector(source("pods"), desk, journal),
        KillWatch(cgroups, CgroupEvents(host, cgroups), node_files, is_counting=is_counting),
        SwappinessCollector(node, node_files),
        NodeCollector(node, node_files),
        MemoryCollector(cgroups, cgroup_files, node_files),
        OutlookCollector(cgroups, host, cgroup_files, inputs.pods),
        ProcessesCollector(source("processes"), host, inputs.inspector),
        GpuTracker(source("gpu"), host, inputs.gpu),
        *([CudaOomCollector(source("pods"), host, desk)] * inputs.pod_logs),
        KillTracker(cgroups, scenes, node_files, node_name=inputs.node_name, journal=journal),
        EpisodeCollector(cgroups, cgroup_files, desk, growth),
        VolumeCollector(source("processes"), host, inputs.volumes, desk),
        AnnexCollector(cgroups, desk),
        FilingCollector(cgroups, desk, growth, node_name=inputs.node_name, journal=journal),
    ]
