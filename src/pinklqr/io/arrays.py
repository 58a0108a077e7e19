"""Arrays from NumPy, MATLAB and NetCDF files. Errors name the file and say how to save it."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr.io.tables import TABLES

SAVE_MAT = "In MATLAB or Octave, save it with save('-v7', 'plant.mat', 'A', 'B')."
UNPACK_OBJECT = "Of an ss object, save the matrices: [A, B] = ssdata(sys)."
OBJECT_TAG = 0xDD000000


def is_table(path: Path, **table_keys: Any) -> bool:
    """Whether the file is text. Refuses one that cannot be read, or keys that it would ignore."""
    kind = path.suffix.lower()
    if kind not in (".npz", ".npy", ".mat", ".nc", *TABLES):
        raise ValueError(f"{path} must be a .npz, .npy, .mat, .nc or .csv file. Save it as one.")
    if not path.is_file():
        raise ValueError(f"{path} does not exist. Give its path from the study file.")
    for key, value in table_keys.items():
        if value is not None and kind not in TABLES:
            raise ValueError(f"{path} is not a table of text, and so has no `{key}`. Drop it.")
    return kind in TABLES


def load(path: Path) -> Any:
    """The array of a .npy file, or the variables of another by name."""
    from pymatreader import read_mat

    kind = path.suffix.lower()
    try:
        if kind == ".mat":
            with warnings.catch_warnings(action="ignore"):  # about objects, which we refuse below
                return {k: v for k, v in read_mat(path).items() if not k.startswith("__")}
        if kind == ".nc":
            from xarray import load_dataset

            return {name: array.values for name, array in load_dataset(path).variables.items()}
        loaded = np.load(path)
        return np.asarray(loaded, dtype=loaded.dtype) if kind == ".npy" else dict(loaded.items())
    except Exception:  # a damaged file makes these readers raise almost anything
        remedies = {".mat": SAVE_MAT, ".nc": "Name a result file."}
        remedy = remedies.get(kind, "Save plain arrays with np.save or np.savez.")
        raise ValueError(f"{path} is not a readable {kind} file of numbers. {remedy}") from None


def named(path: Path, found: Any, name: str) -> Any:
    """`sys.A` is the field A of the struct sys."""
    for part in [name] if name in found else name.split("."):
        found = fields(found)
        if part not in found:
            listed = ", ".join(sorted(found)) or "none"
            raise ValueError(f"{path} has no array {name!r}. It has {listed}.{_hint(path)}")
        found = found[part]
    return found


def fields(value: Any) -> dict[str, Any]:
    """Those of a struct, if it is one. Of several structs, each field is a list."""
    if isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
        return {k: [one[k] for one in value] for k in value[0] if all(k in one for one in value)}
    return value if isinstance(value, dict) else {}


def plain(path: Path, found: Any, name: str) -> Any:
    """What was found, unless it is a struct or an object."""
    if inner := fields(found):
        listed = ", ".join(f"{name}.{field}" for field in sorted(inner))
        raise ValueError(
            f"{name} in {path} is a struct. Name one of its fields: {listed}.{_hint(path)}"
        )
    if getattr(found, "dtype", None) == np.uint32 and np.ravel(found)[0] == OBJECT_TAG:
        raise ValueError(f"{name} in {path} is an object.{_hint(path)}")
    return found


def _hint(path: Path) -> str:
    """The readers pass an object off as a struct, or as a list of numbers with a tag in front."""
    return f" {UNPACK_OBJECT}" if path.suffix.lower() == ".mat" else ""
