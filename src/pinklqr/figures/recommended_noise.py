"""Coverage within the constraints against β, with the recommendation and its rivals."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from pinklqr.figures._colors import GREEN, GREY, beta_color
from pinklqr.figures._page import Page
from pinklqr.figures._style import STAR, log_axis, over_beta

OUTCOMES = {
    "interior": "",
    "edge": "The best β lies on the edge of the range searched.",
    "tie": "All β in the range are tied.",
}
TRIAL = "At {trial_share:.0%} of that σ, {trial_failed} of {trial_episodes} real episodes failed."


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, found in page.systems(datasets):
        has_lengths = found.sizes.get("length", 0) > 1
        panels = row.panels(1 + has_lengths, 2.1, legend=True)
        axes = panels[0]
        if has_lengths:
            panels[1].plot(
                found["length"], found["beta_by_length"], "o-", color="black", clip_on=False
            )
            panels[1].set(xlabel="samples in the buffer", ylabel="best β")
            panels[1].set_ylim(*found["beta"].values[[0, -1]])
            log_axis(panels[1], "x")
        coverage, sigma = found["coverage"], found["sigma"]
        over_beta(axes, found["beta"], found["curve"])
        if not (allowed := found.get("curve_allowed", found["curve"].notnull())).all():
            over = found["beta"][~allowed], found["curve"][~allowed]
            axes.plot(*over, "+", color="black", label="breaks a constraint")
        for name, label, color, dashes in (
            ("white", "white", GREY, "--"),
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
            style: Any = (
                STAR | {"color": beta_color(beta)} | ({} if name == "best" else {"markersize": 5})
            )
            axes.plot(beta, coverage.sel(scheme=name), marker, label=text, **style)
        axes.set(
            xlabel="noise color β", ylabel=f"coverage of {found.attrs['of'].replace('_', ' ')}"
        )
        row.legend()
        row.footnote(
            _constraints(found),
            TRIAL.format(**found.attrs) if "trial_share" in found.attrs else "",
            OUTCOMES[found.attrs["outcome"]],
            found.attrs["caveat"],
        )


def _constraints(found: xr.Dataset) -> str:
    kept = []
    if "budget" in found:
        costs = float(found["budget"]), float(found["noise_free"])
        kept.append("adds at most {:.4g} to a noise-free cost of {:.4g}".format(*costs))
    if "risk" in found.attrs:
        kept.append(f"keeps to {100 * found.attrs['risk']:.3g}% of failures and of clipped steps")
    binds = str(found["binds"].values[0]) if "binds" in found else "budget"
    if binds == "sigma":
        allowed = f" One is allowed if it {', and '.join(kept)}." if kept else ""
        return f"All noises have the same σ.{allowed}"
    return f"Each noise has the largest σ that {', and '.join(kept)}. The best is bound by {binds}."
