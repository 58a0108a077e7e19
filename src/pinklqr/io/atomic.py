"""Files that appear whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomically(path: Path, before_rename: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for leftover in path.parent.glob(f".{path.name}.*.pinklqr-partial"):
        leftover.unlink(missing_ok=True)
    partial = path.with_name(f".{path.name}.{uuid4().hex[:8]}.pinklqr-partial")
    try:
        yield partial
        with partial.open("rb+") as stream:
            os.fsync(stream.fileno())
        before_rename()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
