"""What can be told of the dashboards without a Grafana."""

import json
import re
import subprocess
from itertools import combinations
from pathlib import Path

import pytest

from dashboards.generator import rendered
from tests.dashboards.boards import JSON, panels, queries, variables
from tests.support.metric_names import GROUPS, series_in, unknown_names
from tests.support.programs import require

each_board = pytest.mark.parametrize("name", JSON)


def test_generated_files_are_up_to_date():
    for path, text in rendered().items():
        assert path.read_text() == text, f"{path}: run `make generate`"


def test_they_fit_grafanas_schema_and_mistakes_would_not(tmp_path):
    compiler = Path(require("tsc")).resolve()
    node = json.dumps(JSON["node"], indent=1)
    sources = {name: json.dumps(board, indent=1) for name, board in JSON.items()} | {
        "wrong-enum": node.replace('"mode": "normal"', '"mode": "stacked"'),
        "wrong-field": node.replace('"fillOpacity"', '"fill"'),
    }
    types = Path(__file__).with_name("schema.ts").read_text()
    for name, source in sources.items():
        (tmp_path / f"{name}.ts").write_text(f"{types}\nconst board: Dashboard = {source};")
    (tmp_path / "node_modules").symlink_to(compiler.parents[2])
    flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "preserve", "--target", "es2022"]
    files = [f"{name}.ts" for name in sources]
    done = subprocess.run([compiler, *flags, *files], cwd=tmp_path, capture_output=True, text=True)
    refused = set(re.findall(r"^(\S+)\.ts\(", done.stdout, re.MULTILINE))
    assert refused == {"wrong-enum", "wrong-field"}, done.stdout


@each_board
def test_panels_stay_on_the_grid_and_do_not_overlap(name):
    cells = [
        {
            (x, y)
            for x in range(at["x"], at["x"] + at["w"])
            for y in range(at["y"], at["y"] + at["h"])
        }
        for at in (panel["gridPos"] for panel in JSON[name]["panels"])
    ]
    assert all(max(taken)[0] < 24 for taken in cells)
    assert not any(one & other for one, other in combinations(cells, 2))


@each_board
def test_each_panel_explains_itself_and_uses_the_chosen_data_source(name):
    assert JSON[name]["templating"]["list"][0]["current"]["value"] == "default"
    for panel in panels(name):
        defaults = panel["fieldConfig"]["defaults"]
        assert panel["description"].endswith(".")
        assert defaults["unit"]
        assert defaults["thresholds"]["steps"]
        assert {part["datasource"]["uid"] for part in [panel, *panel["targets"]]} == {
            "${datasource}"
        }


@each_board
def test_queries_use_only_the_metric_table(name):
    for promql in queries(name) + [variable["query"] for variable in variables(name)]:
        assert series_in(promql) or promql.startswith("ALERTS")
        assert not unknown_names(promql)


def test_the_cluster_dashboard_reads_the_recording_rules_and_nothing_else():
    (group,) = (group for group in GROUPS if group["name"] == "swaplens.records")
    assert series_in(" ".join(queries("cluster"))) == {rule["record"] for rule in group["rules"]}


@pytest.mark.parametrize(
    ("name", "leads_to"),
    [("cluster", {"node", "workload"}), ("node", {"workload"}), ("workload", {"node", "workload"})],
)
def test_links_set_the_next_dashboards_variables_from_their_own_columns(name, leads_to):
    reached = set()
    for panel in panels(name):
        for target, query in re.findall(r'"/d/swaplens-(\w+)\?([^"]+)"', json.dumps(panel)):
            reached.add(target)
            columns = panel["transformations"][0]["options"]["include"]["names"]
            assert set(re.findall(r"__data\.fields\.(\w+)", query)) <= set(columns)
            passed = {"cluster", *re.findall(r"var-(\w+)=", query)}
            assert passed == {variable["name"] for variable in variables(target)}
    assert reached == leads_to


def test_headroom_below_zero_is_not_cut_off():
    (panel,) = (panel for panel in panels("node") if panel["title"] == "Left before an eviction")
    axis = panel["fieldConfig"]["defaults"]
    assert ("min" in axis, axis["custom"]["axisSoftMin"]) == (False, 0)
