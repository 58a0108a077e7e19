"""Arrays from NumPy, MATLAB and NetCDF files. Errors name the file and say how to save it."""

import re
import warnings
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr._numerics import limits
from pinklqr.io.tables import TABLES, Table, read_table, uncommented, without_labels

ARRAY_FILES = ".npz", ".npy", ".mat", ".nc"
SAVE_MAT = "In MATLAB or Octave, save it with save('-v7', 'plant.mat', 'A', 'B')."
UNPACK_OBJECT = "Of an ss object, save the matrices: [A, B] = ssdata(sys)."
OBJECT_TAG = 0xDD000000


def is_table(path: Path, **table_keys: Any) -> bool:
    """Whether the file is text. Refuses one that cannot be read, or keys that it would ignore."""
    kind = path.suffix.lower()
    if kind not in (*ARRAY_FILES, *TABLES):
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


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def look_up(path: Path, variables: dict[str, Any], name: str) -> Any:
    """The variable of this name in the file at `path`. `sys.A` is the field A of the struct sys."""
    value: Any = variables
    for part in [name] if name in variables else name.split("."):
        fields = struct_fields(value)
        if part not in fields:
            listed = ", ".join(sorted(fields)) or "none"
            choose = " Choose one with `name`." * bool(fields)
            raise ValueError(f"{path} has no array {name!r}. It has {listed}.{choose}{_hint(path)}")
        value = fields[part]
    return value


def look_up_array(path: Path, variables: dict[str, Any], name: str) -> Any:
    """As `look_up`, but it refuses a struct or an object."""
    value = look_up(path, variables, name)
    if fields := struct_fields(value):
        listed = ", ".join(f"{name}.{field}" for field in sorted(fields))
        raise ValueError(
            f"{name} in {path} is a struct. Name one of its fields: {listed}.{_hint(path)}"
        )
    if getattr(value, "dtype", None) == np.uint32 and np.ravel(value)[0] == OBJECT_TAG:
        raise ValueError(f"{name} in {path} is an object.{_hint(path)}")
    return value


def struct_fields(value: Any) -> dict[str, Any]:
    """The fields of a struct, or none. Of a list of structs, each shared field as a list."""
    if isinstance(value, list) and value and all(isinstance(entry, dict) for entry in value):
        shared = [key for key in value[0] if all(key in struct for struct in value)]
        return {key: [struct[key] for struct in value] for key in shared}
    return value if isinstance(value, dict) else {}


def _hint(path: Path) -> str:
    """The readers pass an object off as a struct, or as a list of numbers with a tag in front."""
    return f" {UNPACK_OBJECT}" if is_matlab(path) else ""


# A study's matrix from a file, and what its shape settles about a table.

SEMIDEFINITE = ("Q", "R", "Q_final", "process_cov", "sensor_cov", "s0_cov", "covariance")
SQUARE = ("G", "A", *SEMIDEFINITE)
DECIMAL_COMMA = re.compile(r"-?\d+,\d*[1-9]([eE][-+]?\d+)?|-?\d+")


def read_matrix(
    key: str,
    file: str,
    name: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    decimal: str | None = None,
    rows: int | None = None,
) -> Any:
    """The array given for the study's `key`. In a file of several it is `name`, or else `key`.

    `rows` is how many the matrix must have, if that is known.
    """
    path = Path(file)
    if is_table(path, header=header, index=index, decimal=decimal):
        array = _from_table(read_table(path, decimal), key, header, index, rows)
    elif isinstance(array := load(path), dict):
        variables, array = array, look_up_array(path, array, name or key)
        if key in ("G", "A"):
            _warn_of_descriptor(path, variables, name or key, np.shape(array))
    limits.require(f"The size of {key} in {path}", prod(np.shape(array)), limits.MATRIX_ENTRIES)
    return array


def _warn_of_descriptor(path: Path, variables: dict[str, Any], name: str, shape: Any) -> None:
    """Benchmarks often give a plant as E x⁺ = A x + B u."""
    struct = name.rpartition(".")[0] if name not in variables else ""
    beside = struct_fields(look_up(path, variables, struct) if struct else variables)
    E: Any = beside.get("E")
    if len(shape) == 2 and np.shape(E) == shape and not np.array_equal(E, np.eye(shape[0])):
        warnings.warn(
            f"{path} also holds E, which is not used. If the plant is E x⁺ = A x + B u, save E⁻¹A "
            "and E⁻¹B, and give those.",
            stacklevel=1,
        )


def _from_table(
    table: Table, key: str, header: bool | None, index: bool | None, rows: int | None
) -> Any:
    if table.decimal is None and not index and key != "mask":
        _refuse_decimal_commas(table, key)
    fits = partial(_fits, key, rows)
    # Labels would start with 0 or 1, but a square matrix that fits as it stands has none to spare.
    is_bare = not table.names and table.lines[table.first_line].lstrip(" ")[0] in "01"
    is_square = key in SQUARE and len(table.cells) == table.width
    if header or index or not (is_bare and is_square and fits(table)):
        table = without_labels(table, fits, header, index)
    return np.squeeze(table.numbers())


def _fits(key: str, rows: int | None, table: Table) -> bool:
    """Whether this reading of the table could be the matrix `key`."""
    height, width = table.cells.shape
    if key in SEMIDEFINITE and height == width > 1:
        # No such matrix has a zero on its diagonal beside a one, as labels from 0 would put it.
        values = table.numbers()
        return bool(values[0, 0] or not (values[0].any() or values[:, 0].any()))
    if key in SQUARE:
        return height == width or (key in SEMIDEFINITE and 1 in (height, width))
    return rows in (None, height) or (height, width) == (1, rows)


def _refuse_decimal_commas(table: Table, key: str) -> None:
    """0,005 alone on a line is two columns, or one as a spreadsheet in much of Europe saves it."""
    if table.separator != "," or table.width != 2 or "" in (table.names or ()):
        return
    lines = [uncommented(line).strip() for line in table.lines.values()]
    could_be_square = key in SQUARE and len(lines) == 2 and not re.search(r",0\d", "".join(lines))
    if all(map(DECIMAL_COMMA.fullmatch, lines)) and not could_be_square:
        raise ValueError(
            f"{table.path}: {next(line for line in lines if ',' in line)} may be two columns, or "
            'one number with a decimal comma. Beside `file`, add `decimal: "."` for two columns, '
            'or `decimal: ","` for one.'
        )
