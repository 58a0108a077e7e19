"""Tables of text. What a file leaves open about its header and index is asked, never guessed."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array

TABLES = (".csv", ".tsv", ".txt")
SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]{3,}[!?]|#{2,}(?=[,;\t]))")
THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
UNNAMED = re.compile(r"(Unnamed: \d+)?")  # pandas names an index so once it has read it as data
WORDS = {"true": "1", "false": "0", "na": "nan"}


@dataclass(frozen=True)
class Table:
    """The cells as text, since a label is written 1 where pandas and NumPy write a float 1.0."""

    path: Path
    separator: str | None
    decimal: str | None
    lines: dict[int, str]  # those of the rows, by their numbers in the file
    cells: NDArray[Any]
    names: list[str] | None  # of the columns
    comment: str  # the line above the rows, where np.savetxt puts the names
    header: bool = False  # whether a row of numbers was taken for the header
    index: bool = False

    def numbers(self, columns: list[int] | None = None) -> Array:
        cells = self.cells if columns is None else self.cells[:, columns]
        commas = [cell for cell in cells.flat if "," in cell and _number(cell) is not None]
        unsettled = self.decimal is None and self.separator != ";"
        if commas and unsettled and all(map(THOUSANDS.fullmatch, commas)):
            raise ValueError(
                f"{self.path}: {commas[0]} may have a decimal comma or a thousands separator. "
                'Add `decimal: ","` beside `file`, or save it without thousands separators.'
            )
        decimal = self.decimal or ("," if commas else ".")
        values = np.empty(cells.shape)
        for i, line in enumerate(self.lines):
            for j, cell in enumerate(cells[i]):
                where = f"{self.path}, line {line}"
                if not cell:
                    raise ValueError(
                        f"{where}: the rows differ in length, or a cell is empty. Fill every cell."
                    )
                if (value := _number(cell)) is None:
                    raise ValueError(f"{where}: {cell!r} is not a number. Correct that cell.")
                if ("," if decimal == "." else ".") in cell:
                    raise ValueError(
                        f"{where}: {cell} does not go with the decimal mark {decimal!r}. Use one "
                        "decimal mark, and no thousands separators."
                    )
                values[i, j] = value
        return values


def read_table(path: Path, decimal: str | None = None) -> Table:
    """The rows of a file below any titles and names."""
    try:
        text = path.read_text(encoding="utf-8-sig").replace("−", "-")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    if error := SPREADSHEET_ERROR.search(text):  # which would pass for a comment
        raise ValueError(f"{path} holds the spreadsheet error {error[0]}. Correct that cell.")
    every = dict(enumerate(text.splitlines(), 1))
    lines = {i: line for i, line in every.items() if line.split("#")[0].strip(",;\t ")}
    separator = _separator([line.split("#")[0] for line in lines.values()], decimal)
    rows = {i: _split(line, separator) for i, line in lines.items()}

    start = next((i for i in rows if _holds_numbers(rows[i])), None)
    if start is None:
        raise ValueError(f"{path} is empty of numbers. It needs a row for each sample or entry.")
    lines = {i: line for i, line in lines.items() if i >= start}
    above = [row for i, row in rows.items() if i < start]
    width = max(len(rows[i]) for i in lines)
    if above and separator and lines[start].endswith(separator):  # a named column may be empty
        width = max(width, min(len(above[-1]), lines[start].count(separator) + 1))
    cells = np.array([rows[i] + [""] * (width - len(rows[i])) for i in lines], dtype=object)
    # R's write.table has no name for the index.
    names = next((row for size in (width, width - 1) for row in above if len(row) == size), None)
    comment = every.get(start - 1, "").replace("#", "").strip()
    return Table(path, separator, decimal, lines, cells, names, comment)


def _holds_numbers(row: list[str]) -> bool:
    """A lone cell such as 5% is a mistyped number, and no title."""
    is_mistyped = len(row) == 1 and re.fullmatch(r"[-+]?\.?\d\S*", row[0])
    return bool(is_mistyped) or any(_number(cell) is not None for cell in row)


def _separator(lines: list[str], decimal: str | None) -> str | None:
    """None stands for spaces. The last line comes first, since a title may hold any mark."""
    body = "".join(lines)
    marks = ";\t" if decimal == "," and not re.search(r'",|,"', body) else ";\t,"
    return next((mark for text in (*lines[-1:], body) for mark in marks if mark in text), None)


def _split(line: str, separator: str | None) -> list[str]:
    row = np.loadtxt([line], object, delimiter=separator, quotechar='"', ndmin=1)
    cells = [cell.strip().strip('"') for cell in row]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    try:
        return float(WORDS.get(cell.lower(), cell).replace(",", "."))
    except ValueError:
        return None


def without_labels(
    table: Table,
    fits: Callable[[Table], bool],
    header: bool | None,
    index: bool | None,
    grouped: bool = False,
) -> Table:
    """The table less its header and index. Of the readings that the file and those two keys
    allow, it is the one that `fits`. If rows are `grouped`, a first column that repeats is data."""
    readings = [
        body for headed in _by_header(table, header) for body in _by_index(headed, index, grouped)
    ]
    fitting = [reading for reading in readings if fits(reading)]
    if len({reading.header for reading in fitting}) > 1:
        raise ValueError(
            f"{table.path}, line {min(table.lines)}: this may be data, or the header that pandas "
            "gives unnamed columns. Beside `file`, add `header: true` to skip it, or "
            "`header: false` if it is data."
        )
    if len(fitting) > 1:
        raise ValueError(
            f"{table.path}: the first column ({', '.join(fitting[0].cells[:3, 0])}, …) may be data "
            "or an index. Beside `file`, add `index: true` to skip it, or `index: false` if it is "
            "data."
        )
    return (fitting or readings)[0]  # with none, the caller says what is wrong


def _by_header(table: Table, header: bool | None) -> list[Table]:
    """The readings of a first row that holds numbers."""
    first, below = list(table.cells[0]), table.cells[1:]
    if header is False or not len(below) or len(table.names or ()) == len(first):
        return [table]
    lines = dict(list(table.lines.items())[1:])
    names = _split(table.lines[min(table.lines)], table.separator)
    headed = replace(table, lines=lines, cells=below, names=names, header=True)
    if header:
        return [headed]
    numbered = [cell for cell in first if _number(cell) is not None]
    if not (numbered and _counts(numbered, 0)):
        return [table]
    # Beside a name or a gap these are no data, unless each row starts with a name.
    named_rows = first[0] and _are_text(table.cells[:, 0])
    return [table, headed] if len(numbered) + bool(named_rows) == len(first) else [headed]


def _by_index(table: Table, index: bool | None, grouped: bool) -> list[Table]:
    """The readings of the first column."""
    column, width = table.cells[:, 0], table.cells.shape[1]
    names = table.names or []
    named = len(names) == width
    noted = re.split(rf"\s*{table.separator or ' '}\s*", table.comment)
    plain = replace(table, names=names if named else noted if len(noted) == width else None)
    if index is False or width == 1:
        return [plain]
    unnamed = named and bool(UNNAMED.fullmatch(names[0]))
    # An index has as many levels as there are columns without a name.
    levels = next((j for j in range(1, width) if not unnamed or not UNNAMED.fullmatch(names[j])), 1)
    rest = names[levels - width :] or None
    indexed = replace(table, cells=table.cells[:, levels:], names=rest, index=True)
    if index:
        return [indexed]
    if grouped and len(set(column[:2])) == 1:
        return [plain]
    counts = _counts(column, 0) or _counts(column, 1)
    # R quotes the names of rows, and no numbers.
    quoted = all(re.match(r'"\d+"\W[^"]', line) for line in table.lines.values())
    if _are_text(column) or quoted or (unnamed and (counts or grouped)):
        return [indexed]
    return [plain, indexed] if unnamed or (counts and len(column) > 1) else [plain]


def _counts(cells: Iterable[str], start: int) -> bool:
    return all(cell == str(i) for i, cell in enumerate(cells, start))


def _are_text(cells: Iterable[str]) -> bool:
    return all(cell and _number(cell) is None for cell in cells)
