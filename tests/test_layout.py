"""A folder imports only from the rows below it."""

import ast
from graphlib import TopologicalSorter

import pytest

from support import ROOT

ROWS = [["api"], ["optimize"], ["evaluate"], ["programs"], ["signatures", "data"], ["metrics"], ["runtime"]]
DEPTH = {folder: depth for depth, row in enumerate(ROWS) for folder in row}


def imports(folder):
    """Each file with each dotted name that it imports, inside functions too."""
    for file in (ROOT / folder).rglob("*.py"):
        package = ["metareason", *file.relative_to(ROOT).parent.parts]
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((file, each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = package[: len(package) + 1 - node.level] if node.level else []
                yield from ((file, ".".join(filter(None, [*start, node.module, each.name]))) for each in node.names)


def folder_of(name):
    """Whatever else stands at the top of the package comes from `api`."""
    top = [*name.split("."), ""][1]
    return top if top in DEPTH else "api"


@pytest.mark.parametrize("folder", DEPTH)
def test_imports_run_down_the_table(folder):
    ours = [(file, name) for file, name in imports(folder) if name.split(".")[0] == "metareason"]
    allowed = {folder, *(other for other in DEPTH if DEPTH[other] > DEPTH[folder])}
    assert ours
    assert [f"{file.relative_to(ROOT)}: {name}" for file, name in ours if folder_of(name) not in allowed] == []


def module_of(file):
    parts = file.relative_to(ROOT).with_suffix("").parts
    return ".".join(["metareason", *(part for part in parts if part not in ("api", "__init__"))])


def test_no_files_import_each_other():
    """`TopologicalSorter` raises, and names the circle."""
    modules = {module_of(file) for folder in DEPTH for file in (ROOT / folder).rglob("*.py")}
    order = TopologicalSorter()
    for folder in DEPTH:
        for file, name in imports(folder):
            imported = name if name in modules else name.rpartition(".")[0]
            if imported in modules:
                order.add(module_of(file), imported)
    assert len(list(order.static_order())) > 100


def test_one_file_knows_the_private_names_of_ray():
    files = [file for folder in DEPTH for file in (ROOT / folder).rglob("*.py") if b"ray._" in file.read_bytes()]
    assert [file.name for file in files] == ["ray_compat.py"]
