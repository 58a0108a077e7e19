"""Hashes of the code and the packages that an output depends on."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import pinklqr

PACKAGE = Path(pinklqr.__file__).parent

Layer = Literal["result", "audit", "figure"]

_WRITING = ["pipeline/job.py", "pipeline/storage.py"]
_RESULT = ["core/**/*.py", "experiments/*.py", *_WRITING]
_SOURCES = {
    "result": _RESULT,
    "audit": [*_RESULT, "audit/*.py", "pipeline/tables.py"],
    "figure": ["figures/_*.py", *_WRITING],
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
def versions(layer: Layer) -> dict[str, str]:
    names = ["numpy", "scipy", "xarray", "netCDF4", *(["matplotlib"] if layer == "figure" else [])]
    return {"pinklqr": pinklqr.__version__} | {name: version(name) for name in names}


@cache
def code_digest(layer: Layer, module: str = "") -> str:
    """A figure depends on its own module and on the shared ones, whose names start with _."""
    patterns = _SOURCES[layer] + ([f"figures/{module}.py"] if layer == "figure" else [])
    files = sorted({path for pattern in patterns for path in PACKAGE.glob(pattern)})
    return digest([file_digest(files), versions(layer)])
