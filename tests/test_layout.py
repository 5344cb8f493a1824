"""The packages form layers, and imports point only downwards."""

import ast
import importlib.util

import pytest

from tests.support import ROOT

# Each may import those before it. The models may not import each other.
LAYERS = [
    *("errors", "version", "progress", "numerics", "lanes", "usercode", "settings", "evolution"),
    *("bits", "forage", "task", "protocols", "models", "study", "store", "sweep", "analysis", "reports"),
    *("retests", "replays", "papers", "bench", "cli"),
]
KNOW_NO_MODEL = ("forage", "task", "study", "store", "sweep", "analysis", "reports")


def imported(source, package):
    """The dotted name of everything that a module of this package imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imports(layer):
    package = ROOT / "evojax_lab"
    for path in [*package.glob(f"{layer}.py"), *package.glob(f"{layer}/**/*.py")]:
        yield from imported(path.read_text(encoding="utf-8"), ".".join(path.parent.relative_to(ROOT).parts))


@pytest.mark.parametrize(
    "line",
    ["import evojax_lab.cli", "from evojax_lab import cli", "from .. import cli", "def f():\n from ..cli import main"],
)
def test_every_form_of_import_is_seen(line):
    assert [name.split(".")[1] for name in imported(line, "evojax_lab.bits")] == ["cli"]


def test_every_package_has_a_place():
    assert {path.stem for path in (ROOT / "evojax_lab").glob("[a-z]*") if path.name != "py.typed"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    # The bare package gives every layer's names, so it counts as one that none may use.
    used = {(name + ".").split(".")[1] for name in imports(layer) if name.partition(".")[0] == "evojax_lab"}
    models_by_name = {"bits", "forage", "task"} - {layer} if layer in KNOW_NO_MODEL else set()
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1]) - models_by_name
    assert not [name for name in imports(layer) if name.startswith(("jax._src", "pickle"))]
