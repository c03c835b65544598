"""The Grafana dashboards as code. `python -m dashboards.generator` writes their JSON."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards.generator import cluster, node, workload

REPOSITORY = Path(__file__).parents[2]
BOARDS = {"cluster": cluster.build, "node": node.build, "workload": workload.build}
# Defaults of the SDK that Grafana's schema does not have.
_STRAY = {"auto", "auto_min", "auto_count", "footer"}


def _tidy(fields):
    """Drop the SDK's stray defaults, one of which would hide links and annotations in a menu."""
    return {k: v for k, v in fields.items() if k not in _STRAY and v != "inControlsMenu"}


def rendered():
    """The text of each generated file, by path."""
    files = {}
    for name, build in BOARDS.items():
        board = json.loads(JSONEncoder().encode(build()), object_hook=_tidy)
        files[f"dashboards/{name}.json"] = json.dumps(board, indent=2)
        # Helm reads nothing outside a chart's folder.
        files[f"manifests/chart/dashboards/{name}.json"] = json.dumps(board, separators=(",", ":"))
    return {REPOSITORY / path: text + "\n" for path, text in files.items()}
