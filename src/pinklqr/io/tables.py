"""Tables of text, as NumPy, pandas, R, MATLAB and spreadsheets write them.

`read_table` splits a file into cells, `without_labels` takes off a header and an index, and
`Table.numbers` parses what is left.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array

TABLES = (".csv", ".tsv", ".txt")
SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]{3,}[!?]|#{2,}(?=[,;\t]))")  # such as #DIV/0!
THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")  # such as 1,250
STARTS_AS_NUMBER = re.compile(r"[-+]?\.?\d\S*")  # such as 5%
WORDS = {"true": "1", "false": "0", "na": "nan"}


@dataclass(frozen=True)
class Table:
    """The cells stay text, since a label is written 1 where pandas and NumPy write a float 1.0."""

    path: Path
    separator: str | None  # None for spaces
    decimal: str | None  # the decimal mark, if the user stated it
    lines: dict[int, str]  # the text of each row, by its line number in the file
    cells: NDArray[Any]  # (rows, columns)
    names: list[str] | None  # of the columns
    commented_names: list[str]  # the line above the rows, where np.savetxt puts the names

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    @property
    def first_line(self) -> int:
        return min(self.lines)

    def numbers(self, columns: list[int] | None = None) -> Array:
        """The values in these columns, by default in all."""
        cells = self.cells if columns is None else self.cells[:, columns]
        decimal = self.decimal or self._decimal_mark(cells)
        rows = zip(self.lines, cells, strict=True)
        return np.array([[self._parse(cell, line, decimal) for cell in row] for line, row in rows])

    def _decimal_mark(self, cells: NDArray[Any]) -> str:
        with_comma = [cell for cell in cells.flat if "," in cell and is_number(cell)]
        if with_comma and self.separator != ";" and all(map(THOUSANDS.fullmatch, with_comma)):
            raise ValueError(
                f"{self.path}: {with_comma[0]} may have a decimal comma or a thousands separator. "
                'Add `decimal: ","` beside `file`, or save it without thousands separators.'
            )
        return "," if with_comma else "."

    def _parse(self, cell: str, line: int, decimal: str) -> float:
        if not cell:
            fault = "the rows differ in length, or a cell is empty. Fill every cell."
        elif (value := _number(cell)) is None:
            fault = f"{cell!r} is not a number. Correct that cell."
        elif ("," if decimal == "." else ".") in cell:
            fault = (
                f"{cell} does not go with the decimal mark {decimal!r}. Use one decimal mark, and "
                "no thousands separators."
            )
        else:
            return value
        raise ValueError(f"{self.path}, line {line}: {fault}")


def read_table(path: Path, decimal: str | None = None) -> Table:
    """The rows of a file from the first that holds a number. Those above are titles or names."""
    all_lines = dict(enumerate(_read_text(path).splitlines(), 1))
    lines = {i: line for i, line in all_lines.items() if uncommented(line).strip(",;\t ")}
    separator = _separator([uncommented(line) for line in lines.values()], decimal)
    rows = {i: split(line, separator) for i, line in lines.items()}

    start = next((i for i, row in rows.items() if _holds_numbers(row)), None)
    if start is None:
        raise ValueError(f"{path} is empty of numbers. It needs a row for each sample or entry.")
    above = [row for i, row in rows.items() if i < start]
    body = {i: line for i, line in lines.items() if i >= start}

    width = max(len(rows[i]) for i in body)
    if above and separator and body[start].endswith(separator):  # a named column may be empty
        width = max(width, min(len(above[-1]), body[start].count(separator) + 1))
    cells = np.array([rows[i] + [""] * (width - len(rows[i])) for i in body], dtype=object)

    # R's write.table has no name for the index, and so one name too few.
    names = next((row for size in (width, width - 1) for row in above if len(row) == size), None)
    comment = all_lines.get(start - 1, "").replace("#", "").strip()
    commented_names = re.split(rf"\s*{separator or ' '}\s*", comment)
    return Table(path, separator, decimal, body, cells, names, commented_names)


def uncommented(line: str) -> str:
    return line.split("#")[0]


def split(line: str, separator: str | None) -> list[str]:
    """The cells of a line, without quotes, a comment, or empty cells at its end."""
    row = np.loadtxt([line], object, delimiter=separator, quotechar='"', ndmin=1)
    cells = [cell.strip().strip('"') for cell in row]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    return _number(cell) is not None


def _number(cell: str) -> float | None:
    try:
        return float(WORDS.get(cell.lower(), cell).replace(",", "."))
    except ValueError:
        return None


def _read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig").replace("−", "-")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    if error := SPREADSHEET_ERROR.search(text):  # which would pass for a comment
        raise ValueError(f"{path} holds the spreadsheet error {error[0]}. Correct that cell.")
    return text


def _separator(lines: list[str], decimal: str | None) -> str | None:
    """The mark between cells, or None for spaces."""
    text = "".join(lines)
    # A decimal comma can also be the separator only if cells are quoted.
    marks = ";\t" if decimal == "," and not re.search(r'",|,"', text) else ";\t,"
    for sample in (*lines[-1:], text):  # the last line first, since a title may hold any mark
        for mark in marks:
            if mark in sample:
                return mark
    return None


def _holds_numbers(row: list[str]) -> bool:
    """A lone cell such as 5% counts: it is a mistyped number, and no title."""
    return any(map(is_number, row)) or bool(len(row) == 1 and STARTS_AS_NUMBER.fullmatch(row[0]))


# A table's header and index, which can look like data: pandas labels rows and columns 0, 1, …
#
# Every reading that the file allows is listed, and those that do not fit the caller's purpose are
# dropped. If several are left, the user is asked. Nothing is guessed.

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
