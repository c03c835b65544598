"""The kernel log's messages for one OOM kill, in the wording of Linux 6.12."""

MIB = 1 << 20


def oom_records(
    victim, domain, pids, group, is_limited, swap=0, name="python3", adjustment=984, **stat
):
    """`swap` and `stat` are the domain's. `own_swap` is the victim's, `free_swap` the node's."""
    free_swap, own_swap = stat.pop("free_swap", 0), stat.pop("own_swap", swap)
    preamble = [
        f"{name} invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0,"
        f" oom_score_adj={adjustment}",
        "Call Trace:",
    ]
    if domain:
        limit = domain.limit or 1024 * MIB
        preamble += [
            f"memory: usage {limit >> 10}kB, limit {limit >> 10}kB, failcnt 41",
            f"swap: usage {swap >> 10}kB, limit 9007199254740988kB, failcnt 0",
            f"Memory cgroup stats for {domain.path}:",
            *(f"{k} {v}" for k, v in {"anon": limit, "file": 0, "shmem": 0, **stat}.items()),
        ]
    else:
        preamble.append(f"Free swap  = {free_swap >> 10}kB")
    where = f"oom_memcg={domain.path}" if domain else "global_oom"
    preamble += [
        "Tasks state (memory values in pages):",
        *(
            f"[{pid:7}]     0 {pid:5}    11815     7240     5795     1445         0   118784"
            f" {own_swap // 4096 if pid == pids[0] else 0:8} {adjustment:13} {name}"
            for pid in dict.fromkeys(pids)
        ),
        f"oom-kill:constraint=CONSTRAINT_{'MEMCG' if domain else 'NONE'},nodemask=(null),cpuset=/,"
        f"mems_allowed=0,2-3,{where},task_memcg={victim.path},task={name},pid={pids[0]},uid=0",
    ]
    prefix = "Memory cgroup out of memory" if domain else "Out of memory"
    killed = [
        f"{prefix}: Killed process {pid} ({name}) total-vm:47260kB, anon-rss:23180kB,"
        f" file-rss:5780kB, shmem-rss:0kB, UID:0 pgtables:116kB oom_score_adj:{adjustment}"
        for pid in pids
    ]
    if group:
        killed.insert(
            1, f"Tasks in {victim.path} are going to be killed due to memory.oom.group set"
        )
    return killed if is_limited else preamble + killed
