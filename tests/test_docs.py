"""The manual points only at what exists."""

import re
from pkgutil import resolve_name

import pytest

from tests.support.fake_node import GIB, KIB, MIB
from tests.support.programs import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
RELIABILITY = REPOSITORY / "docs/reliability.md"


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_each_promise_of_reliability_names_a_test_that_exists():
    files = list((REPOSITORY / "tests").rglob("test_*.py"))
    known = {str(path.relative_to(REPOSITORY / "tests")) for path in files}
    known |= {name for path in files for name in re.findall(r"def (test_\w+)", path.read_text())}
    promises = re.sub(r"(?s)## Under load.*?(?=\n## |\Z)", "", RELIABILITY.read_text())
    rows = [row for row in re.findall(r"^\| .*", promises, re.MULTILINE) if "| Test |" not in row]
    named = [re.findall(r"`(.+?)`", row.split("|")[-2]) for row in rows]
    assert len(rows) > 20
    assert "## Limits" in promises
    assert all(named)
    assert {name for names in named for name in names} - known == set()


def test_the_limits_are_those_of_the_code():
    """The tests of what happens past a limit mostly make it small."""

    def of(name):
        return resolve_name(f"swaplens.{name}")

    silence = [
        each + of("kube.pod_watch:_WATCH_GRACE") for each in of("kube.pod_watch:WATCH_SECONDS")
    ]
    expected = [
        f"{of('api.server:MAX_CONNECTIONS')}, each idle"
        f" for at most {of('api.server:IDLE_SECONDS')} s",
        f"{of('api.server:MAX_HELD_BYTES') / MIB:g} MiB",
        f"{of('api.server:_MAX_REQUEST_HEAD') / KIB:g} KiB",
        f"{of('host.live:_MAX_HELD'):,}, or the hard descriptor limit"
        f" less {of('host.live:_SPARE_DESCRIPTORS')}",
        f"{of('model.identity.roster:MAX_GONE_PODS')}",
        f"{of('model.identity.layout:Layout.MAX_UNITS')}",
        f"[{of('sampling.kill_tracker:MAX_INCIDENTS'):,} kills and"
        f" {of('sampling.incidents.filing:MAX_INCIDENTS'):,} others](incidents.md#the-store)",
        f"{of('store.output:MAX_WAITING_BYTES') / MIB:g} MiB",
        f"{of('sampling.memory:_MOST_READ_AHEAD')} a second",
        f"{silence[0]} to {silence[1]} s",
        f"{of('kube.pod_watch:_BACKOFF')[1]:g} s, or 300 s with `Retry-After`",
        f"{of('kube.client:MAX_OBJECT_SIZE') / MIB:g} MiB",
        f"{of('client.incident_log:MAX_INCIDENTS'):,}, or"
        f" {of('client.incident_log:MAX_SIZE') / MIB:g} MiB",
        f"{of('kube.pods_file:MAX_LIST_SIZE') / MIB:g} MiB",
        f"{of('cli.capture:MAX_SECONDS') / 3600:g} h,"
        f" {of('host.archive:MAX_FRAME_SIZE') / MIB:g} MiB a frame,"
        f" {of('host.archive:MAX_TOTAL_SIZE') / GIB:g} GiB unpacked",
    ]
    table = RELIABILITY.read_text().partition("## Limits")[2]
    assert re.findall(r"^\| .*? \| (.*?) \|", table, re.MULTILINE) == ["Limit", *expected]
