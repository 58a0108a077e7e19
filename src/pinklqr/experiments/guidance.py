"""Constant σ, guided noise, and guided noise with constraints, at equal risk of touching a wall."""

from functools import cached_property, partial
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr._numerics.progress import tracked
from pinklqr.exact.coverage import log_determinant
from pinklqr.exact.risk_curve import RiskCurve, as_risk
from pinklqr.exact.sigma_search import find_root
from pinklqr.experiments._datasets import (
    SENSOR_NOISE,
    Result,
    Variables,
    scheme_axis,
    time_axis,
    variable,
)
from pinklqr.experiments._schemes import ADDITIVE, MatchedComparison
from pinklqr.experiments._sizes import Workload
from pinklqr.model.hardware import applied_actions
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, MovementPrimitive
from pinklqr.noise.guide import Guide
from pinklqr.sampling.risk import upper_confidence_bound
from pinklqr.sampling.simulation import Runs, generator, simulate
from pinklqr.study.guide import GuideKeys
from pinklqr.study.values import Number, count

PATHS = 20
MOST_DOUBLINGS = 4  # of the σ at which the bound on the risk is met without constraints


class Guidance(MatchedComparison):
    """Each scheme stands alone, and takes nothing from `noise`."""

    draws_at_random = True
    stores_risks = False  # it counts the episodes that touch a wall itself
    figures = ("guided_paths",)
    usual_schemes = {name: ADDITIVE[name] for name in ("white", "pink")}  # noqa: RUF012

    guide: GuideKeys | None = Field(
        default=None,
        description="The movement primitive, whose outputs are the first states. Default: "
        "required.",
    )
    risk: Annotated[Number, AfterValidator(as_risk), Field(ge=0.001, le=0.5)] = Field(
        default=0.05, description="The share of episodes that may touch a wall."
    )
    episodes: Annotated[int, count(100, 10**6)] = Field(
        default=4000, description="Simulated under each noise."
    )

    @cached_property
    def guides(self) -> dict[str, Guide | None]:
        if not self.guide:
            raise ValueError("Give it a guide, with demonstrations and a tracking_gain.")
        settings = self.guide.model_dump()
        free = Guide.from_settings(settings | {"normals": None, "bounds": None})
        bound = {"constrained": Guide.from_settings(settings)} if self.guide.normals else {}
        return {"constant σ": None, "guided": free, **bound}

    def variants(self) -> dict[str, AdditiveNoise]:
        variants: dict[str, AdditiveNoise] = {}
        for name, noise in self.named_noises.items():
            if not isinstance(noise, AdditiveNoise) or noise.guide:
                raise ValueError(f"schemes.{name} must be additive, and have no guide of its own.")
            for label, guide in self.guides.items():
                variants[f"{name}, {label}"] = noise.with_fields(guide=guide)
        return variants

    def check(self) -> None:
        super().check()
        problem, numbers = self.problem, self.workload().working_numbers
        if not np.isfinite(problem.state_limits).any():
            raise ValueError("It compares at equal risk of touching a wall. Give state_limits.")
        what = "episodes × (horizon + 1) × (states + actions)"
        limits.require(what, numbers, limits.STORED_NUMBERS / 10)
        for noise in self.variants().values():
            self._scaled_to_bound(noise)
            if noise.guide and noise.guide.primitive.outputs > problem.plant_states:
                raise ValueError("The primitive's outputs must be the plant's first states.")

    def workload(self) -> Workload:
        numbers = self.episodes * self.problem.steps * sum(self.problem.H.shape)
        episodes = 2 * len(self.named_noises) * self.episodes
        return Workload(slow_episodes=episodes, working_numbers=numbers)

    def _scaled_to_bound(self, noise: AdditiveNoise) -> AdditiveNoise:
        """At the σ where the exact bound on touching a wall, without constraints, is `risk`."""
        walls = self.problem.but(action_limits=None)
        free = noise.with_fields(guide=noise.guide and self.guides["guided"])
        factor = RiskCurve.of(walls.system, self.gain, free).largest(self.risk, self.risk).factor
        return noise.scaled(factor)

    def _clipped(self, noise: AdditiveNoise | Array, seed: list[int], episodes: int) -> Runs:
        """Actions saturate, but an episode goes on after it has touched a wall."""
        unwalled = self.problem.but(
            state_limits=None, constraint_matrix=None, constraint_limits=None
        )
        return simulate(unwalled, self.gain, noise, episodes, seed, enforce_limits=True)

    def _scaled_to_risk(self, noise: AdditiveNoise) -> tuple[AdditiveNoise, bool]:
        """The noise at which a share `risk` of episodes touch a wall, and whether σ was capped.

        Episodes are counted, since the bound is looser for some noises than for others.
        Constraints may keep that share below `risk` at any σ.
        """
        base, seed = self._scaled_to_bound(noise), self.seed_for(noise, "equal risk")

        def surplus(log_factor: float) -> float:
            runs = self._clipped(base.scaled(np.exp(log_factor)), seed, self.episodes)
            ratio = _touched(self.problem, runs).mean() / self.risk
            return float(np.log(ratio + 0.1) - np.log(1.1))  # finite even if none touches

        doublings = np.log(2) * np.arange(1, MOST_DOUBLINGS + 1)
        factor = np.exp(find_root(surplus, 0.0, [-np.log(2)], doublings, xtol=3e-3))
        if factor == 0:
            raise ValueError("The start alone comes too near that risk. Narrow it.")
        return base.scaled(min(factor, 2.0**MOST_DOUBLINGS)), factor == np.inf

    def compute(self) -> Result:
        guide, variants = list(self.guides.values())[-1], self.variants()
        assert guide
        noises, capped = zip(
            *map(self._scaled_to_risk, tracked(variants.values(), "schemes")), strict=True
        )
        rows = [self._measure(noise, guide.primitive) for noise in noises]
        variables = scheme_axis(dict(zip(variants, noises, strict=True))) | {
            "t": time_axis(self.problem),
            "sigma": variable("scheme", [noise.scale.max() for noise in noises], "largest sigma"),
            "capped": variable("scheme", capped, "true if no sigma has that risk"),
            "nominal": variable("t tracked", guide.primitive.path(), "the primitive's own path"),
        }
        for name, (dims, _, attrs) in rows[0].items():
            variables[name] = ("scheme", *dims), np.array([row[name][1] for row in rows]), attrs
        settings = {"risk": self.risk, "episodes": self.episodes, "variants": len(self.guides)}
        return self.result("Guided exploration at equal risk", variables, **settings)

    def _measure(self, noise: AdditiveNoise, primitive: MovementPrimitive) -> Variables:
        """One scheme's variables, from episodes that had no part in choosing σ."""
        problem, K, seed = self.problem, self.gain, self.seed_for(noise)
        xi = noise.channel_draw(problem, generator(seed, 0, 2), self.episodes)
        if noise.guide:
            departures = noise.guide.primitive.departures(xi)
        else:
            departures = np.zeros((len(xi), *primitive.mean.shape))
        added = departures @ noise.guide.onto_actions(problem).T if noise.guide else xi
        runs, noise_free = (self._clipped(samples, seed, len(xi)) for samples in (added, 0 * added))
        driven = runs.states - noise_free.states
        driven = (driven - driven.mean(axis=0)).reshape(-1, problem.states)
        coverage = log_determinant(problem, K, driven.T @ driven / len(driven), "states")
        touched, error = _touched(problem, runs), runs.costs.std(ddof=1) / np.sqrt(len(xi))
        bound = upper_confidence_bound(touched.sum(), len(touched))
        commanded = _violating_share(primitive, departures)
        followed = _violating_share(primitive, runs.states[..., : primitive.outputs])
        xi = xi if noise.guide else departures
        scalar = partial(variable, "")
        v = variable("path t sensor", runs.sensor_noise[:PATHS], SENSOR_NOISE)
        return ({"sensor_noise": v} if runs.sensor_noise.size else {}) | {
            "cost": scalar(runs.costs.mean(), "mean cost of sampled episodes: an ESTIMATE"),
            "standard_error": scalar(error, "its error"),
            "coverage": scalar(coverage, "coverage of the states, from the same episodes"),
            "touched": scalar(touched.mean(), "share of episodes that leave the state limits"),
            "touched_bound": scalar(bound, "upper bound on that chance, at 99.9% confidence"),
            "commanded_breaks": scalar(commanded, "share whose command violates a constraint"),
            "plant_breaks": scalar(followed, "share in which the plant does"),
            "paths": variable("path t state", runs.states[:PATHS], "states less the nominal path"),
            "actions": variable("path t action", runs.actions[:PATHS], "their actions"),
            "xi": variable("path t tracked", xi[:PATHS], "exploratory actions; zero if unguided"),
        }


def _violating_share(primitive: MovementPrimitive, departures: Array) -> float:
    """The share of paths that ever violate the primitive's constraints, A path ≤ b."""
    if not primitive.constraints:
        return 0.0
    (A, b), points = primitive.constraints, primitive.path() + departures
    return float((points @ A.T - b > 1e-7 * np.abs(points).max()).any(axis=(1, 2)).mean())


def _touched(problem: Problem, runs: Runs) -> Array:
    """Whether each episode ever leaves the state limits, or breaks a constraint of the problem."""
    low, high = problem.box[..., : problem.states]
    touched = np.any((runs.states < low) | (runs.states > high), axis=(1, 2))
    if len(problem.constraint_matrix):
        z = np.dstack([runs.states, applied_actions(problem, runs.actions)])
        touched |= problem.broken_constraints(z.mT).any(axis=1)
    return touched
