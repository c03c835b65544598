"""Nodes behind a real API server: one stand-in kubelet forwards ports for them all."""

import asyncio
import ssl
import struct
import subprocess
import sys
import threading
from contextlib import suppress

from aiohttp import WSMsgType, web

from tests.support.programs import eventually, free_port

AGENT_LABELS = {"app.kubernetes.io/name": "swaplens"}
HUNG = "hung"
LONG_AGO = "2020-01-01T00:00:00Z"
PLUGIN = [sys.executable, "-c", "from swaplens.cli.plugin import main; main()"]


def kubectl_swaplens(*arguments, **options):
    command = [*PLUGIN, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


class Kubelet:
    """Speaks as k8s.io/kubelet's streaming server does with containerd behind it.

    `ports` maps (namespace, pod, port) to a port of this machine, or to HUNG.
    """

    def __init__(self, certificate, key):
        self.ports, self.forwards, self.port = {}, [], free_port()
        self._writers = set()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, key)

    def __enter__(self):
        application = web.Application()
        application.router.add_route("*", "/portForward/{namespace}/{pod}", self._forward)
        self._runner = web.AppRunner(application, shutdown_timeout=0.1, handler_cancellation=True)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._runner.setup())
        site = web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls, backlog=999)
        self._run(site.start())
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def hang_up(self):
        """As if every pod closed its connections."""
        for writer in list(self._writers):
            self._loop.call_soon_threadsafe(writer.close)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _forward(self, request):
        pod, port = request.match_info["pod"], int(request.query["port"])
        self.forwards.append(pod)
        backend = self.ports.get((request.match_info["namespace"], pod, port))
        if backend == HUNG:
            await asyncio.Future()
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"], compress=False, timeout=0.1)
        await socket.prepare(request)
        for channel in (0, 1):
            await socket.send_bytes(struct.pack("<BH", channel, port))
        if backend is None:
            refusal = f"dial tcp4 127.0.0.1:{port}: connect: connection refused"
            said = f"error forwarding port {port} to pod {pod}, uid : {refusal}"
            await socket.send_bytes(b"\1" + said.encode())
            return socket
        reader, writer = await asyncio.open_connection("127.0.0.1", backend)

        async def to_client():
            with suppress(OSError):
                while data := await reader.read(32 << 10):
                    await socket.send_bytes(b"\0" + data)
            await socket.close()

        self._writers.add(writer)
        copying = asyncio.create_task(to_client())
        try:
            async for message in socket:
                if message.type == WSMsgType.BINARY and message.data[0] == 0:
                    writer.write(message.data[1:])
        finally:
            self._writers.remove(writer)
            copying.cancel()
            writer.close()
        return socket


class Cluster:
    def __init__(self, api):
        self.api = api
        self.kubelet = Kubelet(api.authority, api.authority.with_suffix(".key"))
        self._namespaces = {"default"}

    def __enter__(self):
        self.kubelet.__enter__()
        return self

    def __exit__(self, *_):
        self.kubelet.__exit__()

    def add_namespace(self, name):
        if name not in self._namespaces:
            self.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
            self._namespaces.add(name)

    def add_node(self, name, labels=None):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet.port}},
        }
        metadata = {"name": name, "labels": labels}
        self.api.call("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})

    def add_pod(self, path, node, *, metadata=None, container=None, waiting=None):
        namespace, name = path.split("/")
        self.add_namespace(namespace)
        pods = f"/api/v1/namespaces/{namespace}/pods"
        spec = {
            "nodeName": node,
            "containers": [{"name": "main", "image": "x"} | (container or {})],
        }
        self.api.call("POST", pods, {"metadata": {"name": name} | (metadata or {}), "spec": spec})
        state = {"waiting": {"reason": waiting}} if waiting else {"running": {}}
        status = {
            "phase": "Running",
            "conditions": [
                {"type": "Ready", "status": str(not waiting), "lastTransitionTime": LONG_AGO}
            ],
            "containerStatuses": [{"name": spec["containers"][0]["name"], "state": state}],
        }
        self.api.call("PATCH", f"{pods}/{name}/status", {"status": status})

    def add_agent(self, node, backend, *, namespace="swaplens", has_tls=False, waiting=None):
        """A node, and on it a pod that leads to `backend`."""
        self.add_node(node)
        probe = {"path": "/readyz", "port": "metrics", "scheme": "HTTPS" if has_tls else "HTTP"}
        container = {
            "ports": [{"name": "metrics", "containerPort": 10410}],
            "readinessProbe": {"httpGet": probe},
        }
        self.kubelet.ports[namespace, f"agent-{node}", 10410] = backend
        path, metadata = f"{namespace}/agent-{node}", {"labels": AGENT_LABELS}
        self.add_pod(path, node, metadata=metadata, container=container, waiting=waiting)

    def add_service(self, path, node, backend):
        """A Service on port 9090, and its pod."""
        namespace, name = path.split("/")
        labels, container = {"app": name}, {"ports": [{"name": "web", "containerPort": 9091}]}
        self.add_pod(f"{path}-0", node, metadata={"labels": labels}, container=container)
        self.kubelet.ports[namespace, f"{name}-0", 9091] = backend
        spec = {"selector": labels, "ports": [{"port": 9090, "targetPort": "web"}]}
        service = {"metadata": {"name": name}, "spec": spec}
        self.api.call("POST", f"/api/v1/namespaces/{namespace}/services", service)

    def clear(self):
        for namespace in self._namespaces - {"default"}:
            for resource in ("pods", "services"):
                path = f"/api/v1/namespaces/{namespace}/{resource}"
                self.api.call("DELETE", path, {"gracePeriodSeconds": 0})
        self.api.call("DELETE", "/api/v1/nodes")
        self.kubelet.ports.clear()
        self.kubelet.forwards.clear()

    def settle(self):
        """Wait until the server's cache has all that was written."""
        for resource in ("pods", "nodes", "services"):

            def versions(query, resource=resource):
                items = self.api.call("GET", f"/api/v1/{resource}{query}")["items"]
                return {item["metadata"]["resourceVersion"] for item in items}

            eventually(lambda: versions("?resourceVersion=0") == versions(""))
