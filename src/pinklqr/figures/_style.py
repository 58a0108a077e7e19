"""The one style of every figure, and its axes."""

from typing import Any

import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, NullFormatter
from numpy.typing import ArrayLike, NDArray

from pinklqr.figures._colors import OTHERS, PINK, beta_color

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
    """Plain numbers on the ticks, since the default labels need mathtext."""
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    low, high = axis.get_view_interval()
    narrow = high < 20 * low
    axis.set_minor_formatter(FuncFormatter(_round_minor) if narrow else NullFormatter())


def frequency_axis(axes: Axes, frequency: NDArray[Any]) -> None:
    """Logarithmic, with the zero frequency one step to the left."""
    axes.set_xscale("symlog", linthresh=frequency[1], linscale=0.3)
    ticks = [0, *(10.0**k for k in range(-7, 0) if 10.0**k >= frequency[1]), 0.5]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(-frequency[1] / 3, 0.55), xlabel="frequency, in cycles per step")


def over_beta(axes: Axes, betas: ArrayLike, values: ArrayLike) -> None:
    """A curve that has, at each β, that noise's color."""
    points = np.column_stack([np.asarray(betas), np.asarray(values)])
    pieces = np.stack([points[:-1], points[1:]], axis=1)
    for piece in pieces:
        axes.plot(*piece.T, color=beta_color(piece[0, 0]), linewidth=1.8, solid_capstyle="round")
    axes.plot([], [], color=PINK, linewidth=1.8, label="colored noise")


def _round_minor(value: float, _: object) -> str:
    return f"{value:g}" if f"{value:e}"[0] in "235" else ""


def short(name: object, width: int = 24) -> str:
    text = str(name)
    return text if len(text) <= width else f"{text[: width - 1]}…"
