"""A progress bar for loops that turn out to be long, where someone is watching."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from time import monotonic
from typing import Any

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
