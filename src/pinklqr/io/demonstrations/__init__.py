"""Demonstrations from a file, which is a table of text or holds arrays."""

from os import PathLike
from pathlib import Path

import numpy as np

from pinklqr.io.arrays import is_table
from pinklqr.io.demonstrations.from_arrays import from_arrays
from pinklqr.io.demonstrations.from_table import from_table
from pinklqr.io.demonstrations.names import Demonstration as Demonstration
from pinklqr.io.tables import read_table


def read_demonstrations(
    file: str | PathLike[str],
    name: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    decimal: str | None = None,
    time: str | int | None = None,
    layout: str | None = None,
) -> list[Demonstration]:
    """The arguments are the keys of a study's `demonstrations`.

    `time` is the column or variable that holds the time, False for none, or None to look for one.
    """
    path = Path(file)
    time = False if str(time).lower() == "false" else time  # --config hands over strings
    if not is_table(path, header=header, index=index, decimal=decimal):
        demonstrations = from_arrays(path, name, time, layout)
    elif layout:
        raise ValueError(f"{path} is a table, which has a row for each sample. Drop `layout`.")
    else:
        demonstrations = from_table(read_table(path, decimal), header, index, time)
    for number, (outputs, times) in enumerate(demonstrations, 1):
        if times is not None and (times.shape != outputs.shape[:1] or (np.diff(times) <= 0).any()):
            raise ValueError(
                f"{path}: demonstration {number} needs a time for each sample, and later than the "
                "one before. Correct it, or if that is no time, add `time: false` beside `file`."
            )
    return demonstrations
