"""Each layer imports only from those below it."""

import ast
import re
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT, python
from ruamel.yaml import YAML

from pinklqr.pipeline.provenance import source_file

PACKAGE = ROOT / "src/pinklqr"
# A layer may import those before it.
MATHEMATICS = ["sampling", "exact", "optimise", "design", "learning"]
LAYERS = [
    "_numerics",
    "model",
    "io",
    "noise",
    "answers",
    *MATHEMATICS,
    "envs",
    "policies",
    "measuring",
]
LAYERS += ["linearisation", "recommendation", "study", "experiments"]
LAYERS += ["audit", "figures", "pipeline", "cli"]
ALLOWED = {layer: set(LAYERS[: i + 1]) for i, layer in enumerate(LAYERS)}
ALLOWED["cli"] -= {"figures"}
ALLOWED["linearisation"] -= {"policies", "measuring"}
HEAVY = {"xarray", "matplotlib", "pathlib", "pydantic"}
FORBIDDEN = dict.fromkeys(["_numerics", "model", "noise", "answers", *MATHEMATICS], HEAVY)
FORBIDDEN["experiments"] = {"matplotlib", "pathlib"}
READS_FILES = "_study.py", "pathlib"  # the one exception: it is given the paths of a study


@pytest.mark.parametrize("layer", ALLOWED)
def test_imports_go_one_way(layer):
    modules = set()
    for path in [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and (path.name, node.module) != READS_FILES:
                modules.add(node.module)
    assert modules
    assert {name.split(".")[1] for name in modules if name.startswith("pinklqr.")} <= ALLOWED[layer]
    assert not {name.split(".")[0] for name in modules} & FORBIDDEN.get(layer, set())


def test_every_package_is_a_layer():
    modules = {path.stem for path in PACKAGE.glob("[!_]*.py")}
    assert modules | {path.parent.name for path in PACKAGE.glob("*/*.py")} == set(LAYERS)


def test_no_import_goes_in_a_circle():
    """Not even within a function, or for types alone. The package's own names are left out, since
    Python runs that module before any other."""
    top, imports = PACKAGE / "__init__.py", {}
    for path in PACKAGE.rglob("*.py"):
        nodes = [n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.ImportFrom)]
        names = [f"{node.module}.{alias.name}" for node in nodes for alias in node.names]
        imports[path] = {source_file(name) for name in names if name.startswith("pinklqr.")} - {top}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_figures_compute_no_results():
    """Only `plot` knows of the rest, since it finds a result's figure."""
    for path in set(PACKAGE.glob("figures/*.py")) - {PACKAGE / "figures/_plot.py"}:
        imported = re.findall(r"(?:from|import) pinklqr\.(\w+)", path.read_text("utf-8"))
        assert set(imported) <= {"figures", "_numerics"}


def test_importing_the_package_loads_no_heavy_library():
    loaded = python("-c", "import sys, pinklqr; print(*sys.modules)").stdout.split()
    assert not {"scipy", "xarray", "matplotlib", "pydantic", "snakemake", "gymnasium"} & set(loaded)


def test_the_audits_mathematics_shares_no_code_with_the_library():
    for path in (ROOT / "src/pinklqr/audit/reference").glob("*.py"):
        imported = re.findall(r"(?:from|import) (pinklqr\S*)", path.read_text("utf-8"))
        assert all(name.startswith("pinklqr.audit.reference") for name in imported)


def test_reading_a_study_loads_no_heavy_library():
    loaded = python("-c", "import sys, pinklqr.cli.main; print(*sys.modules)").stdout.split()
    assert not {"scipy", "xarray", "matplotlib", "snakemake"} & set(loaded)


def test_only_one_module_imports_snakemake():
    users = [p.name for p in PACKAGE.rglob("*.py") if "from snakemake" in p.read_text("utf-8")]
    assert users == ["internals.py"]


def test_one_private_member_of_snakemake_is_used():
    plugin = ast.parse((ROOT / "src/snakemake_logger_plugin_pinklqr/__init__.py").read_bytes())
    internals = ast.parse((PACKAGE / "pipeline/internals.py").read_bytes())
    private = {
        node.attr
        for node in (*ast.walk(plugin), *ast.walk(internals))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
        if node.attr.startswith("_")
    }
    assert private == {"_build_dag"}
    imported = {node.module for node in ast.walk(plugin) if isinstance(node, ast.ImportFrom)}
    assert "snakemake" not in {name.split(".")[0] for name in imported}


def test_the_oldest_release_allowed_is_the_one_that_ci_tries():
    project = (ROOT / "pyproject.toml").read_text("utf-8")
    pins = dict(re.findall(r"^(.+)==(\d+\.\d+)", (ROOT / "constraints.txt").read_text(), re.M))
    floors = dict(re.findall(r'"([\w.-]+)(?:\[\S+\])?>=([\d.]+)', project))
    del floors["hatchling"]
    assert floors == {name: pins[name.replace(".", "-")] for name in floors}
    major, minor = pins["snakemake"].split(".")
    assert f'"snakemake>={major}.{minor},<{major}.{int(minor) + 1}"' in project
    conda = YAML(typ="safe").load(ROOT / "environment.yml")["dependencies"]
    assert {"pip": ["--constraint constraints.txt", "--editable .[tasks,slurm]"]} in conda
    assert "snakemake" not in str(conda)


def test_importing_the_package_allocates_no_large_block():
    code = (
        "import numpy, tracemalloc as t; t.start(); import pinklqr; print(*t.get_traced_memory())"
    )
    kept, peak = map(int, python("-c", code).stdout.split())
    assert peak - kept < 5e6
