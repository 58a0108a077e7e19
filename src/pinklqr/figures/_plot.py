"""The figure of any result."""

import json
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pinklqr import figures
from pinklqr.experiments._study import EXPERIMENTS
from pinklqr.figures._labels import CLIPPED, RISKY, clipping_matters, is_risky, when
from pinklqr.figures._page import Page
from pinklqr.figures._style import BLUE, ORANGE
from pinklqr.io.results import is_intact, read_intact, upgraded
from pinklqr.model.risk import MODEL_INVALID
from pinklqr.study.reading import validated
from pinklqr.study.schema import Look

Stored = xr.Dataset | str | PathLike[str]


def plot(
    dataset: Stored | Iterable[Stored] | Mapping[str, Stored],
    figure: str | None = None,
    *,
    width: float | str = 7.2,
    titles: bool = True,
    footnotes: bool = True,
) -> Figure:
    """The figure of a result, whether it is fresh or was stored by any release.

    Parameters
    ----------
    dataset : xarray.Dataset or path, or a list or dict of those from one experiment
        Each gets a row. It must be whole, or selected only along the axes of a sweep.
    figure : str
        Which figure, where a result has several: "fig2_power_spectra" for the spectra.
    width, titles, footnotes
        As in a study's `figures` section. The width is in inches, or has a unit: "8.5cm".

    Returns
    -------
    matplotlib.figure.Figure
        A notebook shows it, and `savefig` stores it. Its `caption` has the titles and footnotes.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> costs = pl.cost_grid(cart, [1, 2], pl.ColoredNoise(), beta=[0, 1, 2])
    >>> figure = pl.plot(costs, width="8.5cm", titles=False)
    >>> figure.caption.splitlines()[0]
    'given gain, s₀ ~ N(0, I), T = 30'
    """
    look = validated({"width": width, "titles": titles, "footnotes": footnotes}, Look)
    datasets = [_opened(result) for result in _listed(dataset)]
    choices = set(map(_figure_names, datasets))
    if len(choices) != 1:
        raise ValueError("Give one or more results of the same experiment.")
    (names,) = choices
    if figure not in (None, *names):
        raise ValueError(f"This result has no figure {figure!r}. Use {', '.join(names)}.")
    try:
        page = Page(by_name(figure or names[0]), datasets, look.width, look.titles, look.footnotes)
    except KeyError as error:
        lacks = str(error).split(". ")[0].strip('"')
        raise ValueError(f"Plot the result with all its variables: {lacks}.") from None
    if page.illegible:
        warnings.warn(f"No installed font can show {', '.join(page.illegible)}.", stacklevel=2)
    return page


def by_name(figure: str) -> Callable[[Page, Sequence[xr.Dataset]], None]:
    modules = (import_module(m.name) for m in iter_modules(figures.__path__, "pinklqr.figures."))
    return next(getattr(module, figure) for module in modules if hasattr(module, figure))


def _listed(given: object) -> Iterable[object]:
    if isinstance(given, xr.Dataset | xr.DataArray | str) or not isinstance(given, Iterable):
        return [given]
    return given.values() if isinstance(given, Mapping) else given


def _opened(given: object) -> xr.Dataset:
    if isinstance(given, str | PathLike):
        if Path(given).is_dir():
            raise ValueError(f"{given} is a folder. Name one of the .nc files in it.")
        given = read_intact(Path(given))
    if not isinstance(given, xr.Dataset) or "experiment" not in given.attrs:
        raise ValueError(
            "plot takes a dataset from run, cost_grid or gain_grid, or a result file; "
            f"not this {type(given).__name__}."
        )
    dataset, axes = upgraded(given), given.attrs.get("sweep", "").split()
    if not is_intact(given):
        dataset = _part_of_a_sweep(dataset, axes)
    # A grid from Python is in the order given, and `sel` may have taken one of its axes.
    for name in axes:
        dataset = dataset.sortby(name) if name in dataset.dims else _without_axis(dataset, name)
    return dataset


def _part_of_a_sweep(dataset: xr.Dataset, axes: list[str]) -> xr.Dataset:
    """Grid points stand alone. Any other part would be drawn beside numbers of the whole."""
    sizes, steps = dataset.sizes, dataset.attrs.get("horizon", 0) + 1
    whole = [sizes.get(axis) == sizes.get(f"{axis}_column", 0) for axis in ("state", "action")]
    whole.append(sizes.get("t", steps) == steps)
    if dataset.attrs["experiment"] == "measurement":  # which has only the first steps of its paths
        whole = [sizes.get("entry") == sizes.get("entry_column", 0), {"t", "path"} <= sizes.keys()]
        whole.append(sizes.get("episode") == dataset.attrs["episodes"])
    if not (axes and all(whole)):
        raise ValueError(
            "This result was cut or changed. Plot it whole, or select only along a sweep's axes."
        )
    notes = when(is_risky(dataset), f"{RISKY}: {MODEL_INVALID}. ")
    notes += when(clipping_matters(dataset), f"{CLIPPED}.")
    return dataset.assign_attrs(risk_note=notes.strip())


def _without_axis(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """The dataset with the value selected on this axis as one of the noise's fixed settings."""
    noise = json.loads(dataset.attrs["noise"]) | {name: dataset[name].item()}
    sweep = " ".join(axis for axis in dataset.attrs["sweep"].split() if axis != name)
    return dataset.drop_vars(name).assign_attrs(noise=json.dumps(noise), sweep=sweep)


def _figure_names(dataset: xr.Dataset) -> tuple[str, ...]:
    if "verdict" in dataset:
        return ("verdict_counts",)
    if (result := EXPERIMENTS.get(dataset.attrs["experiment"])) is None:
        raise ValueError(f"This release cannot draw {dataset.attrs['experiment']}. Upgrade it.")
    return *result.figures, *result.previews


# Any other verdict is black.
COLORS = {"pass": BLUE, "holds": BLUE, "inconclusive": ORANGE, "holds with a qualification": ORANGE}


def verdict_counts(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """The verdicts of the audit by file, or those on the paper's claims."""
    for row, table in zip(page.rows(len(datasets)), datasets, strict=True):
        subjects, verdicts = table["file" if "file" in table else "claim"].values, table["verdict"]
        names = list(dict.fromkeys(subjects))
        labels = [textwrap.fill(name, int(7 * page.width)) for name in names]
        lines = 1 + max(label.count("\n") for label in labels)
        (axes,) = row.panels(1, 0.6 + (0.06 + 0.12 * lines) * len(names), legend=True)
        left = np.zeros(len(names))
        for verdict in dict.fromkeys(verdicts.values):
            counts = [np.sum((subjects == name) & (verdicts.values == verdict)) for name in names]
            axes.barh(labels, counts, left=left, color=COLORS.get(verdict, "black"), label=verdict)
            left += counts
        axes.invert_yaxis()
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("verdicts")
        row.legend()
        row.title(table.attrs["summary"])
