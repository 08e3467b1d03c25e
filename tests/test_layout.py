"""The package's layout: no import circle, no module name twice, and every module says what it is."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import otel_handoff

PACKAGE = Path(otel_handoff.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
TREES = {name: ast.parse(path.read_bytes()) for name, path in FILES.items()}


def imports_of(tree):
    """The package's modules that one imports anywhere: in a function or for its types too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in FILES)
        elif isinstance(node, ast.ImportFrom) and node.module in FILES:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


def test_no_imports_run_in_a_circle():
    # The root offers `analyze` and `testing` on demand, and those use the rest of it.
    graph = {name: set(imports_of(tree)) - {name} for name, tree in TREES.items() if name != "otel_handoff"}
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


def test_no_two_modules_share_a_name():
    stems = Counter(path.stem for path in FILES.values() if path.stem != "__init__")
    assert [stem for stem, count in stems.items() if count > 1] == []


def test_every_module_says_what_it_is():
    assert [name for name, tree in TREES.items() if not ast.get_docstring(tree)] == []
