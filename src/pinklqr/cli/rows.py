"""The commands' results as rows for --csv and --latex. A row's `note` holds any doubt about it."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from pinklqr.cli.records import TERMS, Record, episode_counts, pick
from pinklqr.cli.text import gain_labels, learner_line, noise_line
from pinklqr.experiments._datasets import Result
from pinklqr.model.risk import CONFIDENCE

Rows = Iterator[Record]


def cost(result: Result) -> Rows:
    error = "" if result["exact"] else "standard_error"
    yield pick(result, f"cost {TERMS} {error}", cost="total") | _last_columns(result)


def gain(result: Result) -> Rows:
    shared = pick(result, "cost spectral_radius") | _last_columns(result)
    return (entry | shared for entry in _entries(result, gain="gain"))


def learned_gain(result: Result) -> Rows:
    doubt = "not locally stable" * (result["converged"] and not result["attracts"])
    shared = pick(result, "cost optimal_cost", cost="learned_cost") | _last_columns(result, doubt)
    shared["setting"] += f"; {learner_line(result)}"
    gains = {"learned": "gain", "optimal": "optimal_gain", "noise_free": "noise_free_gain"}
    return (entry | shared for entry in _entries(result, **gains))


def recommendation(result: Result) -> Rows:
    outcome = {"edge": "edge of the range", "tie": "all tied"}.get(result["outcome"], "")
    betas = {"best": result["best_beta"], "white": 0.0, "pink": 1.0}
    for name, scheme in {"best": result, **result["rivals"]}.items():
        doubts = [outcome * (name == "best"), "breaks a constraint" * (not scheme["allowed"])]
        row = {"scheme": name, "beta": betas.get(name)} | pick(
            scheme, "sigma coverage excess binds"
        )
        if "missing" in result:
            row["sigma"] = None
            doubts.append(f"no sigma without {' and '.join(result['missing'].split())}")
        row |= episode_counts(scheme) | _last_columns(scheme, *doubts)
        row["setting"] += _what_is_covered(result)
        yield row


def robust_noise(result: Result) -> Rows:
    doubt = "edge of the range" * bool(result["best_beta"] in result["beta"][[0, -1]])
    for system in result["systems"].values():
        row = pick(system, "system best_beta own_beta efficiency spectrum_efficiency")
        row |= _last_columns(system, doubt)
        row["setting"] += _what_is_covered(result)
        yield row


def _what_is_covered(result: Result) -> str:
    return f"; covering {result['of']}, a buffer of {result['buffer']}"


def _entries(result: Result, **gains: str) -> Rows:
    """A row for each entry of a gain, with a column for each of these variables."""
    actions, inputs = gain_labels(result)
    for (i, action), (j, name) in product(enumerate(actions), enumerate(inputs)):
        values = {key: result[gain][i, j].item() for key, gain in gains.items()}
        yield {"action": action, "input": name} | values


def _last_columns(result: Result, *doubts: str) -> Record:
    """The risk, if there are limits, the note and the setting."""
    row = pick(result, "episode_risk clipped_share clipped_cost")
    if row and not np.isfinite(row["clipped_cost"]):
        row["clipped_cost"] = None
    notes = [
        *doubts,
        "estimated cost" * (not result.get("exact", True)),
        f"sampled risk, at {CONFIDENCE}" * (not result.get("risk_exact", True)),
        "" if result.get("converged", True) else f"not converged: {result['reason']}",
        f"{result['stability']} loop" * (result["stability"] != "stable"),
        "past its limits" * result.get("past_limits", False),
        "the task is not linear" * result.get("nonlinear", False),
    ]
    noise = noise_line(result) if "noise" in result else ""
    setting = [result.get("task_summary"), result["setting"], noise]
    return row | {
        "note": "; ".join(filter(None, notes)),
        "setting": "; ".join(filter(None, setting)),
    }
