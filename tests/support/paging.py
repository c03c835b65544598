"""The example Alertmanager configuration, and a webhook that keeps what it is sent.

Run as a script, this is the webhook: it takes a port and prints one JSON line an alert.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "manifests/prometheus/alertmanager.yaml"


def commands(alertmanager, folder, port, webhook_port):
    """The command lines of the webhook and of an Alertmanager that sends to it."""
    config = folder / "alertmanager.yaml"
    config.write_text(EXAMPLE.read_text().replace(":5001/", f":{webhook_port}/"))
    return [sys.executable, __file__, str(webhook_port)], [
        alertmanager,
        f"--config.file={config}",
        f"--storage.path={folder}/alertmanager",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]


def delivered(log, status="firing"):
    """The firing alerts in the webhook's output, in order, or with "chat" its messages."""
    alerts = map(json.loads, log.read_text().split("\n")[:-1])
    return [alert for alert in alerts if alert["status"] == status]


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/chat":
            lines = [{"status": "chat", "text": sent["attachments"][0]["text"]}]
        else:
            about = {"received": time.time(), "to": sent["receiver"], "group": sent["groupKey"]}
            lines = [alert | about for alert in sent["alerts"]]
        for line in lines:
            print(json.dumps(line), flush=True)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")  # As Slack answers.

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), _Webhook).serve_forever()
