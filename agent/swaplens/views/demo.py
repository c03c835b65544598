"""What `swaplens demo` says when it starts."""

import shlex
import shutil
import sys
from pathlib import Path

from swaplens import DEFAULT_ADDRESS
from swaplens.api.incidents import incident_page
from swaplens.collector import Published
from swaplens.text import printable

_WELCOME = """\
This is a recording of {subject}, not this machine. It plays in a loop
at {url}, until Ctrl-C.

Try these in another terminal:

{steps}

To see this machine instead, stop the demo and run `{program} doctor`."""


def welcome(address: str, capture: Path | None, first: Published) -> str:
    of_pods = [each for each in reversed(incident_page(first, None).incidents) if each.pod]
    # One with a culprit shows the most.
    best = max(of_pods, key=lambda each: (bool(each.culprits), bool(each.container)), default=None)
    pod = shlex.quote(printable(best.pod if best and best.pod else "POD"))
    program, url = _program(), f"http://{address}"
    flag = "" if address == DEFAULT_ADDRESS else f" --url {url}"
    steps = {
        f"{program} why{flag}": "whom memory hurt, worst first",
        f"{program} why {pod}{flag}": "the cause, the culprit and the fix",
        f"{program} top{flag}": "who swaps now, and how badly",
        f"curl {url}/metrics": "what Prometheus scrapes",
    }
    width = max(map(len, steps))
    return _WELCOME.format(
        subject=f"the node in {printable(str(capture))}" if capture else "a real node",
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
