"""Write the files that come from the chart: `python -m manifests.render`. Needs helm."""

import subprocess
from pathlib import Path

import yaml

MANIFESTS = Path(__file__).parent
CHART = MANIFESTS / "chart"
HEADER = "# Rendered from manifests/chart by `make generate`. Do not edit.\n"
MONITORING_KINDS = {"PodMonitor", "PrometheusRule", "ConfigMap"}


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data):
        style = "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def template(*flags, helm="helm"):
    """The chart's objects, as Helm renders them with these flags."""
    command = [helm, "template", "swaplens", CHART, "--namespace=swaplens", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return [found for found in yaml.safe_load_all(done.stdout) if found]


def rendered(helm="helm"):
    """The text of each generated file, by path."""
    objects = template("--kube-version=1.34.0", "--set=prometheusOperator.enabled=true", helm=helm)
    monitoring = [found for found in objects if found["kind"] in MONITORING_KINDS]
    files = {
        "kustomize/base/agent.yaml": [found for found in objects if found not in monitoring],
        "kustomize/kube-prometheus-stack/monitoring.yaml": monitoring,
        "prometheus/rules.yaml": [o["spec"] for o in objects if o["kind"] == "PrometheusRule"],
    }
    return {
        MANIFESTS / path: HEADER + yaml.dump_all(found, Dumper=_Dumper, sort_keys=False, width=100)
        for path, found in files.items()
    }


if __name__ == "__main__":
    for path, text in rendered().items():
        path.write_text(text)
