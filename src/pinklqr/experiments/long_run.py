"""The best gain as the horizon grows, and its limit: the gain with the least cost per step."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field

from pinklqr._numerics.progress import tracked
from pinklqr.datasets import Dataset, gain_dims, scheme_axis, unstable_advice, variable
from pinklqr.evidence.findings import Finding, agrees
from pinklqr.evidence.plain.moments import long_run_cost
from pinklqr.evidence.result import (
    Evidence,
    among_stable,
    best_gain,
    is_minimum,
    stability,
    with_neighbours,
)
from pinklqr.exact.families import evaluator
from pinklqr.exact.long_run import average_cost
from pinklqr.experiments._schemes import COLORS, Compared
from pinklqr.model.bounds import LIMITS, as_pair
from pinklqr.noise import Noise
from pinklqr.optimise.gain import optimal_gain
from pinklqr.optimise.long_run import optimal_average_gain
from pinklqr.settings.noise import NoiseKeys, noise_keys
from pinklqr.settings.values import Horizon


class LongRun(Compared):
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
        evaluator(self.problem, noise).long_run_lags(1)
        average_cost(self.problem, self.gain, noise)

    def run(self) -> Dataset:
        problem, dims = self.problem, gain_dims(self.problem)
        horizons = np.array(self.horizons)
        models = list(self.named_models.values())
        limits = [optimal_average_gain(problem, noise, start=self.gain) for noise in models]
        finite = [
            [optimal_gain(replace(problem, horizon=T), n) for T in horizons]
            for n in tracked(models, "schemes")
        ]

        def over_horizons(field: str) -> np.ndarray:
            return np.array([[getattr(best, field) for best in row] for row in finite])

        gain, limit_gain = over_horizons("gain"), np.array([best.gain for best in limits])
        distance = np.linalg.norm(gain - limit_gain[:, None], axis=(2, 3))
        under_K = [average_cost(problem, self.gain, noise) for noise in models]
        variables = scheme_axis(self.named_models) | {
            "horizons": variable("horizons", horizons, "horizon"),
            "gain": variable(f"scheme horizons {dims}", gain, "best constant gain found, K*"),
            "cost": variable("scheme horizons", over_horizons("cost"), "expected cost of K*"),
            "converged": variable(
                "scheme horizons", over_horizons("converged"), "whether it converged"
            ),
            "stable": variable(
                "scheme horizons", over_horizons("stable"), "whether its loop is stable"
            ),
            "distance": variable(
                "scheme horizons", distance, "Frobenius distance from the long-run gain"
            ),
            "long_run_gain": variable(
                f"scheme {dims}", limit_gain, "best gain in the steady state"
            ),
            "long_run_cost": variable("scheme", [b.cost for b in limits], "its cost per step"),
            "long_run_converged": variable(
                "scheme", [b.converged for b in limits], "its convergence"
            ),
            "average_cost": variable("scheme", under_K, "cost per step of K in the steady state"),
        }
        advice = unstable_advice(problem, over_horizons("stable"))
        return self.dataset("The long run", variables, **advice)

    @staticmethod
    def audit(found: Evidence) -> Iterator[Finding]:
        plant, limit = found.plant, found["long_run_gain"]
        distance = np.sqrt(np.sum((found["gain"] - limit[:, None]) ** 2, axis=(2, 3)))
        yield agrees("distance against the gains", found["distance"], distance, np.abs(limit).max())
        yield stability(found, "K*", found["gain"], found["stable"])
        for i, name, scheme in found.schemes():
            gains = np.concatenate([with_neighbours(limit[i]), found["K"][None]])
            costs = among_stable(plant, gains, partial(long_run_cost, plant, scheme=scheme))
            for what, cost in (("long_run_cost", costs[0]), ("average_cost", costs[-1])):
                yield agrees(f"{name}: {what} against the plain steady state", found[what][i], cost)
            yield from is_minimum(
                f"{name}: long-run gain", costs[:-1], found["long_run_converged"][i]
            )
            for j, horizon in enumerate(found["horizons"].tolist()):
                finite, check = replace(scheme, steps=horizon + 1), f"{name}: K* at T = {horizon}"
                K, cost = found["gain"][i, j], found["cost"][i, j]
                yield from best_gain(found, check, K, finite, found["converged"][i, j], cost)
                if j == 0:
                    yield found.cost_by_simulation(f"{check}: cost", cost, K, finite)
