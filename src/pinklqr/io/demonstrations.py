"""Demonstrations from a file, which is a table of text or holds arrays."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array, as_array
from pinklqr.io.arrays import is_matlab, is_table, load, look_up, look_up_array, struct_fields
from pinklqr.io.tables import Table, read_table, without_labels

Demonstration = tuple[Array, Array | None]  # the outputs (samples, d), and the times if any

ID = re.compile(r"(demo(nstration)?|trial|episode|traj(ectory)?|run)[ _.]?(id|no|number)?|id", re.I)
TIME = re.compile(r"(t|times?|time[ _]?stamps?)([ _.(\[]+[mµun]?s(ec(ond)?s?)?[.)\]]*)?", re.I)
STEP = re.compile(r"(time[ _]?)?step|sample|frame", re.I)
ROW_NUMBER = re.compile(r"(index|level_\d+|Unnamed: \d+)?")  # as pandas names it
POSITIONS = {"x", "y", "z"}


def read_demonstrations(
    file: str | PathLike[str],
    name: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    decimal: str | None = None,
    time: str | int | None = None,
    layout: str | None = None,
) -> list[Demonstration]:
    """The arguments are the keys of a study's `demonstrations`.

    `time` is the column or variable that holds the time, False for none, or None to look for one.
    """
    path = Path(file)
    time = False if str(time).lower() == "false" else time  # --config hands over strings
    if not is_table(path, header=header, index=index, decimal=decimal):
        demonstrations = from_arrays(path, name, time, layout)
    elif layout:
        raise ValueError(f"{path} is a table, which has a row for each sample. Drop `layout`.")
    else:
        demonstrations = from_table(read_table(path, decimal), header, index, time)
    for number, (outputs, times) in enumerate(demonstrations, 1):
        if times is not None and (times.shape != outputs.shape[:1] or (np.diff(times) <= 0).any()):
            raise ValueError(
                f"{path}: demonstration {number} needs a time for each sample, and later than the "
                "one before. Correct it, or if that is no time, add `time: false` beside `file`."
            )
    return demonstrations


# Demonstrations from a NumPy, MATLAB or NetCDF file: an array for each, or one stack of all.
#
# A layout gives the order of an array's axes by the letters of AXES, such as NTd. If the file does
# not settle it, the user is asked, and is offered the likeliest.

AXES = {"N": "demonstrations", "T": "samples", "d": "outputs"}


def from_arrays(
    path: Path, name: str | None, time: str | int | None, layout: str | None
) -> list[Demonstration]:
    stored, stored_time = load(path), None
    if isinstance(stored, dict):
        stored, stored_time = _select(path, stored, name, time)
    elif time:
        raise ValueError(f"{path} holds one array, and so no time. Drop `time`.")

    is_stack = not isinstance(stored, list)
    arrays = [as_array(f"A demonstration in {path}", array) for array in _listed(stored)]
    times = [np.squeeze(as_array(f"The time in {path}", t)) for t in _listed(stored_time)]
    layout = layout or _infer_layout(path, arrays, times, is_stack)
    if is_stack:
        outputs = list(_transposed(path, arrays[0], layout, "NTd"))
    else:
        outputs = [_transposed(path, array, layout, "Td") for array in arrays]

    if not times:
        return [(samples, None) for samples in outputs]
    if is_stack and times[0].ndim > 1:  # the times are stacked too
        times = list(times[0])
    elif is_stack or not isinstance(stored_time, list):  # all share them
        times *= len(outputs)
    if len(times) != len(outputs):
        raise ValueError(f"{path} needs one list of times, or one for each demonstration.")
    return list(zip(outputs, times, strict=True))


def _listed(stored: Any) -> list[Any]:
    return [] if stored is None else stored if isinstance(stored, list) else [stored]


def _select(
    path: Path, variables: dict[str, Any], name: str | None, time: str | int | None
) -> tuple[Any, Any]:
    """The demonstrations, as one array or a list, and any time that is stored beside them."""
    if name is None:
        candidates = {
            key: value
            for key, value in variables.items()
            if _is_array(value) and key != time and not TIME.fullmatch(key)
        }
        if len(candidates) != 1:
            return _one_per_variable(path, candidates), _time(path, variables, time)
        (name,) = candidates
    if "pos" in struct_fields(look_up(path, variables, name)):  # as in the LASA handwriting data
        name += ".pos"
    struct = "" if name in variables else name.rpartition(".")[0]
    siblings = struct_fields(look_up(path, variables, struct)) if struct else variables
    return look_up_array(path, variables, name), _time(path, siblings, time)


def _one_per_variable(path: Path, variables: dict[str, Any]) -> list[Any]:
    """Each variable as a demonstration, unless they are plainly something else."""
    if any(isinstance(value, dict | list) for value in variables.values()):
        raise ValueError(f"{path} has {', '.join(variables)}. Choose one with `name`.")
    if variables and {key.lower() for key in variables} <= POSITIONS:
        raise ValueError(
            f"{path} has an array for each output, {', '.join(variables)}. Stack them into one "
            "array of demonstrations, samples and outputs."
        )
    return list(variables.values())


def _time(path: Path, variables: dict[str, Any], time: str | int | None) -> Any:
    """The variable that `time` names, or by default the first that is named like a time."""
    if time is None:
        named_so = (value for key, value in variables.items() if TIME.fullmatch(key))
        return next(filter(_is_array, named_so), None)
    return look_up(path, variables, str(time)) if time else None


def _is_array(value: Any) -> bool:
    """Not a lone number or text, such as dt."""
    return isinstance(value, dict | list) or np.size(value) > 1


def _infer_layout(path: Path, arrays: list[Array], times: list[Array], is_stack: bool) -> str:
    shapes = [array.shape for array in arrays if array.ndim > 1]
    if not shapes:
        return "T"
    shape = shapes[0]
    if len(shape) > (3 if is_stack else 2):
        raise ValueError(
            f"{path} holds an array of shape {shape}. Save one array of demonstrations, samples "
            "and outputs, or choose it with `name`."
        )
    usual_axis = 1 if is_stack else 0
    samples_axis, has_evidence = _samples_axis(shapes, times, usual_axis)
    # NumPy's users stack along the first axis, and MATLAB's along any, most often the last.
    if is_stack:
        others = "dN" if is_matlab(path) and len(shape) == 3 else "Nd"[: len(shape) - 1]
        is_settled = samples_axis == usual_axis and not is_matlab(path)
    else:
        others, is_settled = "d", samples_axis == usual_axis or has_evidence
    layout = f"{others[:samples_axis]}T{others[samples_axis:]}"
    if is_settled:
        return layout
    sizes = " × ".join(f"{n} {AXES[axis]} ({axis})" for axis, n in zip(layout, shape, strict=True))
    raise ValueError(
        f"{path} does not say which axis is which. If it holds {sizes}, add `layout: {layout}` "
        "beside `file`. Otherwise put those letters in the order of its axes."
    )


def _samples_axis(
    shapes: list[tuple[int, ...]], times: list[Array], usual_axis: int
) -> tuple[int, bool]:
    """The likeliest axis of the samples, and whether there is evidence beyond its being longest.

    The evidence is that it is as long as the time, or that demonstrations differ in its length.
    """
    shape = shapes[0]
    longest = usual_axis if shape[usual_axis] == max(shape) else shape.index(max(shape))
    axes = [i for i, size in enumerate(shape) if times and size == times[0].size]
    if len(axes) != 1:
        axes = [i for i in {usual_axis, longest} if any(other[i] != shape[i] for other in shapes)]
    return axes[0] if len(axes) == 1 else longest, bool(axes)


def _transposed(path: Path, array: Array, layout: str, wanted: str) -> Array:
    """In the `wanted` layout. A single output may lack its axis, which MATLAB's readers drop."""
    axes = layout if array.ndim == len(layout) else layout.replace("d", "")
    if len(axes) != array.ndim or sorted(axes) not in (sorted(wanted), sorted(wanted[:-1])):
        raise ValueError(
            f"{path} holds an array of shape {array.shape}, and needs two or more demonstrations. "
            f"Any `layout` must have the letters {wanted}, in the order of its axes."
        )
    return array.transpose([axes.index(axis) for axis in wanted if axis in axes])


# Demonstrations from a table with a row for each sample.
#
# One column says which demonstration a row belongs to, some may hold the time or row numbers, and
# the others are the outputs.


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
