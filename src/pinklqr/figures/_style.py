"""How figures look: colors, lines and fonts."""

import json
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.ticker import NullFormatter
from numpy.typing import ArrayLike, NDArray

from pinklqr.figures._labels import swept

# A scheme's color follows from its settings alone, so it is the same in every figure.
#
# The hues are mostly Okabe and Ito's, which readers with any common color blindness can tell apart.

GREY, PINK, RED = "#6E6E6E", "#EE7FBF", "#B3261E"
BLUE, SKY, NAVY = "#0072B2", "#56B4E9", "#332288"
ORANGE, GREEN, OLIVE = "#E69F00", "#009E73", "#999933"
OTHERS = [BLUE, ORANGE, "#000000", SKY, OLIVE, NAVY]  # for what is no scheme: never pink or red
SEQUENTIAL, DIVERGING = "viridis", "BrBG"

BETAS = (-2, 3)
BY_BETA = LinearSegmentedColormap.from_list(
    "beta", ["#7B3FD0", "#4477DD", GREY, PINK, RED, "#4A1A08"], N=501
)
BY_KIND = {"white": GREY, "ou": GREEN, "gaussian": OLIVE, "sinusoids": ORANGE}
BY_HOLD = {None: BLUE, 1: SKY}  # parameter noise; any other hold is navy


def beta_color(beta: float) -> str:
    """Grey for white noise, pink for pink and red for red, and blends between them."""
    return to_hex(BY_BETA((float(beta) - BETAS[0]) / (BETAS[1] - BETAS[0])))


def scheme_color(settings: Mapping[str, Any]) -> str:
    if settings["kind"] == "colored":
        return beta_color(np.mean(settings["beta"]))
    if settings["kind"] == "parameter":
        return BY_HOLD.get(settings.get("resample_every"), NAVY)
    return BY_KIND.get(settings["kind"], OLIVE)


def noise_color(point: xr.Dataset) -> str:
    """The color of a dataset's noise, at the grid point that has been selected from any sweep."""
    chosen = {name: point[name].item() for name in swept(point) if not point[name].ndim}
    return scheme_color({"beta": 1} | json.loads(point.attrs["noise"]) | chosen)


def scheme_styles(dataset: xr.Dataset) -> list[dict[str, Any]]:
    """A line style for each `scheme`. They differ in more than color, which schemes may share."""
    colors = [scheme_color(json.loads(text)) for text in dataset["scheme_noise"].values]
    return [
        line_style(i)
        | {"color": color, "linestyle": ("-", "--", ":", "-.")[colors[:i].count(color) % 4]}
        for i, color in enumerate(colors)
    ]


def line_style(index: int) -> dict[str, Any]:
    return {"color": OTHERS[index % len(OTHERS)], "marker": "osD^v"[index % 5]}


# The style of every figure, and the axes and curves that several have.

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=OTHERS),
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "svg.hashsalt": "pinklqr",  # the same figure gets the same bytes
    "text.parse_math": False,  # users' names stay text
    "text.usetex": False,
}
STAR: dict[str, Any] = {"markersize": 12, "mec": "black", "mew": 0.5, "clip_on": False}


def log_axis(axes: Axes, which: str) -> None:
    """A logarithmic x or y axis with plain numbers, since the default labels need mathtext."""
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter("{x:g}")
    low, high = axis.get_view_interval()
    axis.set_minor_formatter(_round_minor if high < 20 * low else NullFormatter())


def _round_minor(value: float, _: object) -> str:
    return f"{value:g}" if f"{value:e}"[0] in "235" else ""


def frequency_axis(axes: Axes, frequency: NDArray[Any]) -> None:
    """A logarithmic x axis, with the zero frequency one step to the left."""
    axes.set_xscale("symlog", linthresh=frequency[1], linscale=0.3)
    ticks = [0, *(10.0**k for k in range(-7, 0) if 10.0**k >= frequency[1]), 0.5]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(-frequency[1] / 3, 0.55), xlabel="frequency, in cycles per step")


def draw_spectral_lines(axes: Axes, frequency: NDArray[Any], power: Any, **style: Any) -> None:
    """A stem at each frequency that has any power."""
    present = np.flatnonzero(power)
    axes.vlines(frequency[present], 0, power[present], color=style["color"], linewidth=0.8)
    axes.plot(frequency[present], power[present], linestyle="", clip_on=False, **style)


def draw_samples(axes: Axes, samples: NDArray[Any], color: str, linewidth: float) -> None:
    """Sequences (samples, steps), the first in color and the others in grey behind it."""
    marker = "o" if samples.shape[1] == 1 else ""
    axes.plot(samples[1:].T, color="0.87", linewidth=0.5, marker=marker)
    axes.plot(samples[0], color=color, linewidth=linewidth, marker=marker)


def draw_over_beta(axes: Axes, betas: ArrayLike, values: ArrayLike) -> None:
    """A curve that has, at each β, that noise's color."""
    for start, end in pairwise(np.column_stack([betas, values])):
        x, y = np.transpose([start, end])
        axes.plot(x, y, color=beta_color(x[0]), linewidth=1.8, solid_capstyle="round")
    axes.plot([], [], color=PINK, linewidth=1.8, label="colored noise")


# Fonts for users' names, which may be in any script.

DEFAULT = "DejaVu Sans"


def fonts_for(datasets: Iterable[xr.Dataset]) -> tuple[list[str], list[str]]:
    """The font families that the datasets' names need, and the names that none can show."""
    names = set()
    for dataset in datasets:
        names.add(str(dataset.attrs.get("system", "")))
        for axis in dataset.coords.values():
            if axis.dtype.kind in "UO":
                names.update(map(str, axis.values))
    families, missing = [DEFAULT], _lacking(findfont(DEFAULT), set("".join(names)))
    for font in sorted(fontManager.ttflist, key=lambda font: (font.name, font.fname)):
        # Matplotlib's last resort has every character, and draws each as a box.
        if missing and font.style == "normal" and "Last Resort" not in font.name:
            still_missing = _lacking(font.fname, missing)
            if still_missing != missing:
                families.append(font.name)
            missing = still_missing
    return families, sorted(name for name in names if missing & set(name))


def _lacking(font_file: str, characters: set[str]) -> set[str]:
    font = get_font(font_file)
    return {c for c in characters if c.isprintable() and not font.get_char_index(ord(c))}
