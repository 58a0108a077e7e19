"""A progress bar for loops that turn out to be long, where someone is watching."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

PATIENCE = 2.0  # seconds
Item = TypeVar("Item")


def is_watched() -> bool:
    """In a terminal or a notebook, and not in a log."""
    stream = type(sys.stderr).__module__
    return stream.startswith("ipykernel") or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def progress(what: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that is told how many are done. Short work never imports the bar."""
    began, bars = monotonic(), list[Any]()

    def report(done: int) -> None:
        if bars:
            bars[0].update(done - bars[0].n)
        elif monotonic() - began > PATIENCE and done != total and is_watched():
            from tqdm import tqdm

            bars.append(
                tqdm(desc=what, total=total, initial=done, unit="", leave=False, miniters=0)
            )

    try:
        yield report
    finally:
        for bar in bars:
            bar.close()


def tracked(items: Iterable[Item], what: str, total: int | None = None) -> Iterator[Item]:
    with progress(what, len(items) if isinstance(items, Sized) else total) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)
