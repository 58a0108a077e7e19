"""A measured recommendation as a record for --json, and from that as lines and as rows."""

from collections.abc import Iterator

import numpy as np

from pinklqr.cli import text
from pinklqr.cli.records import Record
from pinklqr.cli.text import Lines, rounded, with_error
from pinklqr.measuring.measure import Measurement
from pinklqr.measuring.recommend import MeasuredRecommendation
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
        "explore_with": str(advice.line),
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


def lines(name: str, advice: MeasuredRecommendation, verbose: bool) -> Lines:
    answer = record(advice)
    beta, sigma, fresh = answer["beta"], f"{answer['sigma']:.12g}", answer["confirmation"]
    yield f"{name}: β = {beta:g}, σ = {sigma} {text.OF_RANGE}"
    limits = ["at this σ, which was set and not searched for"] * (answer["binds"] == "sigma")
    if fresh:
        limits.append(f"losing at most {rounded(fresh['loss']['allowed'])} of the return")
    if fresh and (risk := fresh.get("added_terminations")):
        limits.append(f"with at most {percent(risk['allowed'])} more terminations")
    yield text.judged_by("observations", ", ".join(limits))
    yield f"{answer['setting']}; ± is a standard error."
    yield from _colors(answer, verbose)
    if answer["binds"] != "sigma":
        yield "The other colors' σ are rough estimates for the same loss, and were not confirmed."
    if others := ", ".join(f"{other:g}" for other in answer["tied"] if other != beta):
        preferred = "pink" if beta == 1 else "the nearest to pink"
        yield f"It is a tie: β = {others} cannot be told from it, and {preferred} is preferred."
    elif answer["outcome"] == "edge":
        low, *_, high = (color["beta"] for color in answer["colors"])
        yield text.at_edge(beta, f"{low:g} to {high:g}")
    if fresh:
        yield from _confirmed(fresh, verbose)
    if not answer["allowed"]:
        yield "At this σ it is not shown to keep to the constraints. Drop --sigma to find one."
    if answer["binds"] in BINDS and (verbose or answer["binds"] == "action range"):
        yield BINDS[answer["binds"]]
    if verbose:
        yield "Spread: the observations' standard deviation, relative to the best."
        yield answer["caveat"]
    yield from text.line_to_paste(advice.line)


def _confirmed(fresh: Record, verbose: bool) -> Lines:
    loss, without = fresh["loss"], fresh["noise_free"]
    lost = with_error(loss["mean"], loss["error"])
    whole = with_error(without["mean_return"], without["return_error"])
    yield f"On {fresh['episodes']} fresh episodes it loses {lost} of a return of {whole}."
    rates = fresh["termination_rate"], without["termination_rate"]
    if any(rates) or "added_terminations" in fresh:
        yield "{} of them terminate, and {} without noise.".format(*map(percent, rates))
    if verbose:
        yield f"The policy gains {rounded(fresh['gain_over_no_policy'])} over none."


def _colors(answer: Record, verbose: bool) -> Lines:
    rows = []
    for color in answer["colors"]:
        row = {"β": f"{color['beta']:g} {text.COLORS.get(color['beta'], '')}".strip()}
        if answer["binds"] != "sigma":
            row["σ"] = f"{color['sigma']:.{3 if color['beta'] == answer['beta'] else 2}g}"
        row["spread"] = with_error(color["spread"], color["spread_error"])
        if count := color.get("episodes"):
            row["return"] = with_error(color["mean_return"], color["return_error"])
            row["terminated"] = f"{round(color['termination_rate'] * count)} of {count}"
        if count and verbose:
            row["best episodes"] = ", ".join(map(rounded, color["best_returns"]))
        rows.append(row)
    return text.table([list(rows[0]), *(list(row.values()) for row in rows)])


def rows(answer: Record) -> Iterator[Record]:
    for color in answer["colors"]:
        is_best = color["beta"] == answer["beta"]
        notes = ["measured", "tied" * (not is_best and color["beta"] in answer["tied"])]
        notes.append("breaks a constraint" * (is_best and not answer["allowed"]))
        row = {"scheme": "best" if is_best else "colored"} | color
        if "best_returns" in row:
            row["best_return"] = row.pop("best_returns")[0]
        yield row | {"note": "; ".join(filter(None, notes)), "setting": answer["setting"]}
