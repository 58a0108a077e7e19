"""Each layer imports only from those below it."""

import ast
import re

import pytest
from helpers import ROOT, python

ALLOWED = {
    "core": {"core"},
    "experiments": {"core", "experiments"},
    "audit": {"core", "experiments", "audit"},
    "figures": {"figures"},  # they compute no results, and editing the mathematics cannot move them
    "study": {"core", "experiments", "study"},
}
FORBIDDEN = {"core": {"xarray", "matplotlib", "pathlib"}, "experiments": {"matplotlib", "pathlib"}}


@pytest.mark.parametrize("layer", ALLOWED)
def test_imports_go_one_way(layer):
    modules = set()
    for path in (ROOT / "src/pinklqr" / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    assert {name.split(".")[1] for name in modules if name.startswith("pinklqr.")} == ALLOWED[layer]
    assert not {name.split(".")[0] for name in modules} & FORBIDDEN.get(layer, set())


def test_importing_the_package_loads_no_heavy_library():
    loaded = python("-c", "import sys, pinklqr; print(*sys.modules)").stdout.split()
    assert not {"scipy", "xarray", "matplotlib", "pydantic", "snakemake"} & set(loaded)


def test_the_audits_mathematics_shares_no_code_with_the_library():
    for path in (ROOT / "src/pinklqr/audit/plain").glob("*.py"):
        imported = re.findall(r"(?:from|import) (pinklqr\S*)", path.read_text("utf-8"))
        assert all(name.startswith("pinklqr.audit.plain") for name in imported)
