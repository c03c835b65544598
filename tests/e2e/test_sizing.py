"""The sizing trial: run workloads, apply what `swaplens advise` says, and run them again.

The fixture runs the whole trial on one node, and each test judges a part of it.
"""

import json
import shlex
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from swaplens.model.quantity import parse_bytes
from tests.e2e import agent, model_server, node
from tests.e2e.sizing_workloads import GENEROUS, OTHERS, PORT, is_llm, slowdown, timed
from tests.support.history import MIB
from tests.support.programs import REPOSITORY, SWAPLENS, eventually

ROUNDS, LLM_ROUNDS = 80, 12  # A service's turn takes 30 ms, which any other task can double.
STARTUP = 150  # Seconds, for pods that all start at once in an emulator.
SHORT_WINDOW = 150
STARVED, CRASHING, DENSE = "llm-starved", "crash-loop", "loader"
# With 15 pods, the kubelet's own statistics would take a quarter of the emulated guest.
QUIET_KUBELET = """
cd /etc/kubernetes
printf '%s\\n' 'syncFrequency: 30m' 'localStorageCapacityIsolation: false' \\
    'volumeStatsAggPeriod: -1s' 'evictionHard: {}' >>kubelet.yaml
systemctl stop kubelet
systemd-run -q --unit=quiet-kubelet kubelet --housekeeping-interval=5m \\
    --config=$PWD/kubelet.yaml --kubeconfig=$PWD/kubeconfig
"""
ALERT = 'ALERTS{alertname="SwaplensFileThrashing", alertstate="firing"}'


def say(text):
    print(time.strftime("%T"), text, flush=True)


def advise(name, window, *flags):
    history = ("--prometheus", "http://127.0.0.1:9090", "--window", f"{window:.0f}s")
    only = ("--startup-time", f"{STARTUP}s", "--workload", name)
    return node.lab("run", *SWAPLENS, "advise", *history, *only, *flags)


def row(name, window, *flags):
    (only,) = json.loads(advise(name, window, "-o", "json", *flags))["containers"]
    return only


def patch_for(name, window, *flags):
    patch = advise(name, window, "-o", "patch", *flags)
    say(patch)
    return patch


def apply_patches(patches):
    """A model server's files leave the cache in between, so that the new pod pays for them."""
    servers = list(filter(is_llm, patches))
    node.kubectl("scale", "deployment", *servers, "--replicas=0")
    for name, patch in patches.items():
        node.kubectl("patch", "deployment", name, "--patch", patch)
    for name in servers:
        eventually(lambda name=name: not node.kubectl("get", "pods", "-l", f"app={name}"), 300, 3)
        model_server.fresh_copy(name)
        node.kubectl("scale", "deployment", name, "--replicas=1")


def pods():
    live = (pod for pod in node.pods().values() if "deletionTimestamp" not in pod["metadata"])
    return {pod["metadata"]["labels"]["app"]: pod for pod in live}


def status(pod):
    return pod["status"]["containerStatuses"][0]


def was_killed(pod):
    ends = (status(pod)[state].get("terminated", {}) for state in ("state", "lastState"))
    return any(end.get("exitCode") == 137 for end in ends)


def sizes(pod):
    """Its request and limit in MiB."""
    resources = pod["spec"]["containers"][0]["resources"]
    return [parse_bytes(resources[kind]["memory"]) // MIB for kind in ("requests", "limits")]


def started(names, replacing=None):
    """Wait until each is ready or has been killed, in a pod other than those it is replacing."""
    old = {pod["metadata"]["uid"] for pod in (replacing or {}).values()}

    def check():
        live = pods()
        now = {name: live[name] for name in names}
        assert not old & {pod["metadata"]["uid"] for pod in now.values()}
        assert all(status(pod)["ready"] or was_killed(pod) for pod in now.values())
        return now

    return eventually(check, 600, 5)


def times(names, llm_rounds=LLM_ROUNDS):
    addresses = {name: pod["status"].get("podIP") for name, pod in pods().items()}
    servers, others = ([name for name in names if is_llm(name) == kind] for kind in (True, False))
    return timed(addresses, servers, llm_rounds) | timed(addresses, others, ROUNDS)


def figure(metric, pod):
    selector = f'swaplens_container_{metric}{{pod="{pod["metadata"]["name"]}"}}'
    return eventually(lambda: node.query(selector), 60, 2)[0][1]


def mend_crash_loop():
    """The sizes that it went through, until it ran or three patches had failed."""
    now = started([CRASHING])
    tried = [sizes(now[CRASHING])]
    while was_killed(now[CRASHING]) and len(tried) <= 3:
        limit = tried[-1][1] * MIB

        def is_known(limit=limit):
            seen = row(CRASHING, 1200)
            return seen["limit_bytes"] == limit and seen["history"]["oom_kills"]

        eventually(is_known, 180, 10)
        node.kubectl("patch", "deployment", CRASHING, "--patch", patch_for(CRASHING, 1200))
        now = started([CRASHING], replacing=now)
        tried.append(sizes(now[CRASHING]))
    return tried


def keep_asking(pod):
    """Requests without end, as a starved server reads its weights again only to answer one."""
    request = json.dumps({"prompt": "The capital of France is", "n_predict": 1})
    ask = shlex.join(
        ["curl", "-so/dev/null", f"{pod['status']['podIP']}:{PORT}/completion", "-d", request]
    )
    node.ssh(
        f"systemd-run -q --unit=asking sh -c {shlex.quote(f'while :; do {ask}; sleep 2; done')}"
    )


def run_trial(pool):
    trial, began = SimpleNamespace(), time.monotonic()
    node.apply(OTHERS[STARVED])
    node.apply(*(each for name, each in (GENEROUS | OTHERS).items() if name != STARVED))
    crash_loop = pool.submit(mend_crash_loop)
    keep_asking(started([STARVED])[STARVED])
    trial.first = started([*GENEROUS, DENSE, STARVED, "control", "llm-control"])
    ready = time.monotonic()
    say("all have started")
    trial.before = times(GENEROUS)
    say("timed")

    trial.alerts = {
        labels["workload"] for labels, _ in eventually(lambda: node.query(ALERT), 600, 5)
    }
    node.ssh("systemctl stop asking")
    trial.starved = times([STARVED], 1)[STARVED]
    say(advise(STARVED, 1200))
    for command in row(STARVED, 1200)["advice"]["resize_commands"]:
        node.lab(*shlex.split(command))
    eventually(lambda: figure("memory_limit_bytes", trial.first[STARVED]) > 49 * MIB, 180, 5)

    # Nothing is lowered on the word of less than half a window, or of a start alone.
    time.sleep(max(0, ready + STARTUP + SHORT_WINDOW - time.monotonic()))
    trial.resized, trial.resized_pod = times([STARVED])[STARVED], pods()[STARVED]
    trial.advised, patches = {}, {}
    for name in (*GENEROUS, DENSE, STARVED):
        window = SHORT_WINDOW if name == "before-window" else time.monotonic() - began
        flags = ("--cluster", "--profile", "dense" if name == DENSE else "balanced")
        trial.advised[name] = row(name, window, *flags)
        patches[name] = patch_for(name, window, *flags)
    apply_patches(patches)
    second = started(patches, replacing={name: trial.first[name] for name in patches})
    say("all have started again")
    trial.after = times([name for name in (*GENEROUS, STARVED) if status(second[name])["ready"]])
    periodic = second["periodic"]["metadata"]["name"]
    eventually(lambda: node.kubectl("logs", periodic).count("survived") >= 2, 300, 5)

    trial.crash_loop, trial.last = crash_loop.result(), pods()
    trial.read_again = {
        name: sum(figure(f"{kind}_bytes_total", pod) for kind in ("file_refault", "swap_in"))
        for name, pod in trial.last.items()
    }
    trial.swapped = figure("swap_peak_bytes", trial.last[DENSE])
    return trial


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    config = agent.SCRAPE_CONFIG | {
        "global": {"scrape_interval": "15s", "scrape_timeout": "15s", "evaluation_interval": "15s"},
        "rule_files": [f"{REPOSITORY}/manifests/prometheus/rules.yaml"],
    }
    with node.booted():
        say("booted")
        node.ssh(QUIET_KUBELET)
        node.apply(GENEROUS["before-agent"])
        agent.install()
        model_server.install()
        for name in filter(is_llm, GENEROUS | OTHERS):
            model_server.fresh_copy(name)
        started(["before-agent"])
        agent.start()
        say("the agent runs")
        folder = tmp_path_factory.mktemp("prometheus")
        with node.prometheus(folder, config), ThreadPoolExecutor(1) as pool:
            result = run_trial(pool)
    report(result)
    return result


def report(trial):
    """The table of docs/sizing.md."""
    print("| Workload | Before | Advised | Limit decided by | Time | Noise | Read again, MiB |")
    for name in (*GENEROUS, STARVED, DENSE):
        before, after = ("{}, {}".format(*sizes(each[name])) for each in (trial.first, trial.last))
        speed = "| |"
        if name in trial.after:
            ratio, noise = slowdown(
                trial.before.get(name, trial.before["llm-mapped"]), trial.after[name]
            )
            speed = f"{ratio - 1:+.0%} | {noise:.0%} |"
        reason = trial.advised[name]["advice"]["limit_reason"]
        again = trial.read_again[name] / MIB
        print(f"| {name} | {before} | {after} | {reason} | {speed} {again:.1f} |")
    for title, timing in (("starved", trial.starved), ("resized", trial.resized)):
        own, control = map(statistics.median, timing)
        print(f"{title}: {own:.2f} s a token, the control {control:.2f} s")
    print(f"crash loop: {trial.crash_loop}; the loader swapped {trial.swapped / MIB:.0f} MiB")


def assert_alive(pod):
    assert status(pod)["ready"]
    assert not was_killed(pod)


def assert_as_quick(before, after):
    ratio, noise = slowdown(before, after)
    assert ratio <= 1.1 + noise


@pytest.mark.parametrize("name", GENEROUS)
def test_no_workload_is_killed_or_slowed(trial, name):
    assert sizes(trial.last[name])[0] < sizes(trial.first[name])[0]
    assert_alive(trial.last[name])
    assert_as_quick(trial.before[name], trial.after[name])
    # The kernel's count of pages that were lost and read again has no noise.
    assert trial.read_again[name] < 8 * MIB


def test_requests_fall_by_a_quarter(trial):
    before, after = (sum(sizes(each[n])[0] for n in GENEROUS) for each in (trial.first, trial.last))
    assert after <= 0.75 * before


@pytest.mark.parametrize("name", ["before-window", "before-agent"])
def test_a_start_that_history_lacks_still_holds_the_limit(trial, name):
    assert trial.advised[name]["history"]["demand_peak_bytes"] < 100 * MIB
    assert sizes(trial.last[name])[1] > 50 + 150


def test_a_start_up_burst_is_in_the_limit_and_not_in_the_request(trial):
    request, limit = sizes(trial.last["start-burst"])
    assert 40 < request < 70
    assert 40 + 120 < limit < 220


def test_the_starved_server_alerts_and_is_well_after_one_patch(trial):
    healthy = trial.before["llm-mapped"]
    assert trial.alerts == {STARVED}
    assert slowdown(healthy, trial.starved)[0] > 2
    assert_alive(trial.last[STARVED])
    assert_as_quick(healthy, trial.after[STARVED])
    assert trial.read_again[STARVED] < 8 * MIB


def test_the_resize_command_mends_it_with_no_restart(trial):
    first, resized = trial.first[STARVED], trial.resized_pod
    assert status(resized)["containerID"] == status(first)["containerID"]
    assert sizes(resized)[1] > 138 + 35  # The model and the heap.
    assert_as_quick(trial.before["llm-mapped"], trial.resized)


def test_the_crash_loop_is_well_after_two_patches(trial):
    assert 1 <= len(trial.crash_loop) - 1 <= 2
    assert_alive(trial.last[CRASHING])


def test_under_dense_the_loader_starts_in_swap_and_lives(trial):
    assert sizes(trial.last[DENSE])[1] < 300 + 130
    assert trial.swapped > 8 * MIB
    assert_alive(trial.last[DENSE])
