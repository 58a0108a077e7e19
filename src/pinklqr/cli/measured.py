"""A measured recommendation as a record for --json, and from that as lines and as rows."""

from collections.abc import Iterator
from math import floor, log10

import numpy as np

from pinklqr.cli.records import Record
from pinklqr.cli.text import Lines, table
from pinklqr.envs.measure import Measurement
from pinklqr.envs.recommend import MeasuredRecommendation
from pinklqr.model.risk import percent
from pinklqr.noise import noise_settings

BEST_EPISODES = 3
CAVEAT = "This is measured for that agent as it is now. It is not a promise about learning."
BINDS = {
    "budget": "The budget binds.",
    "risk": "The risk binds.",
    "action range": "No constraint binds up to σ = 1, which is half the action range.",
}


def record(advice: MeasuredRecommendation) -> Record:
    keys = "measured task policy horizon beta sigma outcome tied binds dimensions steps"
    colors = [
        {key: value for key, value in color._asdict().items() if key != "runs"}
        | ({} if advice.binds != "sigma" else _outcomes(color.runs))
        for color in advice.colors
    ]
    return {key: getattr(advice, key) for key in keys.split()} | {
        "setting": advice.setting,
        "allowed": advice.is_allowed,
        "noise": noise_settings(advice.noise),
        "colors": colors,
        "confirmation": _confirmation(advice),
        "explore_with": f"pl.explore_with(model, pl.{advice.noise!r})",
        "caveat": CAVEAT,
    }


def _outcomes(runs: Measurement) -> Record:
    keys = "mean_return return_error mean_length length_error termination_rate termination_error"
    best = np.sort(runs.returns)[::-1][:BEST_EPISODES].tolist()
    means = {key: getattr(runs, key) for key in keys.split()}
    return means | {"best_returns": best, "episodes": len(runs.returns)}


def _confirmation(advice: MeasuredRecommendation) -> Record | None:
    if not (advice.confirmation and (allowance := advice.allowance)):
        return None
    runs, noise_free, usage = advice.confirmation
    limits = {"budget": ("loss", allowance.loss), "risk": ("added_terminations", allowance.risk)}
    constraints = {
        name: {
            "allowed": allowed,
            "mean": allowed * usage[key].mean,
            "error": allowed * usage[key].error,
            "upper_bound": allowed * usage[key].upper_bound,
        }
        for key, (name, allowed) in limits.items()
        if allowed
    }
    return (
        _outcomes(runs)
        | constraints
        | {
            "noise_free": _outcomes(noise_free),
            "gain_over_no_policy": allowance.gain,
        }
    )


def lines(answer: Record) -> Lines:
    yield "best: β = {beta:g}, σ = {sigma:g} of half the action range".format_map(answer)
    if others := ", ".join(f"{beta:g}" for beta in answer["tied"] if beta != answer["beta"]):
        preferred = "pink" if answer["beta"] == 1 else "the nearest to pink"
        yield f"It is a tie: β = {others} cannot be told from it, and {preferred} is preferred."
    elif answer["outcome"] == "edge":
        yield "That β is the edge of the range searched, and not a true optimum."
    if answer["confirmation"]:
        yield from _confirmed(answer["confirmation"], answer["allowed"])
    if answer["binds"] in BINDS:
        yield BINDS[answer["binds"]]
    yield from _colors(answer)
    if answer["binds"] != "sigma":
        yield "The other colors' σ are rough estimates for the same loss, and were not confirmed."
    yield "Spread: the observations' standard deviation, relative to the best. ±: a standard error."
    yield "for a model of Stable-Baselines3, with pinklqr as pl:"
    yield answer["explore_with"]
    yield answer["caveat"]


def _confirmed(fresh: Record, is_allowed: bool) -> Lines:
    loss, without = fresh["loss"], fresh["noise_free"]
    gain = fresh["gain_over_no_policy"]
    lost = _with_error(loss["mean"], loss["error"])
    whole = _with_error(without["mean_return"], without["return_error"])
    yield f"On {fresh['episodes']} fresh episodes it loses {lost} of a return of {whole}."
    yield f"The budget is {_rounded(loss['allowed'])}. The policy gains {_rounded(gain)} over none."
    risk = fresh.get("added_terminations")
    if risk or fresh["termination_rate"] or without["termination_rate"]:
        allowed = f" The risk allows {percent(risk['allowed'])} more." if risk else ""
        yield (
            f"{fresh['termination_rate']:.1%} of them terminate, and "
            f"{without['termination_rate']:.1%} without noise.{allowed}"
        )
    if not is_allowed:
        yield "AT THIS σ IT IS NOT SHOWN TO KEEP TO THE CONSTRAINTS. Drop --sigma to find one."


def _colors(answer: Record) -> Lines:
    at_one_sigma = answer["binds"] == "sigma"
    cells = [["β", "σ", "spread", *["return", "best episodes", "terminated"] * at_one_sigma]]
    for color in answer["colors"]:
        spread = _with_error(color["spread"], color["spread_error"])
        cells.append(
            row := [f"{color['beta']:g}", f"{color['sigma']:.{3 if at_one_sigma else 2}g}", spread]
        )
        if at_one_sigma:
            count = color["episodes"]
            row.append(_with_error(color["mean_return"], color["return_error"]))
            row.append(", ".join(map(_rounded, color["best_returns"])))
            row.append(f"{round(color['termination_rate'] * count)} of {count}")
    return table(cells)


def _rounded(value: float) -> str:
    """To three digits, without an exponent below a million."""
    return f"{float(f'{value:.3g}'):g}"


def _with_error(value: float, error: float) -> str:
    """Both to the error's second digit, or its first if that is above 2."""
    if not error > 1e-9 * abs(value):
        return f"{value:.6g}"
    digits = -floor(log10(error / 3))
    return " ± ".join(f"{round(v, digits) + 0.0:.{max(digits, 0)}f}" for v in (value, error))


def rows(answer: Record) -> Iterator[Record]:
    for color in answer["colors"]:
        is_best = color["beta"] == answer["beta"]
        notes = ["measured", "tied" * (not is_best and color["beta"] in answer["tied"])]
        notes.append("breaks a constraint" * (is_best and not answer["allowed"]))
        row = {"scheme": "best" if is_best else "colored"} | color
        if "best_returns" in row:
            row["best_return"] = row.pop("best_returns")[0]
        yield row | {"note": "; ".join(filter(None, notes)), "setting": answer["setting"]}
