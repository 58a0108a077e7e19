"""An answer in the form that was asked for."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from pinklqr.cli import tables
from pinklqr.cli.answers import Answer, task_lines
from pinklqr.cli.rows import Row


def printer(
    as_json: bool, as_csv: bool, as_latex: bool
) -> Callable[[Any, Iterator[str], Iterator[Row]], None]:
    """It is given an answer as data, as lines and as rows, and prints one of them."""
    if as_json + as_csv + as_latex > 1:
        raise ValueError("Choose one of --json, --csv and --latex.")

    def show(data: Any, lines: Iterator[str], rows: Iterator[Row]) -> None:
        if as_csv or as_latex:
            print((tables.as_csv if as_csv else tables.as_latex)(list(rows)))
        else:
            print(json.dumps(data, allow_nan=False) if as_json else "\n".join(lines))

    return show


def blocks(found: dict[str, Answer], lines: Callable[[Answer], Iterator[str]]) -> Iterator[str]:
    for i, (name, answer) in enumerate(found.items()):
        yield "\n" * bool(i) + f"{name}: {answer['setting']}"
        yield from (f"  {line}" for line in (*task_lines(answer), *lines(answer)))


def system_rows(found: dict[str, Answer], rows: Callable[[Answer], Iterator[Row]]) -> Iterator[Row]:
    return ({"system": name} | row for name, answer in found.items() for row in rows(answer))
