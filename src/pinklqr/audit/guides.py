"""Guided episodes against the primitive's dense formulas, and against fresh episodes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_sample, within
from pinklqr.audit.reference.primitive import commanded
from pinklqr.audit.reference.problem import Array
from pinklqr.audit.reference.scheme import Scheme

PATHS = 3  # whose every step is solved again


def under_constraints(found: Evidence, i: int, name: str, scheme: Scheme) -> Iterator[Finding]:
    """The stored paths of scheme i got the noise that their exploratory actions call for."""
    plant, guide, t = found.problem, scheme["guide"], np.arange(found.problem.steps)
    states, actions, xi = (found[key][i, :PATHS] for key in ("paths", "actions", "xi"))
    nominal = commanded(guide, t[:1], 0 * xi[0, :1])[0]
    moved = np.array([commanded(guide, t, one)[t, t] for one in xi]) - nominal
    added = moved @ np.reshape(guide["tracking_gain"], (len(plant.R), -1)).T * plant.action_scale
    feedback = states @ plant.loop(found["K"])[0].T
    added = np.clip(added - feedback, *plant.limits()[..., len(plant.G) :]) + feedback
    stored = actions + feedback
    for what, own, again in (("nominal", found["nominal"], nominal), ("noise", stored, added)):
        check = f"{name}: {what} against the dual program"
        yield within(check, own, again, abs(own - again), 1e-4 * abs(again).max())
    yield agrees(f"{name}: commanded breaks against none", found["commanded_breaks"][i], 0, 1)


def without_constraints(
    found: Evidence, i: int, name: str, scheme: Scheme, guide: dict[str, Any]
) -> Iterator[Finding]:
    """`guide` has the constraints, if any, whose breaks were counted."""
    plant, episodes = found.problem, found.attrs["episodes"]
    exact, n = found.exact(found["K"], scheme), len(plant.G) - plant.memory
    runs, _ = found.simulate(found["K"], scheme, keep=True, clip=True)
    states, count = runs.paths[..., : len(plant.G)], len(runs.costs)
    cost, driven, error, samples = (
        exact["cost"],
        exact["noise"],
        found["standard_error"][i],
        episodes,
    )
    against = "the plain recursion"
    if (runs.paths == plant.limits()[:, None]).any():  # which does not know of clipping
        quiet, _ = found.simulate(found["K"], found.quiet, keep=True, like=scheme, clip=True)
        moved = states - quiet.paths[..., : len(plant.G)]
        moved = (moved - moved.mean(axis=0)).reshape(-1, len(plant.G))
        cost, driven = runs.costs.mean(), moved.T @ moved / len(moved)
        error = np.hypot(error, runs.costs.std() / np.sqrt(count))
        samples, against = 1 / (1 / episodes + 1 / count), "clipped episodes"
    yield matches_sample(f"{name}: cost against {against}", cost, found["cost"][i], error, episodes)
    # One Gaussian sample per episode would have this error; a whole path has less.
    coverage, bound = np.linalg.slogdet(driven[:n, :n]).logabsdet, np.sqrt(2 * n / samples)
    check = f"{name}: coverage against {against}"
    yield matches_sample(check, coverage, found["coverage"][i], bound, episodes, scale=n)

    low, high = found["state_limits"]
    events = {"touched": ((states < low) | (states > high)).any(axis=(1, 2))}
    if "normals" in guide:
        d, rng = found["nominal"].shape[1], np.random.default_rng(found.seed)
        moved = np.zeros_like(states[..., :d])
        if "guide" in scheme.settings:  # under a tracking gain of I, the noise is the path's move
            bare = scheme.but(guide=scheme["guide"] | {"tracking_gain": np.eye(d)})
            moved = bare.draw(replace(plant, action_scale=np.ones(d)), rng, len(states))
        for key, departures in (("plant_breaks", states[..., :d]), ("commanded_breaks", moved)):
            events[key] = _breaks(guide, found["nominal"] + departures)
    for key, happened in events.items():
        count, stored = len(happened), found[key][i]
        pooled = (happened.sum() + stored * episodes + 2) / (count + episodes + 4)
        error = np.sqrt(pooled * (1 - pooled) * (1 / count + 1 / episodes))
        check = f"{name}: {key} against fresh episodes"
        yield matches_sample(check, stored, happened.mean(), error, min(count, episodes), scale=1)


def _breaks(guide: dict[str, Any], points: Array) -> Array:
    beyond = points @ np.transpose(guide["normals"]) - np.array(guide["bounds"], dtype=float)
    return np.any(beyond > 1e-7 * np.abs(points).max(), axis=(1, 2))
