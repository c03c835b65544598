"""A node with something of everything to show, and a real terminal to show it on."""

import os
import shlex
import subprocess
import time
from contextlib import closing, contextmanager

from swaplens import __version__
from swaplens.collector import Step
from swaplens.host.archive import FORMAT, ArchiveManifest, ArchiveWriter
from swaplens.host.capture import CapturingHost
from swaplens.host.live import LiveHost
from swaplens.kernel.log import records_of_interest
from swaplens.kube.pods_file import PodsFile
from swaplens.model.readings import Moment
from swaplens.sampling.collectors import Inputs
from swaplens.sampling.sampler import Sampler
from tests.support.fake_node import GIB, MIB, PAGE
from tests.support.programs import SWAPLENS, eventually, require, swaplens

# Markup, a title change, a line break, a C1 control, a direction override and wide letters.
HOSTILE = "[red]x[/]\x1b]0;t\x07\n\x9b2J\u202e模型"


def shown(*arguments, columns=80, **options):
    """What a command that succeeds prints."""
    env = options.pop("env", os.environ) | ({"COLUMNS": str(columns)} if columns else {})
    done = swaplens(*arguments, env=env, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*arguments, **options):
    """The one line of a command that fails."""
    done = swaplens(*arguments, **options)
    assert done.returncode, done.stdout
    assert not done.stdout
    (line,) = done.stderr.splitlines()
    return line


def line_of(text, word):
    (line,) = (line for line in text.splitlines() if word in line)
    return line


def row_of(screen, word):
    """The lines above the table name containers too."""
    return line_of(screen.partition("\nCONTAINER")[2], word)


def fill(node, pods):
    """Add pods of two containers, each a little fuller than the one before."""
    node.lists_pods = False
    sizes = {"request": 256 * MIB, "limit": 512 * MIB}
    for number in range(pods):
        pod = node.add_pod(f"web-{number:04}-7d9f8b6c5-x7k2p", "shop", server=sizes, proxy=sizes)
        pod["server"].cgroup.set(usage=100 * MIB + number * 40 * PAGE)
    node.lists_pods = True
    node.write_pods()


def troubled(node):
    """Steps of a second. Each pod has a request of 4 GiB, a limit of 8 GiB and 1 GiB of swap.

    `crashing` grows by 200 MiB a second, and is killed in the 40th. `leaking` grows by 16 MiB.
    `thrashing` reads back 20 MiB a second, and stalls for 40% of it.
    """
    names = ("healthy", "cold", "leaking", "thrashing", "crashing")
    pods = {name: node.add_pod(name, "inference")["server"] for name in names}
    node.add_pod("database", "storage", "Guaranteed", server={"request": GIB, "limit": GIB})
    node.add_pod("batch", "storage", "BestEffort", server={})
    pods["healthy"].cgroup.set(usage=8 * GIB, anon=2 * GIB, file=6 * GIB, inactive_file=6 * GIB)
    pods["cold"].cgroup.set(usage=4 * GIB, anon=4 * GIB, swap=768 * MIB)
    pods["thrashing"].cgroup.set(usage=8 * GIB, anon=8 * GIB, swap=256 * MIB)
    node.units["kubelet.service"].set(swap=12 * MIB)
    node.set_memory(swap_free=14 * GIB)
    for second in range(51):
        leaked, pages = 7 * GIB + second * 16 * MIB, 20 * MIB // PAGE
        pods["leaking"].cgroup.set(usage=leaked, anon=leaked, swap=480 * MIB)
        pods["thrashing"].cgroup.set(pswpin=second * pages, stall=(second * 400_000, 0))
        node.set_vmstat(pswpin=pages)
        if second < 40:
            grown, swap = (second + 1) * 200 * MIB, max(second - 35, 0) * 250 * MIB
            pods["crashing"].cgroup.set(usage=grown, anon=grown, swap=swap)
        elif second == 40:
            pods["crashing"].kill(swap=GIB, processes=3)
            pods["crashing"].end()
        yield second


def record(node, steps, path):
    """Write a capture of `steps` at once, on a clock that ends a day ago."""
    now = Moment(time.time() - 86400, 0.0)
    node.clock = lambda: now.wall
    node.reboot()
    with closing(LiveHost(node.root)) as live, open(path, "wb") as file:
        pods = PodsFile(node.pods_file, None)
        host = CapturingHost(live, keep_of_log=records_of_interest)
        sampler = Sampler(Inputs(host, pods, node.name))
        host.read("proc/mounts")
        archive = ArchiveWriter(
            file, ArchiveManifest(FORMAT, __version__, node.name, PAGE, has_kernel_log=True)
        )
        for _ in steps:
            for fifth in range(5):
                step = Step(Moment(now.wall + fifth / 5, now.steady + fifth / 5), not fifth)
                if step.is_tick or not sampler.is_settled:
                    sampler.step(step)
                    archive.add(host.take_frame(step.now, step.is_tick))
            now = Moment(now.wall + 1, now.steady + 1)
        archive.close()
    return path


class Tmux:
    def __init__(self, socket):
        self._command = [require("tmux"), "-u", "-f", os.devnull, "-S", str(socket)]

    def __call__(self, *arguments):
        return subprocess.check_output([*self._command, *map(str, arguments)], text=True)

    def screen(self, showing, styles=False):
        """Wait for a text."""

        def look():
            screen = self("capture-pane", "-p", *["-e"] * styles)
            assert showing in screen, screen
            return screen

        return eventually(look)


@contextmanager
def in_terminal(folder, *arguments, columns=80, rows=24, variables="", program=SWAPLENS):
    """A command in tmux. After it, the screen shows its exit status and the terminal's modes."""
    tmux = Tmux(folder / "tmux")
    command = shlex.join([*program, *map(str, arguments)])
    after = "echo exit $? $(stty -a | grep -oE -- '-?icanon'); read _"
    script = f"trap : INT; env -u COLUMNS -u NO_COLOR {variables} {command}; {after}"
    tmux("new-session", "-d", "-x", columns, "-y", rows, "sh", "-c", script)
    try:
        yield tmux
    finally:
        tmux("kill-server")
