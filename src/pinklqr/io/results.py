"""Result files: writing and reading them, their checksum, and the problem that they state."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.model.fields import FIELDS
from pinklqr.model.hardware import in_words
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius, stability

if TYPE_CHECKING:
    from xarray import Dataset as Dataset
else:
    Dataset = Any  # xarray is slow to import, and reading a study must not wait for it

FORMAT_VERSION = 1

# HDF5's locks fail on some cluster file systems, and files here are never written in place.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")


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
    """The dataset, unless its numbers were changed after it was written."""
    if not is_intact(dataset := read_dataset(path)):
        raise ValueError(f"The numbers in {path} fail their checksum. Delete that file.")
    return dataset


def setting_attrs(problem: Problem, gain_source: str | None) -> dict[str, str]:
    """`setting`, a line on the gain and the problem, with its `start` and `gain_source`."""
    start = _describe_start(problem)
    discount = f"γ = {problem.discount:g}" if problem.discount < 1 else None
    parts = [gain_source, start, f"T = {problem.horizon}", discount, *in_words(problem)]
    parts.append("clipped once" * problem.clips_once)
    line = ", ".join(filter(None, parts))
    return {"setting": line, "start": start} | ({"gain_source": gain_source} if gain_source else {})


def _describe_start(problem: Problem) -> str:
    n = problem.plant_states
    mean, covariance = problem.s0_mean[:n], problem.s0_cov[:n, :n]
    if not mean.any():
        centre = "0"
    elif n <= 6:
        centre = f"({', '.join(f'{value:g}' for value in mean)})"
    else:
        centre = f"μ with |μ| = {np.linalg.norm(mean):.3g}"
    if not covariance.any():
        return f"s₀ = {centre}"
    if np.array_equal(covariance, covariance[0, 0] * np.eye(n)):
        return f"s₀ ~ N({centre}, {'' if covariance[0, 0] == 1 else f'{covariance[0, 0]:g} '}I)"
    return f"s₀ ~ N({centre}, Σ₀ with trace {np.trace(covariance):.3g})"


def upgraded(dataset: Dataset) -> Dataset:
    """A stored result with the attributes that earlier releases did not write."""
    if {"action_limits", "episode_risk"} <= dataset.keys() and "risk_episodes" not in dataset:
        return dataset.assign_attrs(outdated="Its risks ignore clipping: recompute this result")
    if {"action_limits", "episode_risk"} <= dataset.keys() and "clips_once" not in dataset.attrs:
        note = "Its risks do not hold for a bounded policy, as in TD3: recompute this result"
        return dataset.assign_attrs(clips_once=1, outdated=note)
    if "G" not in dataset or "setting" not in dataset.attrs or "start" in dataset.attrs:
        return dataset
    problem, line = stored_problem(dataset), dataset.attrs["setting"]
    attrs: dict[str, Any] = setting_attrs(problem, line.split(",")[0] if "K" in dataset else None)
    attrs |= loop_attrs(problem, dataset["K"].values) if "K" in dataset else {}
    return dataset.assign_attrs(attrs | dataset.attrs)


def loop_attrs(problem: Problem, K: ArrayLike) -> dict[str, Any]:
    """The closed loop's spectral radius and stability under K, as every output states them."""
    radius = loop_radius(problem.system, K)
    return {"spectral_radius": radius, "stability": stability(radius)}


def stored_problem(dataset: Dataset, names: Iterable[str] = FIELDS) -> Problem:
    """The problem that a result was computed for, from these of its fields."""
    stored = dataset.attrs | {name: array.values for name, array in dataset.data_vars.items()}
    fields: dict[str, Any] = {name: stored[name] for name in names if name in stored}
    plant_states = len(fields["G"]) - fields.get("memory", 0)
    return Problem(**fields, state_names=dataset["state"].values[:plant_states].tolist())


def space_attr(of: str | Sequence[str]) -> str:
    """What a coverage is of, as an attribute: a list of state names is JSON."""
    is_space = of in ("states", "states_and_actions")
    return str(of) if is_space else json.dumps(np.ravel(of).tolist(), ensure_ascii=False)


def stored_space(attr: str) -> str | list[str]:
    """The inverse of `space_attr`."""
    return json.loads(attr) if attr.startswith("[") else attr


def checksum(dataset: Dataset) -> str:
    """SHA-256 over each numeric variable's name and little-endian doubles, in order of name."""
    digest = hashlib.sha256()
    for name in sorted(map(str, dataset.variables)):
        values = dataset[name].values
        if values.dtype.kind in "biuf":
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(values, dtype="<f8").data)
    return digest.hexdigest()


def is_intact(dataset: Dataset) -> bool:
    """Whether its numbers are those that it was made with."""
    return bool(dataset.attrs.get("checksum") == checksum(dataset))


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
