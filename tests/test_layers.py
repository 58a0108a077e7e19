"""Each layer imports only from those below it."""

import ast
import re

import pytest
from helpers import ROOT, python

PACKAGE = ROOT / "src/pinklqr"
# A layer may import those before it. Figures compute no results, and so import none.
MATHEMATICS = ["_numerics", "model", "noise", "sampling", "exact", "optimise", "learning"]
LAYERS = [
    "_numerics",
    "files",
    *MATHEMATICS[1:],
    "tasks",
    "settings",
    "sizes",
    "datasets",
    "evidence",
    "experiments",
    "audit",
    "study",
    "pipeline",
    "direct",
    "cli",
]
ALLOWED = {layer: set(LAYERS[: i + 1]) for i, layer in enumerate(LAYERS)} | {"figures": {"figures"}}
ALLOWED |= {layer: ALLOWED[layer] | {"figures"} for layer in ("pipeline", "direct")}
FORBIDDEN = dict.fromkeys(MATHEMATICS, frozenset({"xarray", "matplotlib", "pathlib", "pydantic"}))
FORBIDDEN["experiments"] = {"matplotlib", "pathlib"}


@pytest.mark.parametrize("layer", ALLOWED)
def test_imports_go_one_way(layer):
    modules = set()
    for path in [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    assert modules
    assert {name.split(".")[1] for name in modules if name.startswith("pinklqr.")} <= ALLOWED[layer]
    assert not {name.split(".")[0] for name in modules} & FORBIDDEN.get(layer, set())


def test_importing_the_package_loads_no_heavy_library():
    loaded = python("-c", "import sys, pinklqr; print(*sys.modules)").stdout.split()
    assert not {"scipy", "xarray", "matplotlib", "pydantic", "snakemake", "gymnasium"} & set(loaded)


def test_the_audits_mathematics_shares_no_code_with_the_library():
    for path in (ROOT / "src/pinklqr/evidence/plain").glob("*.py"):
        imported = re.findall(r"(?:from|import) (pinklqr\S*)", path.read_text("utf-8"))
        assert all(name.startswith("pinklqr.evidence.plain") for name in imported)


def test_reading_a_study_loads_no_heavy_library():
    loaded = python("-c", "import sys, pinklqr.cli.main; print(*sys.modules)").stdout.split()
    assert not {"scipy", "xarray", "matplotlib", "snakemake"} & set(loaded)


def test_only_one_module_imports_snakemake():
    users = [p.name for p in PACKAGE.rglob("*.py") if "from snakemake" in p.read_text("utf-8")]
    assert users == ["internals.py"]


def test_importing_the_package_allocates_no_large_block():
    code = (
        "import numpy, tracemalloc as t; t.start(); import pinklqr; print(*t.get_traced_memory())"
    )
    kept, peak = map(int, python("-c", code).stdout.split())
    assert peak - kept < 5e6
