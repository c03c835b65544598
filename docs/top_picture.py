"""Draws docs/top.svg: `swaplens top` at the end of the demo's recording.

Run as `python docs/top_picture.py`.
"""

import io
import re
from pathlib import Path

from rich.console import Console
from rich.text import Text

from swaplens.cli.demo import BUNDLED
from swaplens.client.sampled import CaptureOrigin
from swaplens.logs import hide_log
from swaplens.views.terminal import Page
from swaplens.views.top import TopView

COLUMNS = 132


def picture():
    lines = TopView("swaplens demo").whole(CaptureOrigin(BUNDLED, iter).top(), Page(COLUMNS))
    console = Console(file=io.StringIO(), record=True, width=COLUMNS, color_system="standard")
    console.print(Text("\n").join(lines))
    svg = console.export_svg(title="swaplens top", unique_id="top")
    return re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)  # It would fetch a font.


if __name__ == "__main__":
    hide_log()
    Path(__file__).with_name("top.svg").write_text(picture(), encoding="utf-8")
