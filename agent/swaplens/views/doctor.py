"""What `doctor` prints: one line a check, and its fix below."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.text import Text

from swaplens.client.cluster.answers import Answers
from swaplens.doctor.facts import Check, Verdict
from swaplens.doctor.findings import SharedCheck
from swaplens.text import counted, some_of
from swaplens.views.terminal import BAD, FAINT, GOOD, WARY, Page, outside, paragraph

_STYLES: dict[Verdict, str] = {"ok": GOOD, "skip": FAINT, "warn": WARY, "fail": BAD}
_MOST_WORDINGS = 3


def doctor_lines(checks: Sequence[Check], page: Page) -> Iterator[Text]:
    indent = max(len(check.check) for check in checks) + 7
    for check in checks:
        yield from _finding(check, [check.message], indent, page)
    counts = Counter(check.status for check in checks)
    yield Text()
    if counts["fail"]:
        failed = counted(counts["fail"], "check")
        yield Text(
            f"swaplens cannot report swap and kills by container here: {failed} failed.", BAD
        )
    else:
        yield Text(f"swaplens can run here, with {counted(counts['warn'], 'warning')}.")


def cluster_doctor_lines(
    shared: Sequence[SharedCheck], answers: Answers[list[Check]], page: Page
) -> Iterator[Text]:
    """Results that call for the same fix are one entry, even where their figures differ."""
    indent = max(len(each.check) for each in shared) + 7
    for (_, status), results in groupby(shared, lambda each: (each.check, each.status)):
        by_fix: dict[str | None, list[SharedCheck]] = {}
        for result in results:
            by_fix.setdefault(result.fix, []).append(result)
        for alike in by_fix.values():
            most = _MOST_WORDINGS if status in ("warn", "fail") else 1
            messages = [_where(each.nodes, answers) + each.message for each in alike[:most]]
            if others := [node for each in alike[most:] for node in each.nodes]:
                messages.append(f"{_where(others, answers)}{status} too; -o json has the details")
            yield from _finding(alike[0], messages, indent, page)
    yield Text()
    warned, failed = (
        sorted({node for each in shared if each.status == status for node in each.nodes})
        for status in ("warn", "fail")
    )
    if failed:
        yield outside(f"swaplens cannot report swap and kills on {some_of(failed)}.", BAD)
    summary = f"Checked {answers.coverage}: {len(warned):,} with a warning."
    yield outside(summary, "" if answers.is_complete else BAD)


def _where(nodes: Sequence[str], answers: Answers[list[Check]]) -> str:
    if not nodes or len(answers.by_node) == 1:
        return ""
    return f"{answers.coverage if len(nodes) == len(answers.by_node) else some_of(nodes)}: "


def _finding(
    check: Check | SharedCheck, messages: Sequence[str], indent: int, page: Page
) -> Iterator[Text]:
    label = Text.assemble((check.status.ljust(5), _STYLES[check.status]), outside(check.check))
    for message in messages:
        text = outside(message, FAINT if check.status == "skip" else "")
        yield from _entry(label, indent, text, page)
        label = Text() if page.may_cut else label
    if check.fix:
        yield from _entry(Text("     Fix:", "bold"), 10, outside(check.fix), page)


def _entry(label: Text, indent: int, text: Text, page: Page) -> list[Text]:
    """In a pipe it stays one line, for grep."""
    if page.may_cut:
        return paragraph(text, page, label, indent)
    return [Text.assemble(label, " " * (indent - len(label)), text)]
