"""Kubernetes objects to give `swaplens advise`, and a way to run it in this process."""

import json

from click.testing import CliRunner

from swaplens.advise.manifests.files import Manifest
from swaplens.advise.manifests.workloads import read_inventory
from swaplens.cli import main

NODE = ("--node-memory", "64Gi", "--node-swap", "16Gi")


def container(request=None, limit=None, name="app", requests=(), limits=(), **fields):
    resources = {
        "requests": dict(requests, **({} if request is None else {"memory": request})),
        "limits": dict(limits, **({} if limit is None else {"memory": limit})),
    }
    return {"name": name, "image": "example", "resources": resources, **fields}


def pod(*containers, name="web", metadata=(), **spec):
    metadata = dict(metadata, name=name)
    spec["containers"] = list(containers)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def controller(kind, template, namespace="default", **spec):
    """An object of an `apps` or `batch` kind that makes pods like `template`."""
    name, group = template["metadata"]["name"], "batch" if kind.endswith("Job") else "apps"
    spec["template"] = {"metadata": {"labels": {"app": name}}, "spec": template["spec"]}
    if group == "apps":
        spec["selector"] = {"matchLabels": {"app": name}}
    else:
        spec["template"]["spec"] = template["spec"] | {"restartPolicy": "Never"}
    if kind == "CronJob":
        spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": spec}}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "spec": spec}


def owned(template, kind, owner, suffix="x", created=None, **labels):
    """A pod like `template`, as its controller would have made it."""
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "1"}
    metadata = template["metadata"] | {
        "name": f"{owner}-{suffix}",
        "labels": {name.replace("_", "-"): value for name, value in labels.items()},
        "ownerReferences": [reference | {"controller": True}],
        "creationTimestamp": created,
    }
    return template | {"metadata": metadata}


def run(*flags, given=None):
    """`given` goes to standard input: text, bytes, or objects to write as JSON."""
    if given is not None:
        flags = ("-f", "-", *flags)
        given = given if isinstance(given, str | bytes) else json.dumps(given)
    return CliRunner().invoke(main, ["advise", *map(str, flags)], given, catch_exceptions=False)


def advised(*flags, given=None):
    done = run(*flags, "--output", "json", given=given)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)["containers"]


def refusal(*flags, given=None):
    done = run(*flags, given=given)
    assert done.exit_code in (1, 2)
    assert not done.stdout
    (line,) = done.stderr.splitlines()
    return line


def codes(row):
    return [finding["code"] for finding in row["findings"]]


def found(*objects):
    """The code and severity of every finding for these objects."""
    rows = advised(*NODE, given=list(objects))
    return [(finding["code"], finding["severity"]) for row in rows for finding in row["findings"]]


def read(*objects):
    return read_inventory(Manifest("test", item["kind"], item) for item in objects)
