"""The differences between two output folders, as lines for reading."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from textwrap import shorten
from typing import Any

from pinklqr.pipeline.differences import Difference


def lines(found: Sequence[Difference], tolerance: float) -> Iterator[str]:
    changes = [one for one in found if one.kind != "version"]
    for file, own in groupby(changes, lambda one: one.file):
        yield file
        yield from (f"  {_line(one)}" for one in sorted(own, key=lambda one: one.kind == "number"))
    versions = sorted({f"{d.name} {d.old} → {d.new}" for d in found if d.kind == "version"})
    if versions:
        yield f"Made with other versions: {', '.join(versions)}."
    files = len({one.file for one in changes})
    outcome = (
        f"{files} file{' differs' if files == 1 else 's differ'}" if files else "Nothing differs"
    )
    yield f"{outcome}, at a relative tolerance of {tolerance:g}."


def _line(one: Difference) -> str:
    if one.kind == "file":
        return f"only in {'OLD' if one.old else 'NEW'}"
    line = f"{one.kind} {one.name}: {_value(one.old)} → {_value(one.new)}"
    line += f", a relative change of {one.relative:.2g}" if one.relative else ""
    return line + (
        f" at {one.at}; {one.differing:,} of {one.size:,} entries differ" if one.at else ""
    )


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return "absent" if value is None else shorten(str(value), 100, placeholder=" …")
