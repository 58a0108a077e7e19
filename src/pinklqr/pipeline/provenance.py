"""Stamps: hashes of the settings, code, packages and input files that an output was made from."""

import hashlib
import json
import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pinklqr

PACKAGE = Path(pinklqr.__file__).parent
STAMP = "pinklqr-stamp:"
IMPORT = re.compile(r"^ *from pinklqr([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
WRITING = [PACKAGE / "pipeline/job.py", PACKAGE / "pipeline/storage.py"]
DRAWING, RUNNING = "pipeline/drawing.py", "experiments/_running.py"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(paths: Iterable[Path | str]) -> str:
    hashes = []
    for path in paths:
        with open(path, "rb") as stream:
            hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(hashes)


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


@cache
def _imported(file: Path) -> set[Path]:
    """The package's own __init__.py would bring in everything."""
    names = [
        f"pinklqr{package}.{name}"
        for package, listed in IMPORT.findall(file.read_text("utf-8"))
        for name in re.findall(r"\w+", listed)
    ]
    return set(map(source_file, names)) - {PACKAGE / "__init__.py"}


@cache
def versions(function: str) -> dict[str, str]:
    own = {"figures": ["matplotlib"], "audit": ["colorednoise"]}.get(function.split(".")[1], [])
    names = ["numpy", "scipy", "xarray", "netCDF4", *own]
    return {"pinklqr": pinklqr.__version__} | {name: version(name) for name in names}


@cache
def code_digest(function: str) -> str:
    """Of the function's module and all that it imports. Evidence changes no result, only audits."""
    layer = function.split(".")[1]
    start = {"figures": [DRAWING], "audit": [RUNNING, "pipeline/tables.py"]}.get(layer, [RUNNING])
    files, waiting = set(), {source_file(function), *(PACKAGE / name for name in start)}
    waiting |= set(PACKAGE.glob("evidence/**/*.py") if layer == "audit" else [])
    while waiting:
        files.add(file := waiting.pop())
        waiting |= {
            found
            for found in _imported(file) - files
            if found.name != "sizes.py" and not found.is_relative_to(PACKAGE / "evidence")
        }
    return digest([file_digest(sorted(files | {*WRITING})), versions(function)])


def fingerprint(function: str, settings: str) -> str:
    return digest([function, settings, code_digest(function)])


def is_result(path: str) -> bool:
    """An input that counts by its bytes. Parts do not, since no number depends on the split."""
    return path.endswith(".nc") and not path.endswith(".part.nc")


def stamp(function: str, settings: str, inputs: Iterable[str]) -> str:
    read = file_digest(path for path in inputs if is_result(path))
    return f"{STAMP}{fingerprint(function, settings)}-{read}"
