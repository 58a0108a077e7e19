"""A table's header and index, which can look like data: pandas labels rows and columns 0, 1, …

Every reading that the file allows is listed, and those that do not fit the caller's purpose are
dropped. If several are left, the user is asked. Nothing is guessed.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from pinklqr.io.tables import Table, is_number, split

UNNAMED = re.compile(r"(Unnamed: \d+)?")  # pandas names an index so once it has read it as data
QUOTED_ROW_NAME = re.compile(r'"\d+"\W[^"]')  # R quotes the names of rows, and no numbers


def without_labels(
    table: Table,
    fits: Callable[[Table], bool],
    header: bool | None,
    index: bool | None,
    grouped: bool = False,
) -> Table:
    """The one reading of the table that `fits`, less any header and index.

    `header` and `index` are the user's word, or None. If rows are `grouped`, a first column that
    repeats is data. If no reading fits, the first is returned, for the caller to say what is wrong.
    """
    readings = [
        reading
        for headless in _header_readings(table, header)
        for reading in _index_readings(headless, index, grouped)
    ]
    fitting = list(filter(fits, readings))
    if len({reading.first_line for reading in fitting}) > 1:
        raise ValueError(
            f"{table.path}, line {table.first_line}: this may be data, or the header that pandas "
            "gives unnamed columns. Beside `file`, add `header: true` to skip it, or "
            "`header: false` if it is data."
        )
    if len(fitting) > 1:
        raise ValueError(
            f"{table.path}: the first column ({', '.join(fitting[0].cells[:3, 0])}, …) may be data "
            "or an index. Beside `file`, add `index: true` to skip it, or `index: false` if it is "
            "data."
        )
    return (fitting or readings)[0]


def _header_readings(table: Table, header: bool | None) -> list[Table]:
    """The first row, which holds numbers, as data, as a header, or as either."""
    if header is False or len(table.cells) == 1 or _has_all_names(table):
        return [table]
    (_, first_line), *other_lines = table.lines.items()
    names = split(first_line, table.separator)
    as_header = replace(table, lines=dict(other_lines), cells=table.cells[1:], names=names)
    if header:
        return [as_header]
    numbers = list(filter(is_number, table.cells[0]))
    if not (numbers and _count_from(0, numbers)):
        return [table]
    # Beside a name or a gap, 0, 1, … are no data, unless every row starts with a name.
    row_names = 1 if _are_text(table.cells[:, 0]) else 0
    return [table, as_header] if row_names + len(numbers) == table.width else [as_header]


def _index_readings(table: Table, index: bool | None, grouped: bool) -> list[Table]:
    """The first column as data, as an index, or as either."""
    as_data = table
    if not _has_all_names(table):
        names = table.commented_names
        as_data = replace(table, names=names if len(names) == table.width else None)
    if index is False or table.width == 1:
        return [as_data]
    as_index, column = _without_index(table), table.cells[:, 0]
    if index:
        return [as_index]
    if grouped and len(set(column[:2])) == 1:
        return [as_data]
    is_unnamed = _unnamed_columns(table) > 0
    counts = _count_from(0, column) or _count_from(1, column)
    is_quoted = all(map(QUOTED_ROW_NAME.match, table.lines.values()))
    if _are_text(column) or is_quoted or (is_unnamed and (counts or grouped)):
        return [as_index]
    if is_unnamed or (counts and len(column) > 1):
        return [as_data, as_index]
    return [as_data]


def _without_index(table: Table) -> Table:
    """An index has a level for each leading column without a name, and at least one."""
    unnamed = _unnamed_columns(table)
    cells = table.cells[:, unnamed if 0 < unnamed < table.width else 1 :]
    return replace(table, cells=cells, names=table.names and table.names[-cells.shape[1] :])


def _has_all_names(table: Table) -> bool:
    return len(table.names or ()) == table.width


def _unnamed_columns(table: Table) -> int:
    """How many leading columns a full header leaves without a name."""
    names = table.names if table.names and _has_all_names(table) else []
    return next((j for j, name in enumerate(names) if not UNNAMED.fullmatch(name)), len(names))


def _count_from(start: int, cells: Iterable[str]) -> bool:
    return all(cell == str(i) for i, cell in enumerate(cells, start))


def _are_text(cells: Iterable[str]) -> bool:
    return all(cell and not is_number(cell) for cell in cells)
