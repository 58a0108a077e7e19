"""The fixed point of learning over a grid of noise settings: the counterpart of Fig. 5."""

from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.exact.cost import cost_or_estimate, grid_costs
from pinklqr.experiments._datasets import Result, gain_dims, on_grid, variable
from pinklqr.experiments._gains import noise_free_variables
from pinklqr.experiments._learning import BaselineKey, LearningExperiment, learner_attrs
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import ParallelSweep
from pinklqr.learning.flow import Status
from pinklqr.learning.gain import as_start, grid_fixed_points
from pinklqr.learning.learner import require_gaussian
from pinklqr.learning.update import require_affordable
from pinklqr.model.basis import safe_basis
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.stability import is_stable
from pinklqr.noise import WhiteNoise
from pinklqr.optimise.gain import check_optimisable, grid_gains, optimal_gain
from pinklqr.optimise.minimize import Stop
from pinklqr.study.values import Matrix

STATUSES = ", ".join(f"{status.value} {status.reason}" for status in Status)


class LearnedGrid(ParallelSweep, LearningExperiment):
    default_points = 21
    # Without noise nothing is learnt, so σ starts above zero.
    default_sigmas = {"start": 0.05, "stop": 1.0, "num": 20}  # noqa: RUF012
    ignores = ("K",)
    figures = ("learned_gain_shift",)

    baseline: BaselineKey = "state_critic"
    start: Matrix | None = Field(
        default=None,
        description="The gain at which learning begins. Default: LQR, or its counterpart.",
    )

    def check(self) -> None:
        super().check()
        problem, learner = self.problem, self.learner_with(self.baseline)
        start = as_start(problem, self.start)
        for noise in self.noise_models():
            weakest = require_gaussian(
                problem.system, noise.scaled(self.noise_grid.sigma_factor.min())
            )
            check_optimisable(problem, weakest)
            require_affordable(problem.system, start, weakest, learner)

    def workload(self) -> Workload:
        points = self.point_count
        stored = points * (3 * self.problem.mask.size + 12)
        return Workload(
            searches=points / 3, fixed_points=points, stored_numbers=stored, pieces=points
        )

    def solve(self, items: Indices) -> dict[str, Array]:
        problem, noises = self.problem, self.noise_grid.take(items)
        learner = self.learner_with(self.baseline)
        learned = grid_fixed_points(problem, noises, learner, self.start)
        optima = grid_gains(problem, noises)
        pairs = zip(learned.gain, noises.noises(), strict=True)
        costs = [cost_or_estimate(problem, K, noise) for K, noise in pairs]
        arrays: dict[str, Any] = learned._asdict() | {
            "cost": [cost.total for cost in costs],
            "cost_without_noise": [cost.noise_free for cost in costs],
            "optimal_gain": optima.gain,
            "optimal_converged": optima.stop == Stop.CONVERGED,
            "optimal_cost": optima.cost,
        }
        return {name: np.asarray(values) for name, values in arrays.items()}

    def compute(self) -> Result:
        problem, solved, dims = self.problem, self.solved(), gain_dims(self.problem)
        K0 = optimal_gain(problem, WhiteNoise(0.0))
        noise_free, costs_of_K0 = grid_costs(problem, K0.gain, self.noise_grid)
        gain, status = solved["gain"], solved["end"]
        radius, shift = ClosedLoop.on_outputs(problem.system, gain).radii, gain - K0.gain
        moved = safe_basis(problem.system, K0.gain).system  # where rounding is harmless
        noise_off = ClosedLoop.on_outputs(moved, solved["optimal_gain"]).noise_free_totals()
        regret = solved["cost"] / solved["optimal_cost"] - 1
        per_point, gains = partial(on_grid, self.grid, ""), partial(on_grid, self.grid, dims)
        variables = {
            "gain": gains(gain, "fixed point of learning, or where it was given up"),
            "converged": per_point(status == Status.CONVERGED, "whether it is a fixed point"),
            "status": per_point(status.astype(np.int8), f"how learning ended: {STATUSES}"),
            "attracts": per_point(solved["attracts"], "whether that point is locally stable"),
            "spectral_radius": per_point(radius, "spectral radius of its loop"),
            "stable": per_point(is_stable(radius), "whether that is below 1"),
            "cost": per_point(solved["cost"], "its expected cost"),
            "cost_without_noise": per_point(solved["cost_without_noise"], "with the noise off"),
            "optimal_gain": gains(solved["optimal_gain"], "best constant gain found, K*"),
            "optimal_converged": per_point(solved["optimal_converged"], "of that search"),
            "optimal_cost": per_point(solved["optimal_cost"], "expected cost of K*"),
            "optimal_cost_without_noise": per_point(noise_off, "with the noise off"),
            "regret": per_point(regret, "share by which learning costs more than K*"),
            **noise_free_variables(problem, K0),
            "noise_free": variable("", noise_free, "expected cost of K0 with the noise off"),
            "noise_free_gain_cost": per_point(noise_free + costs_of_K0.excess, "and with it on"),
            "gain_shift": gains(shift, "learned gain - K0"),
            "shift_norm": per_point(np.linalg.norm(shift, axis=(1, 2)), "its Frobenius norm"),
        }
        learner = learner_attrs(self.learner_with(self.baseline))
        return self.result("The fixed point of learning", variables, **learner)
