"""The commands' results as records for --json, under the keys that were released."""

import json
from typing import Any

import numpy as np

from pinklqr.cli.text import RIVAL_GAINS, gain_labels
from pinklqr.design.recommend import CAVEAT
from pinklqr.experiments._datasets import Result
from pinklqr.linearisation.operating_point import OperatingPoint

Record = dict[str, Any]

# The key of a variable or attribute, wherever that is not its name.
KEYS = {
    "best_beta": "beta",
    "budget": "extra_cost",
    "cost_without_noise": "noise_free_cost",
    "episode_risk": "early_end",
    "reason": "status",
    "risk_episodes": "episodes",
    "risk_failures": "failures",
    "std_ratio": "spread_ratio",
}
# Where a risk has a record of its own.
RISK_KEYS = {"episode_risk": "episode", "risk_exact": "exact", "risk_summary": "summary"}
TERMS = "noise_free excess direct propagated cross"


def pick(result: Result, names: str, **keys: str) -> Record:
    """Those of the `names` that the result has. `keys` renames them, over `KEYS`."""
    keys = KEYS | keys
    return {keys.get(name, name): result[name] for name in names.split() if name in result}


def cost(result: Result) -> Record:
    estimate = "" if result["exact"] else "standard_error trustworthy"
    record = pick(result, f"cost {TERMS} exact {estimate}", cost="total")
    return record | _nested_risk(result) | _context(result)


def gain(result: Result) -> Record:
    record = pick(result, "gain cost converged reason why_not_stable")
    record["rows"], record["columns"] = gain_labels(result)
    return record | _nested_risk(result) | _context(result)


def learned_gain(result: Result) -> Record:
    record = gain(result) | pick(result, "cost_without_noise baseline gae_lambda gamma attracts")
    record["bootstrap"] = bool(result["bootstrap"])
    keys = "gain", "cost", "noise_free_cost"
    for gain_name, names in RIVAL_GAINS.items():
        record[gain_name] = {key: result[name] for key, name in zip(keys, names, strict=True)}
    return record


def recommendation(result: Result) -> Record:
    trial = {key.removeprefix("trial_"): v for key, v in result.attrs.items() if "trial_" in key}
    by_length = zip(result["length"].tolist(), result["beta_by_length"], strict=True)
    return {
        "measured": False,
        **result["options"],
        **pick(result, "best_beta outcome sufficient_beta sufficient_sigma buffer"),
        **_candidate(result),
        "range_share": [None if np.isnan(share) else share for share in result["range_share"]],
        "plant_sigma": result["plant_sigma"] if result["line"] else None,
        "missing": result.get("missing", "").split(),
        "trial": trial or None,
        "beta_by_length": dict(by_length),
        "beta_by_cost": dict(
            zip(result.get("other_cost", ()), result.get("beta_by_cost", ()), strict=True)
        ),
        KEYS["budget"]: result.get("budget"),
        "rivals": {
            name: _candidate(rival) | pick(rival, "margin std_ratio")
            for name, rival in result["rivals"].items()
        },
        **pick(result, "noise_free fit_target caveat"),
        **{line: result.get(line) for line in ("explore_with", "pink_noise_rl")},
        **_context(result),
    }


def robust_noise(result: Result) -> Record:
    return pick(result, "of best_beta buffer gap") | {
        "beta_range": result["beta"][[0, -1]],
        "efficiency": result["efficiency"].min(),
        "spectrum": json.loads(result["spectrum"]),
        "spectrum_efficiency": result["spectrum_efficiency"].min(),
        "systems": {
            name: pick(system, "own_beta efficiency spectrum_efficiency")
            | {"at_the_edges": system["curves"][[0, -1]]}
            | _context(system)
            for name, system in result["systems"].items()
        },
        "caveat": CAVEAT,
    }


def episode_counts(result: Result) -> Record:
    """What a model-based learner needs under one noise, with None for a count that is missing."""
    counts = pick(result, "episodes_to_fit enough_episodes")
    return {name: None if np.isnan(count) else count for name, count in counts.items()}


def _candidate(result: Result) -> Record:
    record = pick(result, "sigma coverage excess binds allowed")
    record |= {"sigma": None} if "missing" in result else {}
    return record | episode_counts(result) | _risk(result)


def _nested_risk(result: Result) -> Record:
    risk = _risk(result, **RISK_KEYS) | pick(result, "bearable_sigma cause real")
    risk |= {"describes_the_task": False} if "nonlinear" in result else {}
    return {"risk": risk} if risk else {}


def _risk(result: Result, **keys: str) -> Record:
    if "episode_risk" not in result:
        return {}
    names = "episode_risk clipped_share risk_exact risk_summary"
    if result["risk_episodes"]:
        names += " risk_failures risk_episodes"
    if np.isfinite(result["clipped_cost"]):
        names += " clipped_cost clipped_cost_error"
    return pick(result, names, **keys) | {"describes_the_task": not result["past_limits"]}


def _context(result: Result) -> Record:
    """What was asked, and whether its loop is stable."""
    record = pick(result, "setting horizon s0_mean s0_cov discount K spectral_radius stability")
    record |= pick(result, "action_delay actuator_lag sensor_cov")
    record["stable"] = result["stability"] == "stable"
    if "noise" in result:
        record["noise"] = json.loads(result["noise"])
    if "task" in result:
        point = OperatingPoint(**json.loads(result["task"]))
        record["task"] = vars(point) | {"left_out": point.left_out, "summary": point.summary}
    return record
