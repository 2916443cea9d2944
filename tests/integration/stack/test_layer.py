"""Checks that the layer contains exactly the modules and requirements that the functions import."""

import subprocess
import sys
from importlib.metadata import packages_distributions, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.function_imports import (
    find_first_party_function_imports,
    find_function_imports,
    list_package_modules,
)
from tests.support.paths import ROOT

LAYER_DIRECTORY = ROOT / "layers/core"
REQUIREMENTS = LAYER_DIRECTORY / "requirements.txt"


def find_transitive_requirements(distribution):
    requirements = [Requirement(line) for line in requires(distribution) or ()]
    required_names = [
        requirement.name
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate({"extra": ""})
    ]
    return {canonicalize_name(distribution)}.union(*map(find_transitive_requirements, required_names))


def test_layer_modules_match_function_imports():
    assert list_package_modules(LAYER_DIRECTORY) == find_first_party_function_imports()


def test_layer_shares_no_module_with_client():
    assert list_package_modules(LAYER_DIRECTORY) & list_package_modules(ROOT / "client") == set()


def test_layer_requirements_match_function_imports():
    providers = packages_distributions()
    imported = {name for module in find_function_imports() for name in providers.get(module, ())}
    pinned = {canonicalize_name(Requirement(line).name) for line in REQUIREMENTS.read_text().splitlines()}
    assert pinned == set().union(*map(find_transitive_requirements, imported))


def test_layer_modules_import_without_client_dependencies():
    imports = f"import {', '.join(find_first_party_function_imports())}"
    block_imports = "import sys; sys.modules.update(dict.fromkeys(['click', 'rich', 'jinja2', 'moto']))"
    subprocess.run([sys.executable, "-c", f"{block_imports}; {imports}"], check=True)
