"""The differences between two output folders, as lines for reading."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from textwrap import shorten
from typing import Any

from pinklqr.pipeline.differences import Difference


def lines(differences: Sequence[Difference], tolerance: float) -> Iterator[str]:
    changes = [d for d in differences if d.kind != "version"]
    for file, in_file in groupby(changes, lambda d: d.file):
        yield file
        yield from (f"  {_line(d)}" for d in sorted(in_file, key=lambda d: d.kind == "number"))
    versions = sorted({f"{d.name} {d.old} → {d.new}" for d in differences if d.kind == "version"})
    if versions:
        yield f"Made with other versions: {', '.join(versions)}."
    files = len({change.file for change in changes})
    outcome = {0: "Nothing differs", 1: "1 file differs"}.get(files, f"{files} files differ")
    yield f"{outcome}, at a relative tolerance of {tolerance:g}."


def _line(change: Difference) -> str:
    if change.kind == "file":
        return f"only in {'OLD' if change.old else 'NEW'}"
    line = f"{change.kind} {change.name}: {_value(change.old)} → {_value(change.new)}"
    if change.relative:
        line += f", a relative change of {change.relative:.2g}"
    if change.at:
        line += f" at {change.at}; {change.differing:,} of {change.size:,} entries differ"
    return line


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return "absent" if value is None else shorten(str(value), 100, placeholder=" …")
