"""The manual points only at what exists."""

import re

import pytest

from tests.support.programs import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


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
    promises = (REPOSITORY / "docs/reliability.md").read_text().partition("## Under load")[0]
    rows = [row for row in re.findall(r"^\| .*", promises, re.MULTILINE) if "| Test |" not in row]
    named = [re.findall(r"`(.+?)`", row.split("|")[-2]) for row in rows]
    assert len(rows) > 20
    assert all(named)
    assert {name for names in named for name in names} - known == set()
