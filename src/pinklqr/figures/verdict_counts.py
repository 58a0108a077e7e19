"""The verdicts of the audit by file, or those on the paper's claims."""

import textwrap
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator

from pinklqr.figures._colors import BLUE, ORANGE
from pinklqr.figures._page import Page

# Any other verdict is black.
COLORS = {"pass": BLUE, "holds": BLUE, "inconclusive": ORANGE, "holds with a qualification": ORANGE}


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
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
