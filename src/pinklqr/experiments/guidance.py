"""Constant σ, guided noise, and guided noise with constraints, at equal risk of touching a wall."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr._numerics.progress import tracked
from pinklqr.exact.coverage import log_determinant
from pinklqr.exact.risk import scale_to_risk
from pinklqr.exact.risk_curve import as_risk
from pinklqr.exact.sigma_search import find_root
from pinklqr.experiments._datasets import described, scheme_axis, time_axis, variable
from pinklqr.experiments._schemes import ADDITIVE, MatchedComparison
from pinklqr.experiments._sizes import DOUBLE_MB, Size, working_mb
from pinklqr.io.results import Dataset
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise
from pinklqr.noise.guide import Guide
from pinklqr.sampling.risk import upper_confidence_bound
from pinklqr.sampling.simulation import Runs, generator, simulate
from pinklqr.study.guide import GuideKeys
from pinklqr.study.values import Number, count

PATHS = 20
MOST_DOUBLINGS = 4  # of the σ at which the bound on the risk is met without constraints


class Guidance(MatchedComparison):
    """The primitive's outputs are the first states."""

    draws_at_random = True
    figures = ("guided_paths",)
    usual_schemes = {name: ADDITIVE[name] for name in ("white", "pink")}  # noqa: RUF012

    guide: GuideKeys | None = None
    risk: Annotated[Number, AfterValidator(as_risk), Field(ge=0.001, le=0.5)] = 0.05
    episodes: Annotated[int, count(100, 10**6)] = 4000

    @cached_property
    def guides(self) -> dict[str, Guide | None]:
        if not self.guide:
            raise ValueError("Give it a guide, with demonstrations and a tracking_gain.")
        settings = self.guide.model_dump()
        free = Guide.from_settings(settings | {"normals": None, "bounds": None})
        bound = {"constrained": Guide.from_settings(settings)} if self.guide.normals else {}
        return {"constant σ": None, "guided": free, **bound}

    def variants(self) -> dict[str, AdditiveNoise]:
        found: dict[str, AdditiveNoise] = {}
        for name, noise in self.named_noises.items():
            if not isinstance(noise, AdditiveNoise) or noise.guide:
                raise ValueError(f"schemes.{name} must be additive, and have no guide of its own.")
            found |= {f"{name}, {k}": noise.with_fields(guide=g) for k, g in self.guides.items()}
        return found

    def check(self) -> None:
        super().check()
        problem, numbers = (
            self.problem,
            self.episodes * self.problem.steps * sum(self.problem.H.shape),
        )
        if not np.isfinite(problem.state_limits).any():
            raise ValueError("It compares at equal risk of touching a wall. Give state_limits.")
        limits.require(
            "episodes × (horizon + 1) × (states + actions)", numbers, limits.STORED_NUMBERS / 10
        )
        for noise in self.variants().values():
            self._by_bound(noise)
            if noise.guide and noise.guide.primitive.outputs > problem.plant_states:
                raise ValueError("The primitive's outputs must be the plant's first states.")

    def size(self) -> Size:
        steps = self.episodes * self.problem.steps
        working = working_mb(self.problem, []) + 6 * DOUBLE_MB * steps * sum(self.problem.H.shape)
        return Size(len(self.named_noises) * steps * 1e-4, working)

    def _by_bound(self, noise: AdditiveNoise) -> AdditiveNoise:
        walls = self.problem.but(action_limits=None)
        free = noise.with_fields(guide=noise.guide and self.guides["guided"])
        return noise.with_fields(sigma=scale_to_risk(walls, self.gain, free, self.risk).scale)

    def _clipped(self, noise: AdditiveNoise | Array, seed: list[int], episodes: int) -> Runs:
        """Actions saturate, but an episode goes on after it has touched a wall."""
        unwalled = self.problem.but(state_limits=None)
        return simulate(unwalled, self.gain, noise, episodes, seed, enforce_limits=True)

    def _at_risk(self, noise: AdditiveNoise) -> tuple[AdditiveNoise, bool]:
        """By counting, since the bound is looser for some noises than for others. Constraints may
        keep the risk below its allowance at any σ, which the flag says."""
        base, seed = self._by_bound(noise), self.seed_for(noise, "equal risk")

        def surplus(log_factor: float) -> float:
            scaled = base.scaled(np.exp(log_factor))
            states = self._clipped(scaled, seed, self.episodes).states
            return float(
                np.log(_touched(self.problem, states).mean() / self.risk + 0.1) - np.log(1.1)
            )

        doublings = np.log(2) * np.arange(1, MOST_DOUBLINGS + 1)
        factor = np.exp(find_root(surplus, 0.0, [-np.log(2)], doublings, xtol=3e-3))
        if factor == 0:
            raise ValueError("The start alone comes too near that risk. Narrow it.")
        return base.scaled(min(factor, 2.0**MOST_DOUBLINGS)), factor == np.inf

    def run(self) -> Dataset:
        problem, last = self.problem, list(self.guides.values())[-1]
        assert last
        scaled = {
            name: self._at_risk(noise)
            for name, noise in tracked(self.variants().items(), "schemes")
        }
        rows = [self._measured(noise, last) for noise, _ in scaled.values()]
        meanings = {
            "cost": ("", "mean cost of sampled episodes: an ESTIMATE"),
            "standard_error": ("", "its error"),
            "coverage": ("", "coverage of the states, from the same episodes"),
            "touched": ("", "share of episodes in which a state leaves its limits"),
            "touched_bound": ("", "upper bound on that chance, at 99.9% confidence"),
            "commanded_breaks": ("", "share in which the commanded point breaks a constraint"),
            "plant_breaks": ("", "share in which the plant does"),
            "paths": ("path t state", "states of the first episodes, less the nominal path"),
            "actions": ("path t action", "their actions"),
            "xi": ("path t tracked", "the exploratory actions behind those; zero without a guide"),
        }
        variables = scheme_axis({name: noise for name, (noise, _) in scaled.items()}) | {
            **{
                k: variable(f"scheme {d}", [r[k] for r in rows], s)
                for k, (d, s) in meanings.items()
            },
            "t": time_axis(problem),
            "sigma": variable(
                "scheme", [n.scale.max() for n, _ in scaled.values()], "largest sigma"
            ),
            "capped": variable(
                "scheme", [c for _, c in scaled.values()], "true if no sigma has that risk"
            ),
            "nominal": variable("t tracked", last.primitive.path(), "the primitive's own path"),
        }
        found = described("Guided exploration at equal risk", variables, problem, self.gain)
        attrs = {"risk": self.risk, "episodes": self.episodes, "variants": len(self.guides)}
        return self.labelled(found).assign_attrs(attrs)

    def _measured(self, noise: AdditiveNoise, last: Guide) -> dict[str, Any]:
        """On episodes that had no part in choosing σ."""
        problem, K, seed, primitive = self.problem, self.gain, self.seed_for(noise), last.primitive
        xi = noise.channel_draw(problem, generator(seed, 0, 2), self.episodes)
        moved = (
            noise.guide.primitive.departures(xi)
            if noise.guide
            else np.zeros((len(xi), *primitive.mean.shape))
        )
        added = moved @ noise.guide.onto_actions(problem).T if noise.guide else xi
        runs, quiet = (self._clipped(samples, seed, len(xi)) for samples in (added, 0 * added))
        driven = runs.states - quiet.states
        driven = (driven - driven.mean(axis=0)).reshape(-1, problem.states)

        touched = _touched(problem, runs.states)

        def breaks(departures: Array) -> float:
            if not primitive.constraints:
                return 0.0
            (A, b), points = primitive.constraints, primitive.path() + departures
            return float((points @ A.T - b > 1e-7 * np.abs(points).max()).any(axis=(1, 2)).mean())

        return {
            "cost": runs.costs.mean(),
            "standard_error": runs.costs.std(ddof=1) / np.sqrt(self.episodes),
            "coverage": log_determinant(problem, K, driven.T @ driven / len(driven), "states"),
            "touched": touched.mean(),
            "touched_bound": upper_confidence_bound(touched.sum(), len(touched)),
            "commanded_breaks": breaks(moved),
            "plant_breaks": breaks(runs.states[..., : primitive.outputs]),
            "paths": runs.states[:PATHS],
            "actions": runs.actions[:PATHS],
            "xi": xi[:PATHS] if noise.guide else moved[:PATHS],
        }


def _touched(problem: Problem, states: Array) -> Array:
    low, high = problem.box[..., : problem.states]
    return np.any((states < low) | (states > high), axis=(1, 2))
