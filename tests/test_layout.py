"""The shape of the package, as docs/architecture.md describes it."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from tests.support.programs import REPOSITORY

PACKAGE = REPOSITORY / "agent/swaplens"
EVERYONE = {"__init__", "errors", "text"}
# What each folder or top-level module may import, besides itself and the above.
MAY_IMPORT = {
    "logs": "",
    "background": "",
    "model": "",
    "own_process": "",
    "health": "model own_process",
    "collector": "model health",
    "host": "model",
    "kernel": "model health collector background host",
    "kube": "model health collector background host net",
    "gpu": "model health collector background host kernel",
    "net": "",
    "sampling": "model health collector logs host kernel kube gpu",
    "store": "model health background kube",
    "api": "model health collector",
    "agent": "health collector logs host kube sampling store api doctor",
    "client": "model collector kernel kube net sampling api advise",
    "doctor": "model health collector host kernel kube gpu net sampling api client advise",
    "advise": "model kube net",
    "views": "model collector api client doctor advise",
    "cli": "model logs kube sampling api agent client doctor advise views",
    "__main__": "cli",
}
IMPURE = {"os", "sys", "time", "io", "pathlib", "socket", "subprocess", "threading", "logging"}
TREES = {
    str(path.relative_to(PACKAGE)): ast.parse(path.read_text())
    for path in sorted(PACKAGE.rglob("*.py"))
}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(module):
    name = module.split(".")[1]
    return name if (PACKAGE / name).is_dir() or (PACKAGE / f"{name}.py").exists() else "__init__"


def test_each_folder_imports_only_what_it_may():
    forbidden = []
    for path, tree in TREES.items():
        own = path.split("/")[0].removesuffix(".py")
        allowed = {own, *EVERYONE, *(() if own in EVERYONE else MAY_IMPORT[own].split())}
        modules = (module for module in imports(tree) if module.startswith("swaplens."))
        forbidden += [f"{path}: {module}" for module in modules if part_of(module) not in allowed]
    assert forbidden == []


def test_the_rule_has_no_cycle():
    TopologicalSorter({part: below.split() for part, below in MAY_IMPORT.items()}).prepare()


def test_the_model_does_no_io_and_reads_no_clock():
    model = {path: tree for path, tree in TREES.items() if path.startswith("model/")}
    used = [(path, module) for path, tree in model.items() for module in imports(tree)]
    assert [(path, module) for path, module in used if module.split(".")[0] in IMPURE] == []


def test_a_public_class_name_stands_for_one_class():
    names = Counter(
        node.name
        for tree in TREES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []
