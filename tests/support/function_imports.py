"""Compares the modules that the Lambda functions import with those that a layer contains."""

import ast
from functools import cache

import grimp

from tests.support.paths import ROOT

PACKAGE = "throttle_doctor"


@cache
def find_function_imports():
    """Return every module reachable from functions/*/app.py, including external packages and lazy imports."""
    graph = grimp.build_graph(
        PACKAGE, include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    pending = {
        node.module
        for path in ROOT.glob("functions/*/app.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
    }
    imported = set()
    while pending:
        module = pending.pop()
        imported.add(module)
        dependencies = graph.find_modules_directly_imported_by(module)
        if (parent := module.rpartition(".")[0]) not in ("", PACKAGE):
            dependencies.add(parent)  # Python runs the parent package's __init__.py first
        pending |= dependencies - imported
    return frozenset(imported)


def find_first_party_function_imports():
    return {module for module in find_function_imports() if module.startswith(f"{PACKAGE}.")}


def list_package_modules(source_root):
    """Return the names of the throttle_doctor modules under the directory `source_root`."""
    return {
        ".".join(path.relative_to(source_root).with_suffix("").parts).removesuffix(".__init__")
        for path in (source_root / PACKAGE).rglob("*.py")
    }
