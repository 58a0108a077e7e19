"""Matrices from NumPy, MATLAB and CSV files. Errors name the file and say how to save it."""

import csv
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr._numerics import limits

SQUARE = ("G", "A", "Q", "R", "Q_final", "process_cov", "s0_cov", "covariance")
DECIMAL_COMMA = re.compile(r"-?\d+,\d*[1-9]([eE][-+]?\d+)?|-?\d+")
COMMA_NUMBER = re.compile(r"-?[\d.]+,\d+([eE][-+]?\d+)?")
COMMENT = re.compile(r'("[^"]*")|#.*')  # quoted text is kept
SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]{3,}[!?]|#{2,}(?=[,;\t]))")
SAVE_MAT = "In MATLAB or Octave, save it with save('-v7', 'plant.mat', 'A', 'B')."
UNPACK_OBJECT = "Of an ss object, save the matrices: [A, B] = ssdata(sys)."
OBJECT_TAG = 0xDD000000


def read_matrix(path: Path, key: str, name: str | None) -> Any:
    """The array given for the study's `key`. In a file of several it is `name`, or else `key`."""
    kind = path.suffix.lower()
    if kind not in (".npz", ".npy", ".mat", ".nc", ".csv", ".tsv", ".txt"):
        raise ValueError(f"{path} must be a .npz, .npy, .mat, .nc or .csv file. Save it as one.")
    if not path.is_file():
        raise ValueError(f"{path} does not exist. Give its path from the study file.")
    if kind in (".npz", ".mat", ".nc"):
        array = _named(path, _load(path), name or key)
    else:
        array = _load(path) if kind == ".npy" else _read_table(path, key)
    limits.require(f"The size of {key} in {path}", np.prod(np.shape(array)), limits.MATRIX_ENTRIES)
    return array


def _load(path: Path) -> Any:
    from pymatreader import read_mat

    kind = path.suffix.lower()
    try:
        if kind == ".mat":
            with warnings.catch_warnings(action="ignore"):  # about objects, which we refuse below
                return read_mat(path)
        if kind == ".nc":
            from xarray import load_dataset

            return {name: array.values for name, array in load_dataset(path).variables.items()}
        loaded = np.load(path)
        return np.asarray(loaded, dtype=loaded.dtype) if kind == ".npy" else dict(loaded.items())
    except Exception:  # a damaged file makes these readers raise almost anything
        remedies = {".mat": SAVE_MAT, ".nc": "Name a result file."}
        remedy = remedies.get(kind, "Save plain arrays with np.save or np.savez.")
        raise ValueError(f"{path} is not a readable {kind} file of numbers. {remedy}") from None


def _named(path: Path, found: Any, name: str) -> Any:
    """`sys.A` is the field A of the struct sys."""
    # The readers pass an object off as a struct, or as a list of numbers with a tag in front.
    hint = f" {UNPACK_OBJECT}" if path.suffix.lower() == ".mat" else ""
    for part in [name] if name in found else name.split("."):
        if not isinstance(found, dict) or part not in found:
            known = [k for k in found if not k.startswith("__")] if isinstance(found, dict) else []
            listed = ", ".join(sorted(known)) or "none"
            raise ValueError(f"{path} has no array {name!r}. It has {listed}.{hint}")
        found = found[part]
    if isinstance(found, dict):
        fields = ", ".join(f"{name}.{field}" for field in sorted(found))
        raise ValueError(f"{name} in {path} is a struct. Name one of its fields: {fields}.{hint}")
    if getattr(found, "dtype", None) == np.uint32 and np.ravel(found)[0] == OBJECT_TAG:
        raise ValueError(f"{name} in {path} is an object.{hint}")
    return found


def _read_table(path: Path, key: str) -> Any:
    """Columns are split at semicolons, tabs, commas or spaces: the first that the file has."""
    try:
        text = path.read_text(encoding="utf-8-sig").replace("−", "-")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    if error := SPREADSHEET_ERROR.search(text):  # which would pass for a comment
        raise ValueError(f"{path} holds the spreadsheet error {error[0]}. Correct that cell.")
    lines = {i: COMMENT.sub(r"\1", line).strip(" ") for i, line in enumerate(text.splitlines(), 1)}
    lines = {i: line for i, line in lines.items() if line.strip(",;\t ") and line[:4] != "sep="}
    body = "\n".join(lines.values())
    separator = next((mark for mark in ";\t," if mark in body), " ")
    read = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    rows = [next(read([line])) for line in lines.values()]
    for row in rows:
        while len(row) > 1 and not row[-1].strip():
            row.pop()
    if separator == "," and key != "mask":
        _refuse_decimal_commas(path, key, [line for line in lines.values() if _has_number(line)])

    cells = [cell.strip() for row in rows for cell in row]
    # Semicolons go with decimal commas; a point beside those could separate thousands.
    mark = r"\." if separator == ";" and any(map(COMMA_NUMBER.fullmatch, cells)) else ","
    for cell in cells if separator != ";" or mark != "," else ():
        if re.fullmatch(rf"-?[1-9]\d{{0,2}}{mark}\d{{3}}", cell):
            raise ValueError(
                f"{path}: {cell} may have a decimal mark or a thousands separator. Save numbers "
                "with a decimal point, and no separators."
            )

    table = {i: [_cell(cell) for cell in row] for i, row in zip(lines, rows, strict=True)}
    while table and all(isinstance(cell, str) for cell in table[min(table)]):
        del table[min(table)]  # titles, and the names of the columns
    if all(isinstance(row[0], str) and row[0] for row in table.values()):
        table = {i: row[1:] for i, row in table.items()}  # the names of the rows
    for number, entries in table.items():
        words = [cell for cell in entries if isinstance(cell, str)]
        if words or len(entries) != len(table[min(table)]):
            fault = f"{words[0]!r} is not a number" if words else "the rows differ in length"
            raise ValueError(
                f"{path}, line {number}: {fault}. Save the matrix alone, with every cell filled "
                "and without an index."
            )
    return np.squeeze(list(table.values()))


def _has_number(line: str) -> bool:
    return any(isinstance(_cell(cell), float) for cell in line.split(","))


def _refuse_decimal_commas(path: Path, key: str, lines: list[str]) -> None:
    """0,005 alone on a line is two columns, or one as a spreadsheet in much of Europe saves it."""
    could_be_square = key in SQUARE and len(lines) == 2 and not re.search(r",0\d", "".join(lines))
    if all(map(DECIMAL_COMMA.fullmatch, lines)) and not could_be_square:
        for line in (line for line in lines if "," in line):
            raise ValueError(
                f"{path}: {line} may be two columns, or one number with a decimal comma. Write "
                f"{line.replace(',', '.0,')} or {line.replace(',', '.')}."
            )


def _cell(text: str) -> float | str:
    """A comma that is left inside a cell is a decimal comma."""
    text = text.strip()
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text).replace(",", "."))
    except ValueError:
        return text


def read_arrays(path: Path) -> dict[str, Any]:
    """Every array of a .npz or .mat file."""
    return {name: array for name, array in _load(path).items() if not name.startswith("__")}
