"""Holding PromQL to the metric table."""

import re

import yaml

from docs.metrics_page import ALL_METRICS
from tests.support.programs import REPOSITORY

RULES_FILE = REPOSITORY / "manifests/prometheus/rules.yaml"
GROUPS = yaml.safe_load(RULES_FILE.read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]
RECORDS = {rule["record"] for rule in RULES if "record" in rule}

_TARGET_LABELS = {"cluster", "job", "node"}
_LABELS = {metric.name: {*metric.labels, *_TARGET_LABELS} for metric in ALL_METRICS}
_LABELS |= {
    name: {"cluster", *(["namespace", "pod"] * name.startswith("pod:"))} for name in RECORDS
}
_SELECTOR = re.compile(r"([\w:]*swaplens_[\w:]+)(?:\{([^}]*)\})?")
_MATCHER = re.compile(r'(\w+)(?:=~|!~|!=|=)["%]')


def series_in(promql):
    return {name for name, _ in _SELECTOR.findall(promql)}


def unknown_names(promql):
    """The metrics, and the labels matched on, that neither the agent nor a recording rule gives."""
    unknown = series_in(promql) - _LABELS.keys()
    for name, matchers in _SELECTOR.findall(promql):
        unknown |= set(_MATCHER.findall(matchers)) - _LABELS.get(name, set())
    return unknown
