"""The wheel works away from the checkout."""

import os
import subprocess
import sys
import zipfile

from tests.support.agent import serving
from tests.support.programs import REPOSITORY


def test_serve_and_demo_run_from_a_built_wheel(node, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, REPOSITORY]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as packed:
        packed.extractall(tmp_path / "site")
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = [sys.executable, "-c", "import swaplens; print(swaplens.__file__)"]
    assert subprocess.check_output(where, text=True, **away).startswith(str(tmp_path))
    node.add_pod("web")
    with serving(tmp_path, *node.flags, **away) as agent:
        assert agent.scrape.value("container_info", pod="web") == 1
    with serving(tmp_path, command="demo", **away) as demo:
        assert demo.scrape.value("container_swap_usage_bytes", namespace="batch") > 0
