import functools

import pytest

from manifests import render
from tests.support.programs import require


@pytest.fixture(scope="session")
def template():
    """Renders the chart with `--set` values, and other flags as they are."""

    @functools.cache
    def objects(*settings):
        flags = (word if word.startswith("--") else f"--set={word}" for word in settings)
        found = render.template(*flags, helm=require("helm"))
        return {(item["kind"], item["metadata"]["name"]): item for item in found}

    return objects
