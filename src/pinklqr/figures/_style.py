"""The one style of every figure, and the frame that gives each system a titled row."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import xarray as xr
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, NullFormatter
from numpy.typing import NDArray

# Okabe and Ito's palette, which readers with any common color blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
COLORS = [BLUE, ORANGE, GREEN, RED, PURPLE, SKY, "#000000", "#999999"]
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
WIDTH = 7.2  # inches: a full page's text
LOOPS = {
    "marginal": "marginal, and not stable",
    "unstable": "UNSTABLE, with spectral radius {spectral_radius:.6g}",
}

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
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # users' names stay text
    "text.usetex": False,
}


def line_style(index: int) -> dict[str, Any]:
    """Lines differ in more than color."""
    return {"color": COLORS[index % len(COLORS)], "marker": "osD^v"[index % 5]}


def page(height: float, width: float = WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def system_rows(
    datasets: Sequence[xr.Dataset], heights: float | Sequence[float], width: float = WIDTH
) -> tuple[Figure, Iterator[tuple[SubFigure, xr.Dataset]]]:
    """A figure with one row per system, each titled with its name, gain, start and horizon."""
    sizes = [heights] * len(datasets) if isinstance(heights, int | float) else list(heights)
    notes = [textwrap.wrap(_notes(dataset), int(14 * width)) for dataset in datasets]
    sizes = [size + 0.16 * len(lines) for size, lines in zip(sizes, notes, strict=True)]
    figure = page(sum(sizes), width)
    rows = figure.subfigures(len(datasets), squeeze=False, height_ratios=sizes)[:, 0]
    for row, dataset, lines in zip(rows, datasets, notes, strict=True):
        title = f"{dataset.attrs['system']}: {dataset.attrs['setting']}"
        loop = dataset.attrs.get("stability", "stable")
        if loop != "stable":
            title += f". The loop is {LOOPS[loop].format(**dataset.attrs)}"
        title += ". Some numbers are ESTIMATES" * ("estimated" in dataset.attrs)
        row.suptitle("\n".join([*textwrap.wrap(title, int(14 * width)), *lines]))
    return figure, zip(rows, datasets, strict=True)


def _notes(dataset: xr.Dataset) -> str:
    task = f"{dataset.attrs['task_summary']}. " if "task" in dataset.attrs else ""
    return f"{task}{dataset.attrs.get('risk_note', '')}"


def footnote(row: Figure | SubFigure, *sentences: str) -> None:
    text = " ".join(filter(None, sentences))
    if text:
        columns = int(18.5 * row.bbox.width / row.dpi)
        row.supxlabel(textwrap.fill(text, columns), fontsize=7, color="0.25")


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


def _round_minor(value: float, _: object) -> str:
    return f"{value:g}" if f"{value:e}"[0] in "235" else ""


def short(name: object, width: int = 24) -> str:
    text = str(name)
    return text if len(text) <= width else f"{text[: width - 1]}…"
