"""Files that appear whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from pinklqr.datasets import Dataset, is_intact, upgraded

FORMAT_VERSION = 1

# HDF5's locks fail on some cluster file systems, and files here are never written in place.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")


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


def write_dataset(dataset: Dataset, path: Path) -> None:
    # Only variables with missing values get a fill value, so that the header tells which those are.
    encoding = {
        name: {"_FillValue": None}
        for name, values in dataset.variables.items()
        if values.dtype.kind == "f" and not values.isnull().any()
    }
    try:
        dataset.to_netcdf(path, engine="netcdf4", encoding=encoding)
    except RuntimeError as error:  # how the NetCDF library reports a failed write
        raise OSError(f"Writing failed ({error}). Is the disk full?") from None


def read_dataset(path: Path) -> Dataset:
    import xarray

    return upgraded(xarray.load_dataset(path, engine="netcdf4"))


def read_intact(path: Path) -> Dataset:
    if not is_intact(found := read_dataset(path)):
        raise ValueError(f"The numbers in {path} fail their checksum. Delete that file.")
    return found
