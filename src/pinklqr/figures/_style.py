"""The style of every figure, and the axes and curves that several have."""

from itertools import pairwise
from typing import Any

import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import NullFormatter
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
