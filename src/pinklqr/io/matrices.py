"""A study's matrix from a file, and what its shape settles about a table."""

import re
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr._numerics import limits
from pinklqr.io.arrays import is_table, load, look_up_array
from pinklqr.io.labels import without_labels
from pinklqr.io.tables import Table, read_table, uncommented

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
        array = look_up_array(path, array, name or key)
    limits.require(f"The size of {key} in {path}", prod(np.shape(array)), limits.MATRIX_ENTRIES)
    return array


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
