"""`swaplens demo`."""

import shlex
import shutil
import sys
import time
from pathlib import Path

import click
import msgspec

from swaplens.api.endpoints import Endpoints
from swaplens.api.server import Address, Server
from swaplens.cli.listen import listen_option, run_until_stopped
from swaplens.cli.node import PATH
from swaplens.cli.options import DEFAULT_ADDRESS, option
from swaplens.cli.origin import hide_log
from swaplens.model.oom.incident import Incident
from swaplens.sampling.playback import from_first_kill, in_real_time
from swaplens.sampling.replay import Replay
from swaplens.sampling.sampler import TICK_SECONDS, Published
from swaplens.text import printable

BUNDLED = Path(__file__).parents[1] / "demo.tar.gz"

_WELCOME = """\
This is a recording of {subject}, not this machine. It plays in a loop
at {url}, until Ctrl-C.

Try these in another terminal:

{steps}

To see this machine instead, stop the demo and run `{program} doctor`."""


@click.command("demo")
@listen_option
@option("--recording", type=PATH, metavar="FILE", help="Play this capture archive instead.")
def command(listen: Address, recording: Path | None) -> None:
    """Serve a recording of a real node, as its agent would.

    It needs no cluster, root or GPU, and `top`, `oom` and Prometheus work against it.

    \b
    Examples:
      swaplens demo
      swaplens demo --listen 127.0.0.1:9000 --recording node.tar.gz
    """
    hide_log()
    path = recording or BUNDLED
    endpoints = Endpoints(Replay(path).manifest.node_name, is_recording=True)
    server = Server(listen, endpoints)
    server.start()
    host = "127.0.0.1" if listen.host in ("", "0.0.0.0", "::") else listen.host
    address = Address(host, server.server_address[1])

    def play() -> None:
        while True:
            for published in in_real_time(from_first_kill(path)):
                is_first, endpoints.published = endpoints.published is None, published
                if is_first:
                    click.echo(_welcome(address, recording, published))
            time.sleep(TICK_SECONDS)

    run_until_stopped(play)


def _welcome(address: Address, recording: Path | None, first: Published) -> str:
    killed = (msgspec.json.decode(text, type=Incident).pod for text in reversed(first.incidents))
    pod = shlex.quote(printable(next(filter(None, killed), "POD")))
    program, url = _program(), f"http://{address}"
    flag = "" if str(address) == DEFAULT_ADDRESS else f" --url {url}"
    steps = {
        f"{program} top{flag}": "who swaps, and how badly",
        f"{program} oom{flag}": "who was OOM-killed",
        f"{program} oom {pod}{flag}": "why, and what to change",
        f"curl {url}/metrics": "what Prometheus scrapes",
    }
    width = max(map(len, steps))
    return _WELCOME.format(
        subject=f"the node in {printable(str(recording))}" if recording else "a real node",
        url=url,
        steps="\n".join(f"  {step:{width}}  # {gives}" for step, gives in steps.items()),
        program=program,
    )


def _program() -> str:
    """This command as it was typed: after `make demo` it is not on the other terminal's PATH."""
    script = Path(sys.argv[0])
    if script.name != "swaplens":
        return f"{shlex.quote(sys.executable)} -m swaplens"
    if not script.is_absolute():
        return shlex.quote(str(script))
    return "swaplens" if shutil.which("swaplens") == str(script) else shlex.quote(str(script))
