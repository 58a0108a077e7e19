"""Tables of text, as NumPy, pandas, R, MATLAB and spreadsheets write them.

`read_table` splits a file into cells, labels.py takes off a header and an index, and
`Table.numbers` parses what is left.
"""

import re
from dataclasses import dataclass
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
