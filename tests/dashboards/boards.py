"""The committed dashboards, taken apart."""

import json

from dashboards.generator import BOARDS, REPOSITORY

JSON = {name: json.loads((REPOSITORY / f"dashboards/{name}.json").read_text()) for name in BOARDS}


def panels(name):
    return [panel for panel in JSON[name]["panels"] if panel["type"] != "row"]


def variables(name):
    return [item for item in JSON[name]["templating"]["list"] if item["type"] == "query"]


def annotations(name):
    return JSON[name]["annotations"].get("list", [])


def queries(name):
    """The PromQL of the panels and the annotations."""
    targets = [target for panel in panels(name) for target in panel["targets"]]
    return [target["expr"] for target in targets + annotations(name)]
