"""Files that appear whole or not at all, each stamped with what it was made from."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
STAMP = "pinklqr-stamp:"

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


def write_dataset(dataset: "xr.Dataset", path: Path) -> None:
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


def read_dataset(path: Path) -> "xr.Dataset":
    import xarray as xr

    return xr.load_dataset(path, engine="netcdf4")


def read_stamp(path: Path) -> str | None:
    """None for a file that is missing, damaged, or not ours."""
    try:
        if path.suffix == ".nc":
            from netCDF4 import Dataset

            with Dataset(path) as dataset:
                text = str(getattr(dataset, "stamp", "")).encode()
        else:
            text = path.read_bytes()
    except OSError:
        return None
    found = re.search(STAMP.encode() + rb"([0-9a-f]{24}-[0-9a-f]{24})", text)
    return found[1].decode() if found else None
