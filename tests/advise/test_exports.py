"""What `swaplens advise` hands to shells and spreadsheets."""

import csv
import shlex

import pytest

from swaplens.model.remedy import mending_limit, resize_command
from tests.support.history import MIB
from tests.support.specs import NODE, container, controller, pod, run

ODD = "x; echo \"hi\" $(id) 'q'"


@pytest.mark.parametrize(
    "name",
    [
        "=1+1",
        "+1",
        "-1",
        "@SUM(A1)",
        "\t=1",
        "007",
        "1e5",
        "'a",
        "true",
        "dec-1",
        "mar-10",
        "june2",
        "may-1-26",
    ],
)
def test_a_name_stays_text_in_a_spreadsheet(name):
    text = run(*NODE, "-o", "csv", given=pod(container("1Gi", name='a,"b"\nc'), name=name)).stdout
    (row,) = csv.DictReader(text.splitlines())
    assert row["workload"] == "'" + name.replace("\t", "\\t")
    assert (row["container"], row["request_bytes"]) == ('a,"b"\\nc', str(1 << 30))
    assert row["findings"] == "no_memory_limit"


@pytest.mark.parametrize("name", ["web-1", "decode-1", "may", "marvin-2", "true-north"])
def test_other_names_are_written_as_they_are(name):
    text = run(*NODE, "-o", "csv", given=pod(container("1Gi"), name=name)).stdout
    assert [row["workload"] for row in csv.DictReader(text.splitlines())] == [name]


def test_a_name_is_one_word_in_a_suggested_command():
    tight = controller("Deployment", pod(container("100Mi", "110Mi"), name=ODD))
    first = run(*NODE, "-o", "patch", given=tight).stdout.splitlines()[0]
    assert shlex.split(first.removeprefix("# "))[:4] == ["kubectl", "patch", "deployment", ODD]
    assert (
        shlex.split(resize_command(namespace=ODD, pod=ODD, container=ODD, limit=MIB))[3:6:2]
        == [ODD] * 2
    )


def test_a_guaranteed_pod_is_resized_within_its_class():
    command = resize_command(namespace="a", pod="b", container="c", limit=9 * MIB, guaranteed=True)
    assert '{"limits":{"memory":"9Mi"},"requests":{"memory":"9Mi"}}' in command


@pytest.mark.parametrize(("need", "limit"), [(200 * MIB, 260), (10 * MIB, 98), (None, 98)])
def test_the_mending_limit_is_always_a_step_up(need, limit):
    assert mending_limit(need=need, limit=49 * MIB) == limit * MIB


def test_a_long_report_leads_with_the_worst_and_says_what_it_assumes():
    sound = [pod(container("1Gi", "2Gi"), name=f"sound-{n}") for n in range(4)]
    given = [
        *sound,
        pod(container("1Gi"), name="open"),
        pod(container("99Gi", "200Gi"), name="huge"),
    ]
    table = run(*NODE, given=given).stdout
    assert table.startswith("At risk: 2 workloads")
    assert table.index("default/huge") < table.index("default/open") < table.index("sound-0")
    assert "assumed to be LimitedSwap" in table
    assert "At risk" not in run(*NODE, given=given[1:]).stdout
