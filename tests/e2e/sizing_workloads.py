"""The workloads of the sizing trial, and how they are timed. Sizes are MiB."""

import json
import math
import statistics
from typing import NamedTuple

from tests.e2e import model_server, node, workloads

PORT = model_server.PORT
# After `start`, it does its `work` once for each connection that sends a byte, and tells the time.
_SERVICE = """
import _socket, _thread, mmap, time
def take(mib, pause=0):
    return [time.sleep(pause) or bytearray(b'x') * (1 << 20) for _ in range(mib)]
def touch(blocks):
    for block in blocks:
        for i in range(0, len(block), 4096): block[i] = 1
{start}
server = _socket.socket()
server.bind(('', {port}))
server.listen()
while True:
    client = _socket.socket(fileno=server._accept()[0])
    if client.recv(1):
        began = time.monotonic()
        for _ in range(2): {work}
        client.send(b'%f' % (time.monotonic() - began))
    client.close()
"""
_PERIODIC = """
held = take(50)
def bursts():
    while True:
        time.sleep(45); burst = take(100); time.sleep(3); del burst; print('survived', flush=True)
_thread.start_new_thread(bursts, ())
"""
_READER = """
held = take(10)
data = open('/data', 'w+b', 0)
for _ in range(100): data.write(held[0])
def read():
    data.seek(0)
    while data.readinto(held[0]): pass
"""
_SHM = """
shared = open('/dev/shm/buffer', 'w+b')
shared.truncate(80 << 20)
held = [mmap.mmap(shared.fileno(), 0)]
touch(held)
"""
# Runs in the guest, so that no connection from outside is part of a time.
_DRIVER = """
import http.client, json, socket
def seconds(address, is_llm):
    if is_llm:
        server = http.client.HTTPConnection(address, {port})
        request = dict(prompt='The capital of France is', n_predict=2, ignore_eos=True)
        server.request('POST', '/completion', json.dumps(request))
        return json.load(server.getresponse())['timings']['predicted_per_token_ms'] / 1000
    with socket.create_connection((address, {port})) as server:
        server.send(b'.')
        return float(server.recv(64))
print(json.dumps([seconds(*turn) for turn in {turns!r}]))
"""


def service(name, request, limit, start, work="touch(held)"):
    code = _SERVICE.format(start=start, work=work, port=PORT)
    probe = {"tcpSocket": {"port": PORT}}
    made = workloads.deployment(
        name,
        workloads.container("server", code, f"{request}Mi", f"{limit}Mi", readinessProbe=probe),
    )
    made["spec"]["strategy"] = {"type": "Recreate"}  # The node has no room for a surge.
    return made


def loads(steady, burst, seconds, pause=0):
    taken = f"held, burst = take({steady}, {pause}), take({burst}, {pause})"
    return f"{taken}; time.sleep({seconds}); del burst"


def by_name(*deployments):
    """Probes and warnings cost an emulated kubelet dearly, so each is probed only as it starts."""
    for each in deployments:
        spec = each["spec"]["template"]["spec"]
        (server,) = spec["containers"]
        patience = {"periodSeconds": 15, "timeoutSeconds": 15, "failureThreshold": 60}
        server["startupProbe"] = server.pop("readinessProbe") | patience
        spec["dnsPolicy"] = "Default"
    return {each["metadata"]["name"]: each for each in deployments}


GENEROUS = by_name(
    model_server.deployment("llm-mapped", "320Mi", "640Mi"),
    model_server.deployment("llm-no-mmap", "320Mi", "640Mi", "--no-mmap"),
    model_server.deployment("llm-mlock", "320Mi", "640Mi", "--mlock"),
    service("level", 160, 512, "held = take(80)"),
    service("start-burst", 192, 512, loads(40, 120, seconds=2)),
    service("before-window", 192, 512, loads(50, 150, seconds=5)),
    service("before-agent", 192, 512, loads(50, 150, seconds=5)),
    service("periodic", 192, 512, _PERIODIC),
    service("cache-reader", 160, 512, _READER, work="read()"),
    service("shm-user", 160, 512, _SHM),
)
OTHERS = by_name(
    model_server.deployment("llm-control", "256Mi", "640Mi"),
    service("control", 96, 512, "held = take(60)"),
    model_server.deployment("llm-starved", "37Mi", "49Mi"),
    service("crash-loop", 48, 64, loads(40, 220, seconds=0)),
    # Slowly, as a burst can outrun the emulated disk.
    service("loader", 448, 768, loads(300, 130, seconds=10, pause=0.02)),
)


def is_llm(name):
    return name.startswith("llm-")


class Timing(NamedTuple):
    """A workload's times, each taken right after one of a control that is never patched."""

    seconds: list[float]
    control: list[float]

    @property
    def logs(self):
        return [
            math.log(own / other) for own, other in zip(self.seconds, self.control, strict=True)
        ]

    @property
    def error(self):
        """The standard error of the median of `logs`, from their median deviation."""
        middle = statistics.median(self.logs)
        deviation = statistics.median(abs(each - middle) for each in self.logs)
        return 1.253 * 1.483 * deviation / math.sqrt(len(self.logs))


def slowdown(before, after):
    """The time after over the time before, each against the control, and the noise in that."""
    ratio = math.exp(statistics.median(after.logs) - statistics.median(before.logs))
    return ratio, math.exp(3 * math.hypot(before.error, after.error)) - 1


def timed(addresses, names, rounds):
    """One request at a time. A first round warms each up, and is left out."""
    turns = [
        (addresses[each], is_llm(name))
        for _ in range(rounds + 1)
        for name in names
        for each in ("llm-control" if is_llm(name) else "control", name)
    ]
    times, each_round = (
        json.loads(node.python(_DRIVER.format(port=PORT, turns=turns))),
        2 * len(names),
    )
    return {
        name: Timing(times[2 * n + 1 :: each_round][1:], times[2 * n :: each_round][1:])
        for n, name in enumerate(names)
    }
