"""Coverage within the constraints against β, with the recommendation and its rivals."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.figure import Figure

from pinklqr.figures._style import BLUE, GREEN, ORANGE, RED, footnote, log_axis, system_rows

OUTCOMES = {
    "interior": "",
    "edge": "The best β lies on the edge of the range searched.",
    "tie": "All β in the range are tied.",
}
TRIAL = "At {trial_share:.0%} of that σ, {trial_failed} of {trial_episodes} real episodes failed."


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    figure, rows = system_rows(datasets, 2.7)
    for row, found in rows:
        panels = row.subplots(1, 1 + ("length" in found), squeeze=False)[0]
        axes = panels[0]
        if "length" in found:
            panels[1].plot(found["length"], found["beta_by_length"], "o-", color=RED, clip_on=False)
            panels[1].set(xlabel="samples in the buffer", ylabel="best β")
            panels[1].set_ylim(*found["beta"].values[[0, -1]])
            log_axis(panels[1], "x")
        coverage, sigma = found["coverage"], found["sigma"]
        axes.plot(found["beta"], found["curve"], color=BLUE, label="colored noise")
        if not (allowed := found.get("curve_allowed", found["curve"].notnull())).all():
            over = found["beta"][~allowed], found["curve"][~allowed]
            axes.plot(*over, "+", color="black", label="breaks a constraint")
        for name, label, color, dashes in (
            ("white", "white", ORANGE, "--"),
            ("ou", "OU", GREEN, ":"),
        ):
            axes.axhline(
                float(coverage.sel(scheme=name)), color=color, linestyle=dashes, label=label
            )
        for name, label, marker in (
            ("best", "best", "*"),
            ("sufficient", "90% of the benefit", "o"),
        ):
            beta = float(found[f"{name}_beta"])
            text = f"{label}: β = {beta:g}, σ = {float(sigma.sel(scheme=name)):.3g}"
            size = 10 if name == "best" else 5
            axes.plot(
                beta, coverage.sel(scheme=name), marker, color=RED, markersize=size, label=text
            )
        axes.set(
            xlabel="noise color β", ylabel=f"coverage of {found.attrs['of'].replace('_', ' ')}"
        )
        row.legend(loc="outside right center")
        footnote(
            row,
            _constraints(found),
            TRIAL.format(**found.attrs) if "trial_share" in found.attrs else "",
            OUTCOMES[found.attrs["outcome"]],
            found.attrs["caveat"],
        )
    return figure


def _constraints(found: xr.Dataset) -> str:
    kept = []
    if "budget" in found:
        costs = float(found["budget"]), float(found["noise_free"])
        kept.append("adds at most {:.4g} to a noise-free cost of {:.4g}".format(*costs))
    if "risk" in found.attrs:
        falls = found.attrs["falls_per_clipping"]
        both = f"plus {falls:g} times its" if falls else "and of"
        kept.append(f"keeps to {100 * found.attrs['risk']:.3g}% of early ends {both} clipped steps")
    binds = str(found["binds"].values[0]) if "binds" in found else "budget"
    if binds == "sigma":
        allowed = f" One is allowed if it {', and '.join(kept)}." if kept else ""
        return f"All noises have the same σ.{allowed}"
    return f"Each noise has the largest σ that {', and '.join(kept)}. The best is bound by {binds}."
