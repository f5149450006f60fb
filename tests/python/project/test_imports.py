"""Which modules of the benchmark and of the tests may import which."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[3]


def import_graph(top, folder):
    """For each module in the folder, those others that it imports, even inside a function."""
    files = {
        ".".join(file.relative_to(top).with_suffix("").parts).removesuffix(".__init__"): file
        for file in folder.rglob("*.py")
    }

    def imported(file):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{file} has a relative import"
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    yield name if name in files else node.module

    return {module: files.keys() & imported(file) for module, file in files.items()}


def pairs(graph):
    assert any(graph.values())
    return [(module, other) for module, others in graph.items() for other in others]


def test_the_benchmark_has_no_circle_of_imports():
    graph = import_graph(ROOT, ROOT / "bench")
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= {"bench.models.derive"}


def test_the_benchmarks_folders_keep_apart():
    """Its models stand on nothing else, and its timings and its checks not on each other."""
    graph = import_graph(ROOT, ROOT / "bench")
    parts = {(module.split(".")[1], other.split(".")[1]) for module, other in pairs(graph)}
    assert {other for part, other in parts if part == "models"} == {"models"}
    assert not parts & {("speed", "checks"), ("checks", "speed")}


def test_nothing_imports_from_a_test():
    tests = ROOT / "tests/python"
    assert [
        (module, other)
        for module, other in pairs(import_graph(tests, tests))
        if other.rpartition(".")[2].startswith(("test_", "conftest"))
    ] == []
