"""The agent on real cgroups in the lab guest, beside the kubelet's /metrics/cadvisor."""

from pathlib import Path

from tests.e2e import agent, node, workloads


def main():
    sizes = (workloads.IDLE, "32Mi", "64Mi")
    pods = [
        workloads.pod(f"idle-{number}", *(workloads.container(name, *sizes) for name in "ab"))
        for number in range(8)
    ]
    with node.booted():
        node.apply(*pods)
        agent.install()
        agent.start()
        node.kubectl("wait", "--for=condition=Ready", "pod", "--all", "--timeout=600s")
        for name in ("guest.py", "processes.py"):
            node.ssh(f"cat >/opt/swaplens/{name}", input=Path(__file__).with_name(name).read_text())
        print(node.ssh("python3 /opt/swaplens/guest.py swaplens"))
        stat = node.ssh(
            "grep -E '^(anon|kernel) ' /sys/fs/cgroup/system.slice/swaplens*/memory.stat"
        )
        print(f"with {agent.scrape().value('process_open_fds'):.0f} descriptors:", *stat.split())


if __name__ == "__main__":
    main()
