"""The rules of the code's shape."""

import ast

import pytest
from support import ROOT

import svmopt

LAYERS = [
    {"arrays", "errors", "jit", "limits", "progress", "storage", "structures", "threads"},
    {"kernels", "diagnostics"},
    {"solvers", "modeling"},
    {"compiler"},
    {"estimators"},
    {"registry"},
    {"data", "loading"},
    {"experiments"},
    {"explain"},
    {"cli", "__main__", "__init__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def trees(folder):
    return [(path.relative_to(ROOT / folder), ast.parse(path.read_text())) for path in (ROOT / folder).rglob("*.py")]


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path, tree in trees("svmopt"):
        own = path.parts[0].removesuffix(".py")
        for name in imports(tree):
            package, other, *_ = [*name.split("."), ""]
            crosses = {own, other} == {"solvers", "modeling"}
            if package == "svmopt_formulations" or (
                package == "svmopt" and (LEVEL.get(other, 0) > LEVEL[own] or crosses)
            ):
                wrong.append((str(path), name))
    assert wrong == []


def test_formulations_use_only_the_public_api():
    used = {name for _, tree in trees("formulations") for name in imports(tree) if name.startswith("svmopt.")}

    assert used - {f"svmopt.{name}" for name in svmopt.__all__} == set()


def test_the_core_knows_no_formulation_by_name():
    names = {name for name in svmopt.names() if svmopt.get(name).primal.__module__.startswith("svmopt_formulations")}
    found = [
        (str(path), node.value)
        for path, tree in trees("svmopt")
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and node.value in names
    ]

    assert found == []


@pytest.mark.parametrize("name", svmopt.__all__)
def test_every_public_name_loads(name):
    assert getattr(svmopt, name) is not None
