"""Demonstrations from a table with a row for each sample.

One column says which demonstration a row belongs to, some may hold the time or row numbers, and the
others are the outputs.
"""

import re

import numpy as np

from pinklqr._numerics.arrays import Array, as_array
from pinklqr.io.demonstrations.names import ID, POSITIONS, ROW_NUMBER, STEP, TIME, Demonstration
from pinklqr.io.labels import without_labels
from pinklqr.io.tables import Table


def from_table(
    table: Table, header: bool | None, index: bool | None, time: str | int | None
) -> list[Demonstration]:
    table = without_labels(table, _is_grouped, header, index, grouped=True)
    if not _is_grouped(table):
        raise ValueError(
            f"{table.path} needs a row for each sample, one demonstration after another. Its first "
            "column is the demonstration's number, and the others are the outputs and any time."
        )
    id_column, time_columns = _id_column(table), _time_columns(table, time)
    skipped = {id_column, *time_columns, *_row_number_columns(table)}
    output_columns = [j for j in range(table.width) if j not in skipped]
    if not output_columns:
        raise ValueError(f"{table.path} has only times. Add a column for each output.")

    ids = table.cells[:, id_column]
    values = as_array(str(table.path), table.numbers(time_columns[:1] + output_columns))
    groups = [values[ids == label] for label in dict.fromkeys(ids)]
    if time_columns:
        return [(rows[:, 1:], rows[:, 0]) for rows in groups]
    if time is None and len(output_columns) > 1:
        _refuse_unnamed_time(table, output_columns, groups)
    return [(rows, None) for rows in groups]


def _is_grouped(table: Table) -> bool:
    """Whether the id column gives every demonstration several rows.

    Their rows must be consecutive, unless the id and the time are both known by name.
    """
    ids = table.cells[:, _id_column(table)]
    _, counts = np.unique(ids, return_counts=True)
    are_consecutive = np.count_nonzero(ids[1:] != ids[:-1]) == len(counts) - 1
    are_named = _named(table, ID) and _named(table, TIME, STEP)
    return bool(
        table.width > 1 and all(ids) and counts.min() > 1 and (are_consecutive or are_named)
    )


def _named(table: Table, *patterns: re.Pattern[str]) -> list[int]:
    """The columns whose names match, in the order of the patterns."""
    names = table.names or []
    return [j for pattern in patterns for j, name in enumerate(names) if pattern.fullmatch(name)]


def _id_column(table: Table) -> int:
    return min(_named(table, ID), default=0)


def _time_columns(table: Table, time: str | int | None) -> list[int]:
    """The columns that hold a time or a step. The first is used, and none is an output."""
    if time is False:
        return []
    by_name = [j for j in _named(table, TIME, STEP) if j != _id_column(table)]
    if time is None:
        return by_name
    numbers = [str(j + 1) for j in range(table.width)]
    for labels in numbers, table.names or []:
        if str(time) in labels:
            return [labels.index(str(time)), *by_name]
    listed = ", ".join(table.names or numbers)
    raise ValueError(f"{table.path} has no column {time} for the time. It has {listed}.")


def _row_number_columns(table: Table) -> list[int]:
    """Old indices that were saved as columns. R calls one X, which may as well be a position."""
    columns = []
    for j, name in enumerate(table.names or ()):
        cells = table.cells[:, j]
        if all(map(str.isdigit, cells)):
            is_from_r = name == "X" and (np.diff(cells.astype(int)) == 1).all()
            if is_from_r or ROW_NUMBER.fullmatch(name):
                columns.append(j)
    return columns


def _refuse_unnamed_time(table: Table, output_columns: list[int], groups: list[Array]) -> None:
    for i, column in enumerate(output_columns):
        is_position = table.names and table.names[column].lower() in POSITIONS
        if not is_position and all(_rises_evenly(rows[:, i]) for rows in groups):
            raise ValueError(
                f"{table.path}: column {column + 1} rises evenly, and so may be the time. Beside "
                f"`file`, add `time: {column + 1}` if it is, or else `time: false`."
            )


def _rises_evenly(values: Array) -> bool:
    ticks = np.diff(values)
    return bool(len(ticks) > 1 and ticks.min() > 0.8 * ticks.max() > 0)  # a real clock jitters
