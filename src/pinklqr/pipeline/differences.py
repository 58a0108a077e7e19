"""Which settings and numbers differ between two output folders."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pinklqr.io.results import read_intact
from pinklqr.model.fields import ARRAYS
from pinklqr.pipeline.stamps import read_stamps

SETTINGS = {*ARRAYS, "K"}  # variables that a result was computed from
# These say how a file was made, or repeat in words what is compared exactly.
UNCOMPARED = {"stamp", "checksum", "versions", "title", "model", "setting", "start", "risk_note"}
UNCOMPARED |= {"spectral_radius", "why_not_stable", "pink_noise_rl", "caveat", "settings"}
BY_POSITION = ("state", "action", "output")  # as the rows and columns of matrices are
SMALL = 1e-6  # an entry below this share of its variable's largest is judged against that share


class Difference(NamedTuple):
    """`kind` is file, setting, axis, number or version. For an array, `old` and `new` are its
    entry `at` the largest `relative` change, and `differing` of `size` entries differ."""

    file: str
    kind: str
    name: str
    old: Any
    new: Any
    relative: float | None = None
    at: str = ""
    differing: int | None = None
    size: int | None = None


def differences(old: Path, new: Path, tolerance: float) -> Iterator[Difference]:
    before, after = _results(old), _results(new)
    for name in sorted(before.keys() | after.keys()):
        if name in before and name in after:
            first, second = _read(before[name]), _read(after[name])
            yield from (Difference(name, *fields) for fields in _between(first, second, tolerance))
        else:
            there = ("present" if name in files else None for files in (before, after))
            yield Difference(name, "file", "", next(there), next(there))


def _results(folder: Path) -> dict[str, Path]:
    results = folder / "results" if (folder / "results").is_dir() else folder
    paths = [p for p in (*results.glob("*.nc"), *results.glob("*/*.nc")) if ".kept" not in p.name]
    if not paths:
        raise ValueError(f"{folder} holds no results. Name the folder that was given to --out.")
    for path, stamp in read_stamps(map(str, paths)).items():
        if stamp is None:
            raise ValueError(f"{path} is damaged, or was not written by pinklqr.")
    return {path.relative_to(results).as_posix(): path for path in paths}


def _read(path: Path) -> xr.Dataset:
    dataset = read_intact(path)
    if "verdict" not in dataset:
        return dataset
    # A table's numbers are rounding and chance, so its verdicts stand for it.
    subject = dataset["claim"] if "claim" in dataset else dataset["file"] + ": " + dataset["check"]
    verdicts = dataset["verdict"].assign_coords(row=subject.values).drop_duplicates("row")
    return xr.Dataset({"verdict": verdicts}, attrs={"versions": dataset.attrs["versions"]})


def _between(old: xr.Dataset, new: xr.Dataset, tolerance: float) -> Iterator[tuple[Any, ...]]:
    yield from _settings(old, new, tolerance)
    for axis in sorted({*map(str, old.sizes)} & {*map(str, new.sizes)}):
        a, b = old[axis].values.tolist(), new[axis].values.tolist()
        if a != b:
            yield "axis", axis, _only(a, b), _only(b, a)
            if axis in BY_POSITION or axis not in old.coords or axis not in new.coords:
                old, new = (d.isel({axis: slice(min(len(a), len(b)))}) for d in (old, new))
                new = new.assign_coords({axis: old[axis]}) if axis in old.coords else new
    old, new = xr.align(old, new, join="inner", copy=False)
    for name in dict.fromkeys(map(str, [*old.data_vars, *new.data_vars])):
        kind = "setting" if name in SETTINGS else "number"
        if name not in old or name not in new or old[name].dims != new[name].dims:
            yield kind, name, *(_shape(d[name]) if name in d else None for d in (old, new))
        elif name == "scheme_noise":
            texts = (dict(zip(d["scheme"].values, d[name].values, strict=True)) for d in (old, new))
            yield from _keys(_flat({name: next(texts)}), _flat({name: next(texts)}), tolerance)
        elif change := _largest_change(old[name], new[name], tolerance):
            yield kind, name, *change


def _settings(old: xr.Dataset, new: xr.Dataset, tolerance: float) -> Iterator[tuple[Any, ...]]:
    made = [dict(v.split() for v in d.attrs["versions"].split(", ")) for d in (old, new)]
    for name in made[0].keys() & made[1].keys():
        if made[0][name] != made[1][name]:
            yield "version", name, made[0][name], made[1][name]
    # The job's own settings add those that have no attribute, variable or axis in the file.
    keys, has_settings = [], "settings" in old.attrs and "settings" in new.attrs
    shown = {*old.attrs, *new.attrs, *old.variables, *new.variables} - UNCOMPARED
    for dataset in (old, new):
        attrs = {key: value for key, value in dataset.attrs.items() if key not in UNCOMPARED}
        settings = json.loads(dataset.attrs["settings"]) if has_settings else {}
        keys.append(_flat({k: v for k, v in settings.items() if k not in shown} | attrs))
    yield from _keys(keys[0], keys[1], tolerance)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, str) and value.startswith('{"'):
            value = json.loads(value)
        is_nested, name = isinstance(value, dict), f"{prefix}{key}"
        flat |= _flat(value, f"{name}.") if is_nested else {name: _for_json(value)}
    return flat


def _keys(
    old: Mapping[str, Any], new: Mapping[str, Any], tolerance: float
) -> Iterator[tuple[Any, ...]]:
    for key in dict.fromkeys([*old, *new]):
        a, b = old.get(key), new.get(key)
        if a == b:
            continue
        first, second = (xr.DataArray(np.array(value)) for value in (a, b))
        if first.shape != second.shape or not first.dtype.kind == second.dtype.kind == "f":
            yield "setting", key, a, b
        elif change := _largest_change(first, second, tolerance):
            yield "setting", key, *change


def _largest_change(old: xr.DataArray, new: xr.DataArray, tolerance: float) -> tuple[Any, ...]:
    a, b = old.values, new.values
    relative = (a != b).astype(float)
    if is_real := a.dtype.kind == b.dtype.kind == "f":
        with np.errstate(all="ignore"):
            size = np.maximum(np.abs(a), np.abs(b))
            size = np.maximum(size, SMALL * np.max(size, where=np.isfinite(size), initial=0))
            same = (a == b) | (np.isnan(a) & np.isnan(b))
            relative = np.where(same, 0, np.nan_to_num(np.abs(a - b) / size, nan=np.inf))
    if not (count := int(np.sum(relative > (tolerance if is_real else 0)))):
        return ()
    worst = np.unravel_index(relative.argmax(), relative.shape)
    at = ", ".join(f"{d} = {old[d].values[i]}" for d, i in zip(old.dims, worst, strict=True))
    share = float(relative[worst]) if is_real and np.isfinite(relative[worst]) else None
    return _for_json(a[worst]), _for_json(b[worst]), share, at, count, a.size


def _for_json(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _shape(values: xr.DataArray) -> str:
    return f"values over {', '.join(map(str, values.dims))}" if values.ndim else "a value"


def _only(labels: list[Any], other: list[Any]) -> str:
    """An axis's labels or, if they are many, some that the other axis lacks."""
    if max(len(labels), len(other)) <= 8:
        return f"[{', '.join(map(str, labels))}]"
    shared = set(other)
    extra = [str(value) for value in labels if value not in shared]
    listed = f", with {', '.join(extra[:3])}{', …' * (len(extra) > 3)}" * bool(extra)
    return f"{len(labels)} values{listed}"


def lines(differences: Sequence[Difference], tolerance: float) -> Iterator[str]:
    changes = [d for d in differences if d.kind != "version"]
    for file, in_file in groupby(changes, lambda d: d.file):
        yield file
        yield from (f"  {_line(d)}" for d in sorted(in_file, key=lambda d: d.kind == "number"))
    versions = sorted({f"{d.name} {d.old} → {d.new}" for d in differences if d.kind == "version"})
    if versions:
        yield f"Made with other versions: {', '.join(versions)}."
    files = len({change.file for change in changes})
    outcome = {0: "Nothing differs", 1: "1 file differs"}.get(files, f"{files} files differ")
    yield f"{outcome}, at a relative tolerance of {tolerance:g}."


def _line(change: Difference) -> str:
    if change.kind == "file":
        return f"only in {'OLD' if change.old else 'NEW'}"
    line = f"{change.kind} {change.name}: {_value(change.old)} → {_value(change.new)}"
    if change.relative:
        line += f", a relative change of {change.relative:.2g}"
    if change.at:
        line += f" at {change.at}; {change.differing:,} of {change.size:,} entries differ"
    return line


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return "absent" if value is None else shorten(str(value), 100, placeholder=" …")
