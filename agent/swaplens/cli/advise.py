"""`swaplens advise`: requests, limits and swap, from specs and from history."""

from typing import Any

import click

from swaplens.advise.finding import SEVERITIES, Severity
from swaplens.advise.gather import gather
from swaplens.advise.manifests.schema import LARGEST_QUANTITY
from swaplens.advise.question import Question
from swaplens.advise.spec import MIB
from swaplens.cli.cluster import is_plugin, prometheus_url
from swaplens.cli.options import option
from swaplens.cli.prometheus import FILE, prometheus_access_options
from swaplens.cli.values import TIME, Parsed, span
from swaplens.kube.client import KubeClient
from swaplens.model.quantity import parse_bytes
from swaplens.text import printable
from swaplens.views.advise import exports, report
from swaplens.views.terminal import with_progress

EXIT_FINDINGS = 3

_VIEWS = {
    "table": report.show,
    "json": exports.show_json,
    "csv": exports.show_csv,
    "patch": exports.show_patches,
}
LONGEST = 90 * 86400


def _size(text: str) -> int:
    count = parse_bytes(text)
    if count and not MIB <= count <= LARGEST_QUANTITY:
        raise ValueError(f"{text} is {count} bytes; give a size with its unit, such as 64Gi")
    return count


SIZE, DURATION = Parsed("size", _size), span(10, LONGEST)


@click.command("advise")
@option(
    "-f",
    "--filename",
    multiple=True,
    type=click.Path(readable=False),
    help="Manifests: a YAML or JSON file, a folder, or - for standard input. May be repeated.",
)
@option(
    "--cluster",
    is_flag=True,
    help="Read pods and node sizes from the cluster. The default without -f or --prometheus.",
)
@option("--kubeconfig", type=FILE, help="Implies --cluster.  [default: as kubectl]")
@option("--context", help="A kubeconfig context. Implies --cluster.")
@option("-n", "--namespace", help="Only this namespace; also that of manifests that name none.")
@option("-A", "--all-namespaces", is_flag=True, help="Overrides -n.")
@option("--workload", metavar="[KIND/]NAME", help="Only this workload.")
@option("--node-memory", type=SIZE, help="The node's RAM (MemTotal), such as 64Gi.")
@option("--node-swap", type=SIZE, help="The node's swap, such as 16Gi, or 0.")
@option("--reserve", type=SIZE, help="Node ledger: memory set aside for everything else.")
@option(
    "--replicas-per-node",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Node ledger: pods on a node.",
)
@option(
    "--startup-peak",
    type=SIZE,
    help="What a pod needs while it starts.  [default: in the ledger, its limit]",
)
@option(
    "--prometheus",
    metavar="URL|auto|none",
    help="Size from the agent's metrics in this server. auto, the plugin's default, finds it.",
)
@option(
    "--cluster-label",
    metavar="NAME|none",
    help="The label that tells the server's clusters apart.  [default: found from the series]",
)
@option("--window", type=DURATION, default="48h", help="How much history to read.")
@option("--until", type=TIME, help="When the window ends, in ISO 8601.  [default: now]")
@option("--startup-time", type=DURATION, default="10m", help="How long a container takes to start.")
@option(
    "--profile",
    type=click.Choice(["balanced", "dense", "latency", "training"]),
    default="balanced",
    help="Keep swap as a reserve, let start-up bursts swap, never swap, or allow for checkpoints.",
)
@prometheus_access_options
@option("--ca-file", type=FILE, help="Trust this authority for Prometheus, not the system's.")
@option("-o", "--output", type=click.Choice(list(_VIEWS)), default="table", help="What to print.")
@option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    help=f"Exit with {EXIT_FINDINGS} if a finding is at least this severe.",
)
def command(fail_on: Severity | None, all_namespaces: bool, **flags: Any) -> None:
    """Recommend memory requests, limits and node swap. Changes nothing.

    From manifests or the cluster it gives each container's swap entitlement and findings. With
    --prometheus it also sizes them from what they used.

    \b
    Examples:
      swaplens advise -f deploy/ --node-memory 64Gi --node-swap 16Gi
      swaplens advise -n inference --fail-on warning
      swaplens advise --prometheus http://localhost:9090 --cluster
      swaplens advise --prometheus URL --workload vllm -o patch >patch.yaml
    """
    flags["namespace"] = None if all_namespaces else flags["namespace"]
    flags["cluster"] |= is_plugin() and not flags["filename"]
    given = flags["prometheus"]
    with prometheus_url(given, lambda: KubeClient(flags["kubeconfig"], flags["context"])) as url:
        if url != given:  # Anyone may name a Service "prometheus", so a found one gets no token.
            flags |= {"bearer_token": None, "bearer_token_file": None}
        flags["prometheus"] = url
        question = Question(**flags)
        answer = gather(question, with_progress)
    _VIEWS[question.output](answer)
    findings = [problem.finding for problem in answer.problems]
    if wrong := [finding for finding in findings if finding.severity == "error"]:
        click.echo("\n".join(f"Error: {printable(each.reason)}" for each in wrong), err=True)
        raise SystemExit(1)
    findings += (f for each in answer.reports for row in each.containers for f in row.findings)
    if fail_on and (count := sum(finding.reaches(fail_on) for finding in findings)):
        click.echo(f"Findings at or above {fail_on}: {count}", err=True)
        raise SystemExit(EXIT_FINDINGS)
