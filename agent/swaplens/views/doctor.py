"""What `doctor` prints: one line a check, and its fix below."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from swaplens.doctor.facts import Check, Verdict
from swaplens.text import counted
from swaplens.views.terminal import BAD, FAINT, GOOD, WARY, Page, outside, paragraph

_STYLES: dict[Verdict, str] = {"ok": GOOD, "skip": FAINT, "warn": WARY, "fail": BAD}


def doctor_lines(checks: Sequence[Check], page: Page) -> Iterator[Text]:
    indent = max(len(check.check) for check in checks) + 7
    for check in checks:
        label = Text.assemble((check.status.ljust(5), _STYLES[check.status]), check.check)
        message = outside(check.message, FAINT if check.status == "skip" else "")
        yield from _entry(label, indent, message, page)
        if check.fix:
            yield from _entry(Text("     Fix:", "bold"), 10, outside(check.fix), page)
    counts = Counter(check.status for check in checks)
    yield Text()
    if counts["fail"]:
        failed = counted(counts["fail"], "check")
        yield Text(
            f"swaplens cannot report swap and kills by container here: {failed} failed.", BAD
        )
    else:
        yield Text(f"swaplens can run here, with {counted(counts['warn'], 'warning')}.")


def _entry(label: Text, indent: int, text: Text, page: Page) -> list[Text]:
    """In a pipe it stays one line, for grep."""
    if page.may_cut:
        return paragraph(text, page, label, indent)
    return [Text.assemble(label, " " * (indent - len(label)), text)]
