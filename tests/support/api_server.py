"""A real kube-apiserver and etcd on the loopback interface."""

import json
import secrets
import subprocess
from contextlib import ExitStack

import urllib3

from tests.support.programs import eventually, free_port, require, running


class ApiServer(ExitStack):
    """`admin` may do anything. `agent` and `rotated` may do only what a test grants them."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.port, self._etcd_port = free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "agent", "rotated")}
        self.authority = folder / "certs/apiserver.crt"

    def __enter__(self):
        etcd, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{free_port()}"
        (self.folder / "tokens.csv").write_text(
            "".join(
                f"{token},{user},{user},{'system:masters' if user == 'admin' else 'agents'}\n"
                for user, token in self.tokens.items()
            )
        )
        key = [require("openssl"), "genrsa", "-out", self.folder / "accounts.key", "2048"]
        subprocess.run(key, check=True, capture_output=True)
        self._spawn(
            "etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
        )
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def _spawn(self, program, *flags):
        log = self.enter_context((self.folder / f"{program}.log").open("a"))
        command = [require(program), *flags]
        return self.enter_context(running(command, cwd=self.folder, stdout=log, stderr=log))

    def start(self):
        self.process = self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=192.0.2.1",  # Only ever published; loopback is not allowed here.
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--disable-admission-plugins=ServiceAccount",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://test",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
        eventually(lambda: self.call("GET", "/api/v1/namespaces/default"), 120, 0.3)
        eventually(lambda: self._send("GET", "/readyz").status == 200, 120, 0.3)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _send(self, method, path, body=None):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {
            "Authorization": f"Bearer {self.tokens['admin']}",
            "Content-Type": f"application/{kind}",
        }
        try:
            with urllib3.PoolManager(ca_certs=self.authority, server_hostname="kubernetes") as pool:
                payload = None if body is None else json.dumps(body)
                return pool.request(method, self.url + path, payload, headers=headers, retries=0)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(error) from error

    def call(self, method, path, body=None):
        """Make a request as `admin` and return the decoded answer."""
        response = self._send(method, path, body)
        assert response.status < 300, response.data
        return response.json()

    def kubeconfig(self, user="admin"):
        cluster = {
            "server": self.url,
            "certificate-authority": str(self.authority),
            "tls-server-name": "kubernetes",
        }
        settings = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(settings))
        return path
