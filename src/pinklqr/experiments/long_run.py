"""The best gain and its saving as the horizon grows, and the gain with the least cost per step."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.progress import tracked
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.families import evaluator
from pinklqr.exact.steady_state import average_cost
from pinklqr.experiments._datasets import gain_dims, scheme_axis, unstable_advice, variable
from pinklqr.experiments._schemes import COLORS, SchemeComparison
from pinklqr.io.results import Dataset
from pinklqr.model.bounds import LIMITS, as_pair
from pinklqr.noise import ColoredNoise, Noise, WhiteNoise
from pinklqr.optimise.gain import OptimalGain, optimal_gain
from pinklqr.optimise.steady_state import optimal_average_gain
from pinklqr.study.noise import NoiseKeys, noise_keys
from pinklqr.study.values import Horizon

MISSING = "missing without a steady state"


class LongRun(SchemeComparison):
    ignores = ("discount",)
    figures = ("long_run_gain",)

    horizons: list[Horizon] = Field(default=[10, 30, 100, 300, 1000], min_length=1, max_length=100)

    def default_schemes(self) -> dict[str, NoiseKeys]:
        """Colored noise has a steady state only with a stated length."""
        assert self.noise
        length, schemes = self.noise.given().get("length", 32), super().default_schemes()
        for name in COLORS:
            schemes[f"{name}, length {length}"] = noise_keys(length=length).over(schemes.pop(name))
        return schemes

    def with_defaults(self) -> Self:
        horizons = sorted(set(self.horizons))
        # Limits that vary by step belong to one horizon, and no gain depends on them.
        rows = {k: as_pair(k, v).shape[1:2] for k, v in self if k in LIMITS and v is not None}
        by_step = {k: None for k in rows if self.horizon and rows[k] == (self.horizon + 1,)}
        return super().with_defaults().but(horizons=horizons, horizon=horizons[-1], **by_step)

    def check_scheme(self, noise: Noise) -> None:
        if not _is_steady(noise):
            for horizon in self.horizons:
                noise.check(replace(self.problem, horizon=horizon))
            # The want of a length is the only reason for no steady state that is let pass.
            noise = noise.with_fields(length=max(2, self.problem.steps))
        evaluator(self.problem, noise).steady_state_lags(1)
        average_cost(self.problem, self.gain, noise)

    def run(self) -> Dataset:
        dims, models = gain_dims(self.problem), self.noise_models()
        problems = [replace(self.problem, horizon=T) for T in self.horizons]
        quiet = [optimal_gain(problem, WhiteNoise(0.0)) for problem in problems]
        finite = [
            [optimal_gain(p, noise) for p in problems] for noise in tracked(models, "schemes")
        ]
        unadapted = np.array(
            [
                [
                    cost_or_estimate(p, K0.gain, n).total
                    for p, K0 in zip(problems, quiet, strict=True)
                ]
                for n in models
            ]
        )
        limits, under_K = zip(*map(self._limit, models), strict=True)

        def each(found: Sequence[OptimalGain], field: str) -> Array:
            return np.array([getattr(best, field) for best in found])

        def over_horizons(field: str) -> Array:
            return np.array([each(row, field) for row in finite])

        gain, cost, stable = map(over_horizons, ("gain", "cost", "stable"))
        saving = (unadapted - cost) / np.where(unadapted > 0, unadapted, 1.0)
        distance = np.linalg.norm(gain - each(limits, "gain")[:, None], axis=(2, 3))
        cell = partial(variable, "scheme horizons")
        scheme, horizon = partial(variable, "scheme"), partial(variable, "horizons")
        variables = scheme_axis(self.named_noises) | {
            "horizons": horizon(self.horizons, "horizon"),
            "gain": variable(f"scheme horizons {dims}", gain, "best constant gain found, K*"),
            "cost": cell(cost, "expected cost of K*"),
            "converged": cell(over_horizons("converged"), "whether it converged"),
            "stable": cell(stable, "whether its loop is stable"),
            "noise_free_gain": variable(
                f"horizons {dims}", each(quiet, "gain"), "best constant gain without noise, K0"
            ),
            "noise_free_converged": horizon(each(quiet, "converged"), "whether it converged"),
            "noise_free_stable": horizon(each(quiet, "stable"), "whether its loop is stable"),
            "noise_free_gain_cost": cell(unadapted, "expected cost of K0 under the noise"),
            "saving": cell(saving, "share of that cost which K* saves"),
            "steady": scheme(list(map(_is_steady, models)), "whether it has a steady state"),
            "distance": cell(distance, f"Frobenius distance from the long-run gain; {MISSING}"),
            "long_run_gain": variable(
                f"scheme {dims}", each(limits, "gain"), f"best gain in the long run; {MISSING}"
            ),
            "long_run_cost": scheme(each(limits, "cost"), f"its cost per step; {MISSING}"),
            "long_run_converged": scheme(each(limits, "converged"), "its convergence"),
            "average_cost": scheme(under_K, f"cost per step of K in the long run; {MISSING}"),
        }
        advice = unstable_advice(self.problem, stable, each(quiet, "stable"))
        return self.dataset("The long run", variables, **advice)

    def _limit(self, noise: Noise) -> tuple[OptimalGain, float]:
        """The best long-run gain, and the cost per step of the system's own."""
        if not _is_steady(noise):
            return OptimalGain(np.full_like(self.gain, np.nan), np.nan, MISSING, np.nan), np.nan
        best = optimal_average_gain(self.problem, noise, start=self.gain)
        return best, average_cost(self.problem, self.gain, noise)


def _is_steady(noise: Noise) -> bool:
    """A draw as long as the episode has another spectrum at each horizon."""
    return not (isinstance(noise, ColoredNoise) and noise.length is None)
