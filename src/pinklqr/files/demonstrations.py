"""Demonstrations from a file."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr.files.matrices import read_arrays, read_matrix


def read_demonstrations(file: str | PathLike[str], name: str | None = None) -> list[Any]:
    """One array of them all, one array each in a .npz or .mat file, or a table with a row per
    sample whose first column numbers the demonstration."""
    path = Path(file)
    if path.suffix.lower() in (".npz", ".mat") and path.is_file() and name is None:
        arrays = list(read_arrays(path).values())
        return arrays if len(arrays) != 1 else list(arrays[0])
    found = read_matrix(path, "demonstrations", name)
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return list(found)
    table = np.atleast_2d(found) if np.size(found) else np.zeros((1, 1))
    numbers, counts = np.unique(table[:, 0], return_counts=True)
    if (
        table.shape[1] < 2
        or (numbers % 1).any()
        or np.count_nonzero(np.diff(table[:, 0])) >= len(counts)
        or counts.min() < 2
    ):
        raise ValueError(
            f"{path} needs a row for each sample, one demonstration after another. Its first "
            "column is the demonstration's number, and the others are the outputs, without a time."
        )
    return [table[table[:, 0] == number, 1:] for number in numbers]
