"""Stamps: hashes of the settings, code, packages and input files that an output was made from."""

import ast
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import pinklqr

PACKAGE = Path(pinklqr.__file__).parent
STAMP = "pinklqr-stamp:"
WRITING = {PACKAGE / "pipeline/job.py", PACKAGE / "io/results.py"}
DRAWING, RUNNING = "figures/_page.py", "experiments/_datasets.py"
# Estimates of size, and the commands' text, change no output.
NEVER_STORED = {"experiments/_sizes.py", "answers/__init__.py", "answers/noises.py"}
TASKS = "envs", "linearisation"
# Every experiment imports these, which call on the code of TASKS only where the system is a task.
ANY_SYSTEM = {
    PACKAGE / f"experiments/{name}.py" for name in ("_base", "_datasets", "_system", "problem")
}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(paths: Iterable[Path | str]) -> str:
    hashes = []
    for path in paths:
        with open(path, "rb") as stream:
            hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(hashes)


@cache
def source_file(name: str) -> Path:
    """The module in which pinklqr.a.b, or pinklqr.a.b.Class.method, is defined."""
    path = PACKAGE
    for part in name.split(".")[1:]:
        if (path / f"{part}.py").is_file():
            return path / f"{part}.py"
        if part not in {entry.name for entry in path.iterdir()}:
            break
        path /= part
    return path / "__init__.py"


def module_of(name: str) -> str:
    return ".".join(source_file(name).relative_to(PACKAGE.parent).with_suffix("").parts)


def _imported_names(node: ast.AST, package: str) -> Iterator[str]:
    """In full, however and wherever they are imported."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imported_names(child, package)


def _up_to_last_import(source: bytes) -> ast.AST:
    """Every job parses most modules, so it stops at the first definition that follows all that
    could import one of ours."""
    last = max(
        (found.start() for found in re.finditer(rb"pinklqr|from[\s\\]*\.", source)), default=0
    )
    definition = re.compile(rb"\n\n(def |class |@)").search(source, last)
    try:
        return ast.parse(source[: definition.start()] if definition else source)
    except SyntaxError:  # that was within a string
        return ast.parse(source)


@cache
def _imported(file: Path) -> set[Path]:
    package = ".".join(file.parent.relative_to(PACKAGE.parent).parts)
    names = _imported_names(_up_to_last_import(file.read_bytes()), package)
    return {
        module
        for module in (source_file(name) for name in names if name.split(".")[0] == "pinklqr")
        if module.relative_to(PACKAGE).as_posix() not in NEVER_STORED
        and not (file in ANY_SYSTEM and module.relative_to(PACKAGE).parts[0] in TASKS)
    }


@cache
def versions(function: str) -> dict[str, str]:
    extra = {"figures": ["matplotlib"], "audit": ["colorednoise"]}.get(function.split(".")[1], [])
    names = ["numpy", "scipy", "xarray", "netCDF4", *extra]
    return {"pinklqr": pinklqr.__version__} | {name: version(name) for name in names}


def code_files(function: str, builds_task: bool) -> set[Path]:
    """The function's module and all that it imports.

    All of TASKS counts for a task's problem.nc, and through that file for each of its results.
    """
    layer = function.split(".")[1]
    files = set()
    waiting = {source_file(function), PACKAGE / (DRAWING if layer == "figures" else RUNNING)}
    for folder in ["audit"] * (layer == "audit") + [*TASKS] * builds_task:
        waiting.update(PACKAGE.glob(f"{folder}/**/*.py"))
    while waiting:
        files.add(file := waiting.pop())
        waiting |= _imported(file) - files
    return files | WRITING


@cache
def _code_digest(function: str, builds_task: bool) -> str:
    return digest([file_digest(sorted(code_files(function, builds_task))), versions(function)])


def fingerprint(function: str, settings: str) -> str:
    is_task = not json.loads(settings).keys().isdisjoint({"gymnasium", "mjcf"})
    return digest([function, settings, _code_digest(function, is_task)])


def is_result(path: str) -> bool:
    """An input that counts by its bytes. Parts do not, since no number depends on the split."""
    return path.endswith(".nc") and not path.endswith(".part.nc")


def stamp(function: str, settings: str, inputs: Iterable[str]) -> str:
    read = file_digest(path for path in inputs if is_result(path))
    return f"{STAMP}{fingerprint(function, settings)}-{read}"
