"""The best gain and its saving as the horizon grows, and the best gain in the steady state."""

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
from pinklqr.experiments._datasets import Result, gain_dims, scheme_axis, variable
from pinklqr.experiments._gains import instability_attrs, saving
from pinklqr.experiments._schemes import COLORS, SchemeComparison
from pinklqr.model.bounds import as_pair
from pinklqr.noise import ColoredNoise, Noise, WhiteNoise
from pinklqr.optimise.gain import optimal_gain
from pinklqr.optimise.search import OptimalGain
from pinklqr.optimise.steady_state import optimal_average_gain
from pinklqr.study.noise import NoiseKeys, noise_keys
from pinklqr.study.values import Horizon

MISSING = "missing without a steady state"


class LongRun(SchemeComparison):
    """What a scheme leaves out comes from `noise`."""

    ignores = ("discount",)
    figures = ("long_run_gain",)

    horizons: list[Horizon] = Field(
        default=[10, 30, 100, 300, 1000],
        min_length=1,
        max_length=100,
        description="The values of T.",
    )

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
        boxes = "state_limits", "action_limits"
        rows = {k: as_pair(k, v).shape[1:2] for k, v in self if k in boxes and v is not None}
        by_step = {k: None for k in rows if self.horizon and rows[k] == (self.horizon + 1,)}
        return super().with_defaults().but(horizons=horizons, horizon=horizons[-1], **by_step)

    def check_scheme(self, noise: Noise) -> None:
        if not _has_steady_state(noise):
            for horizon in self.horizons:
                noise.check(replace(self.problem, horizon=horizon))
            # The want of a length is the only reason for no steady state that is let pass.
            noise = noise.with_fields(length=max(2, self.problem.steps))
        evaluator(self.problem.system, noise).steady_state_lags(1)
        average_cost(self.problem, self.gain, noise)

    def compute(self) -> Result:
        dims, noises = gain_dims(self.problem), self.noise_models()
        problems = [replace(self.problem, horizon=T) for T in self.horizons]
        K0s = [optimal_gain(problem, WhiteNoise(0.0)) for problem in problems]
        optima = [
            [optimal_gain(p, noise) for p in problems] for noise in tracked(noises, "schemes")
        ]
        pairs = list(zip(problems, K0s, strict=True))
        cost_of_K0 = np.array(
            [[cost_or_estimate(p, K0.gain, noise).total for p, K0 in pairs] for noise in noises]
        )
        steady, cost_per_step = zip(*map(self._steady_state, noises), strict=True)

        gain, cost, converged, stable = (
            np.array([_stacked(row, field) for row in optima])
            for field in ("gain", "cost", "converged", "stable")
        )
        distance = np.linalg.norm(gain - _stacked(steady, "gain")[:, None], axis=(2, 3))
        per_pair = partial(variable, "scheme horizons")
        per_scheme, per_horizon = partial(variable, "scheme"), partial(variable, "horizons")
        variables = scheme_axis(self.named_noises) | {
            "horizons": per_horizon(self.horizons, "horizon"),
            "gain": variable(f"scheme horizons {dims}", gain, "best constant gain found, K*"),
            "cost": per_pair(cost, "expected cost of K*"),
            "converged": per_pair(converged, "whether it converged"),
            "stable": per_pair(stable, "whether its loop is stable"),
            "noise_free_gain": variable(
                f"horizons {dims}", _stacked(K0s, "gain"), "best constant gain without noise, K0"
            ),
            "noise_free_converged": per_horizon(_stacked(K0s, "converged"), "whether it converged"),
            "noise_free_stable": per_horizon(_stacked(K0s, "stable"), "whether its loop is stable"),
            "noise_free_gain_cost": per_pair(cost_of_K0, "expected cost of K0 under the noise"),
            "saving": per_pair(saving(cost_of_K0, cost), "share of that cost which K* saves"),
            "steady": per_scheme(
                [*map(_has_steady_state, noises)], "whether it has a steady state"
            ),
            "distance": per_pair(distance, f"Frobenius distance from long_run_gain; {MISSING}"),
            "long_run_gain": variable(
                f"scheme {dims}", _stacked(steady, "gain"), f"best steady-state gain; {MISSING}"
            ),
            "long_run_cost": per_scheme(_stacked(steady, "cost"), f"its cost per step; {MISSING}"),
            "long_run_converged": per_scheme(_stacked(steady, "converged"), "its convergence"),
            "average_cost": per_scheme(cost_per_step, f"cost per step of K; {MISSING}"),
        }
        attrs = instability_attrs(self.problem, stable, _stacked(K0s, "stable"))
        return self.result("Best gains over the horizon", variables, **attrs)

    def _steady_state(self, noise: Noise) -> tuple[OptimalGain, float]:
        """The gain with the least cost per step, and the cost per step of the system's gain."""
        if not _has_steady_state(noise):
            return OptimalGain(np.full_like(self.gain, np.nan), np.nan, MISSING, np.nan), np.nan
        best = optimal_average_gain(self.problem, noise, start=self.gain)
        return best, average_cost(self.problem, self.gain, noise)


def _stacked(optima: Sequence[OptimalGain], field: str) -> Array:
    return np.array([getattr(optimum, field) for optimum in optima])


def _has_steady_state(noise: Noise) -> bool:
    """Colored noise without a length has none: its spectrum changes with the horizon."""
    return not (isinstance(noise, ColoredNoise) and noise.length is None)
