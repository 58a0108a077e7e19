"""What users see of a computation: short reprs, counts in words, and progress bars."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from time import monotonic
from typing import Any

import numpy as np

MOST_SHOWN = 6


def brief(value: Any) -> str:
    if not (isinstance(value, float | np.ndarray) or type(value) in (tuple, list)):
        return repr(value)
    array = np.asarray(value)
    if array.size > MOST_SHOWN:
        return f"<{'×'.join(map(str, array.shape))} array>"
    return f"[{', '.join(map(brief, array))}]" if array.ndim else f"{float(array):.6g}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as 1 action, or 2 actions."""
    return f"{count} {noun if count == 1 else plural or f'{noun}s'}"


def briefly(owner: object, *names: str, **values: Any) -> str:
    """`Class(name=value, …)`, with the owner's attributes `names` and then the further `values`."""
    shown = {name: getattr(owner, name) for name in names} | values
    return f"{type(owner).__name__}({', '.join(f'{k}={brief(v)}' for k, v in shown.items())})"


PATIENCE = 2.0  # seconds


def is_watched() -> bool:
    """Whether stderr is a terminal or a notebook, and not a log."""
    stream = type(sys.stderr).__module__
    return stream.startswith("ipykernel") or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def progress(what: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that is told how many are done. Short work never imports the bar."""
    began = monotonic()
    bar: Any = None

    def report(done: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(done - bar.n)
        elif monotonic() - began > PATIENCE and done != total and is_watched():
            from tqdm import tqdm

            bar = tqdm(desc=what, total=total, initial=done, unit="", leave=False, miniters=0)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()


def tracked[Item](items: Iterable[Item], what: str, total: int | None = None) -> Iterator[Item]:
    """The items, with a progress bar if they take long."""
    with progress(what, len(items) if isinstance(items, Sized) else total) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)
