import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "raysafe"
LAYERS = (
    "advice errors messages policies options progress tasks blocks stores unpack rotation listing "
    "framing schema decode scan read corpus inspect udf write parquet convert ray_data workers "
    "conversion cli torch"
)


def imports():
    found = {}
    for path in PACKAGE.rglob("[!_]*.py"):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        found[name] = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = {prefix + alias.name for alias in node.names}
                found[name] |= names | {prefix[:-1]} - {""}
    return found


def test_imports_go_one_way():
    def layer(name):
        return LAYERS.split().index(name.split(".")[1])

    graph = imports()
    list(graphlib.TopologicalSorter(graph).static_order())
    for name, used in graph.items():
        assert [other for other in used & graph.keys() if layer(other) > layer(name)] == [], name


def test_only_one_package_imports_ray_and_nothing_private():
    for name, used in imports().items():
        for other in (other for other in used if other.split(".")[0] == "ray"):
            assert name.startswith("raysafe.ray_data.")
            assert "._" not in other


def test_a_plain_convert_imports_nothing_of_appends_or_of_ray(tmp_path):
    (source := tmp_path / "a.jsonl").write_text('{"id": 1}')
    command = [sys.executable, "-v", "-m", "raysafe", "convert", source, tmp_path / "out"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"^import '([\w.]+)'", log, re.M))
    unwanted = ["ray", "pandas", "raysafe.convert.sources", "raysafe.convert.migrations"]
    assert "raysafe.convert.run" in imported
    assert imported.isdisjoint(unwanted)


def test_only_one_module_imports_pytorch():
    users = [name for name, used in imports().items() if "torch" in {u.split(".")[0] for u in used}]
    assert users == ["raysafe.torch"]
