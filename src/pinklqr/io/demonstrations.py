"""Demonstrations from a file: the outputs of each, and the times of its samples if it has any."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array, as_array
from pinklqr.io.arrays import fields, is_table, load, named, plain
from pinklqr.io.tables import Table, read_table, without_labels

Demonstration = tuple[Array, Array | None]

ID = re.compile(r"(demo(nstration)?|trial|episode|traj(ectory)?|run)[ _.]?(id|no|number)?|id", re.I)
TIME = re.compile(r"(t|times?|time[ _]?stamps?)([ _.(\[]+[mµun]?s(ec(ond)?s?)?[.)\]]*)?", re.I)
STEP = re.compile(r"(time[ _]?)?step|sample|frame", re.I)
INDEX = re.compile(r"(index|level_\d+|Unnamed: \d+)?")
POSITIONS = {"x", "y", "z"}
AXES = {"N": "demonstrations", "T": "samples", "d": "outputs"}


def read_demonstrations(
    file: str | PathLike[str],
    name: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    decimal: str | None = None,
    time: str | int | None = None,
    layout: str | None = None,
) -> list[Demonstration]:
    """The arguments are the keys of a study's `demonstrations`."""
    path = Path(file)
    time = False if str(time).lower() == "false" else time  # --config hands over strings
    if not is_table(path, header=header, index=index, decimal=decimal):
        found = _from_arrays(path, name, time, layout)
    elif layout:
        raise ValueError(f"{path} is a table, which has a row for each sample. Drop `layout`.")
    else:
        table = without_labels(read_table(path, decimal), _is_grouped, header, index, grouped=True)
        found = _from_table(table, time)
    for number, (outputs, times) in enumerate(found, 1):
        if times is not None and (times.shape != outputs.shape[:1] or (np.diff(times) <= 0).any()):
            raise ValueError(
                f"{path}: demonstration {number} needs a time for each sample, and later than the "
                "one before. Correct it, or if that is no time, add `time: false` beside `file`."
            )
    return found


def _columns(table: Table, pattern: re.Pattern[str]) -> list[int]:
    return [j for j, name in enumerate(table.names or ()) if pattern.fullmatch(name)]


def _id_column(table: Table) -> int:
    return next(iter(_columns(table, ID)), 0)


def _is_grouped(table: Table) -> bool:
    """Each demonstration has several rows. Only a column's name vouches for rows that mingle."""
    ids = table.cells[:, _id_column(table)]
    _, counts = np.unique(ids, return_counts=True)
    mingled = np.count_nonzero(ids[1:] != ids[:-1]) >= len(counts)
    named = _columns(table, ID) and _columns(table, TIME) + _columns(table, STEP)
    return bool(
        table.cells.shape[1] > 1 and all(ids) and counts.min() > 1 and (named or not mingled)
    )


def _from_table(table: Table, time: str | int | None) -> list[Demonstration]:
    if not _is_grouped(table):
        raise ValueError(
            f"{table.path} needs a row for each sample, one demonstration after another. Its first "
            "column is the demonstration's number, and the others are the outputs and any time."
        )
    id_column, clocks = _id_column(table), _time_columns(table, time)
    ids, skipped = table.cells[:, id_column], {id_column, *clocks, *_row_labels(table)}
    kept = [j for j in range(table.cells.shape[1]) if j not in skipped]
    if not kept:
        raise ValueError(f"{table.path} has only times. Add a column for each output.")
    values = as_array(str(table.path), table.numbers(clocks[:1] + kept))
    paths = [values[ids == one] for one in dict.fromkeys(ids)]
    if clocks:
        return [(path[:, 1:], path[:, 0]) for path in paths]
    for i, column in enumerate(kept if time is None and len(kept) > 1 else ()):
        is_position = table.names and table.names[column].lower() in POSITIONS
        if not is_position and all(_is_clock(path[:, i]) for path in paths):
            raise ValueError(
                f"{table.path}: column {column + 1} rises evenly, and so may be the time. Beside "
                f"`file`, add `time: {column + 1}` if it is, or else `time: false`."
            )
    return [(path, None) for path in paths]


def _time_columns(table: Table, time: str | int | None) -> list[int]:
    """Those that are no outputs. The first is used as the time."""
    if time is False:
        return []
    known = [j for j in _columns(table, TIME) + _columns(table, STEP) if j != _id_column(table)]
    if time is None:
        return known
    numbers = [str(j + 1) for j in range(table.cells.shape[1])]
    for labels in numbers, table.names or []:
        if str(time) in labels:
            return [labels.index(str(time)), *known]
    listed = ", ".join(table.names or numbers)
    raise ValueError(f"{table.path} has no column {time} for the time. It has {listed}.")


def _row_labels(table: Table) -> list[int]:
    """Columns of row numbers that pandas or R left among the others."""
    rows = np.arange(len(table.cells))
    return [
        j
        for j, name in enumerate(table.names or ())
        if all(map(str.isdigit, column := table.cells[:, j]))
        and (INDEX.fullmatch(name) or (name == "X" and not np.ptp(column.astype(int) - rows)))
    ]


def _is_clock(values: Array) -> bool:
    ticks = np.diff(values)
    return bool(len(ticks) > 1 and ticks.min() > 0.8 * ticks.max() > 0)  # a real one jitters


def _from_arrays(
    path: Path, name: str | None, time: str | int | None, layout: str | None
) -> list[Demonstration]:
    found, times = load(path), None
    if isinstance(found, dict):
        found, times = _select(path, found, name, time)
    elif time:
        raise ValueError(f"{path} holds one array, and so no time. Drop `time`.")
    several = isinstance(found, list)
    arrays = [
        as_array(f"A demonstration in {path}", one) for one in (found if several else [found])
    ]
    if times is not None:
        each = times if isinstance(times, list) else [times] * len(arrays)
        times = [np.squeeze(as_array(f"The time in {path}", one)) for one in each]
    layout = layout or _evident_layout(path, arrays, times, several)
    paths = [_arranged(path, one, layout, "Td" if several else "NTd") for one in arrays]
    if not several:
        paths = list(paths[0])
        times = times and list(times[0] if times[0].ndim > 1 else times * len(paths))
    if times and len(times) != len(paths):
        raise ValueError(f"{path} needs one list of times, or one for each demonstration.")
    return list(zip(paths, times or [None] * len(paths), strict=True))


def _select(
    path: Path, variables: dict[str, Any], name: str | None, time: str | int | None
) -> tuple[Any, Any]:
    """The demonstrations, as one array or a list, and the time that is stored beside them."""
    if name is None:
        arrays = {key: value for key, value in variables.items() if _is_array(value)}
        arrays = {key: arrays[key] for key in arrays if not (TIME.fullmatch(key) or key == time)}
        if len(arrays) != 1:
            if any(isinstance(value, dict | list) for value in arrays.values()):
                raise ValueError(f"{path} has {', '.join(arrays)}. Choose one with `name`.")
            if {key.lower() for key in arrays} <= POSITIONS and arrays:
                raise ValueError(
                    f"{path} has an array for each output, {', '.join(arrays)}. Stack them into "
                    "one array of demonstrations, samples and outputs."
                )
            return list(arrays.values()), _time(path, variables, time)
        (name,) = arrays
    if "pos" in fields(named(path, variables, name)):  # as in the LASA handwriting data set
        name += ".pos"
    parent = name.rpartition(".")[0] if name not in variables else ""
    beside = fields(named(path, variables, parent)) if parent else variables
    return plain(path, named(path, variables, name), name), _time(path, beside, time)


def _is_array(value: Any) -> bool:
    """Not a lone number or text, such as dt."""
    return isinstance(value, dict | list) or np.size(value) > 1


def _time(path: Path, variables: dict[str, Any], time: str | int | None) -> Any:
    if time is None:
        found = (value for key, value in variables.items() if TIME.fullmatch(key))
        return next(filter(_is_array, found), None)
    return named(path, variables, str(time)) if time else None


def _evident_layout(
    path: Path, arrays: list[Array], times: list[Array] | None, several: bool
) -> str:
    """The order of the axes if the file settles it. Otherwise the likeliest is put to the user."""
    if all(one.ndim < 2 for one in arrays):
        return "T"
    shape = next(one.shape for one in arrays if one.ndim > 1)
    if len(shape) > 3 - several:
        raise ValueError(
            f"{path} holds an array of shape {shape}. Save one array of demonstrations, samples "
            "and outputs, or choose it with `name`."
        )
    # The samples are along the axis that matches the time, or that differs in length.
    axes = range(len(shape))
    timed = [i for i in axes if times and shape[i] == times[0].size]
    varied = [i for i in axes if len({one.shape[i] for one in arrays if one.ndim > 1}) > 1]
    # NumPy's users stack along the first axis, and MATLAB's along any.
    matlab, usual = path.suffix.lower() == ".mat", 0 if several else 1
    longest = usual if shape[usual] == max(shape) else shape.index(max(shape))
    known = timed if len(timed) == 1 else [i for i in varied if i in (usual, longest)]
    samples = known[0] if len(known) == 1 else longest
    others = ["d"] if several else ["N"] if len(shape) == 2 else list("dN" if matlab else "Nd")
    layout = "".join([*others[:samples], "T", *others[samples:]])
    if (several and (known or samples == usual)) or (not matlab and samples == usual):
        return layout
    sizes = " × ".join(f"{n} {AXES[axis]} ({axis})" for axis, n in zip(layout, shape, strict=True))
    raise ValueError(
        f"{path} does not say which axis is which. If it holds {sizes}, add `layout: {layout}` "
        "beside `file`. Otherwise put those letters in the order of its axes."
    )


def _arranged(path: Path, array: Array, layout: str, wanted: str) -> Array:
    """With the `wanted` axes. A single output may lack its own, which MATLAB's readers drop."""
    axes = layout if array.ndim == len(layout) else layout.replace("d", "")
    if len(axes) != array.ndim or sorted(axes.replace("d", "", 1) + "d") != sorted(wanted):
        raise ValueError(
            f"{path} holds an array of shape {array.shape}, and needs two or more demonstrations. "
            f"Any `layout` must have the letters {wanted}, in the order of its axes."
        )
    return array.transpose([axes.index(axis) for axis in wanted if axis in axes])
