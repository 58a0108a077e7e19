"""A scheme's color follows from its settings alone, so it is the same in every figure.

The hues are mostly Okabe and Ito's, which readers with any common color blindness can tell apart.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import LinearSegmentedColormap, to_hex

from pinklqr.figures._labels import swept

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
