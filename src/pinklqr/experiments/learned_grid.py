"""Where learning rests over a grid of noise settings: the counterpart of Fig. 5."""

from functools import partial
from typing import Any, Self

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.exact.cost import grid_costs
from pinklqr.experiments._datasets import gain_dims, on_grid, variable
from pinklqr.experiments._learning import LearningExperiment
from pinklqr.experiments._risks import with_risks
from pinklqr.experiments._sizes import DOUBLE_MB, Size, gain_seconds, working_mb
from pinklqr.experiments._sweeps import ParallelSweep
from pinklqr.io.results import Dataset
from pinklqr.learning.flow import Status
from pinklqr.learning.gain import as_start, evaluate_gain, grid_fixed_points
from pinklqr.learning.learner import Baseline, Learner, require_gaussian
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.stability import is_stable
from pinklqr.noise import WhiteNoise
from pinklqr.optimise.gain import check_optimisable, grid_gains, optimal_gain
from pinklqr.optimise.minimize import Stop

ENDS = ", ".join(f"{end.value} {end.reason}" for end in Status)


class LearnedGrid(ParallelSweep, LearningExperiment):
    default_points = 21
    ignores = ("K",)
    figures = ("learned_gain_shift",)

    baseline: Baseline = "critic"

    def with_defaults(self) -> Self:
        """Without noise nothing is learnt, so σ starts above zero."""
        found = super().with_defaults()
        if self.sweep is None and found.sweep and "sigma" in found.sweep:
            return found.but(sweep=found.sweep | {"sigma": {"start": 0.05, "stop": 1.0, "num": 20}})
        return found

    def check(self) -> None:
        super().check()
        as_start(self.problem, self.start)
        for noise in self.noise_models():
            check_optimisable(
                self.problem, require_gaussian(self.problem, noise.scaled(self.cells.factor.min()))
            )

    def size(self) -> Size:
        problem, cells = self.problem, self.point_count
        each = (20 + 4 * problem.mask.size) * self.update_seconds + 2e-3
        pairs = 3 * DOUBLE_MB * (problem.steps * sum(problem.H.shape)) ** 2
        return Size(
            cells * (each + gain_seconds(problem, self.last_noise) / 3),
            working_mb(problem, [self.last_noise]) + pairs,
            8 * DOUBLE_MB * cells * (problem.mask.size + 4),
            pieces=cells,
        )

    def item_count(self) -> int:
        return self.point_count

    def solve(self, items: Indices) -> dict[str, Array]:
        problem, cells = self.problem, self.cells.take(items)
        rests = grid_fixed_points(
            problem, cells, Learner(self.baseline, self.gae_lambda), self.start
        )
        best = grid_gains(problem, cells)
        costs = [
            evaluate_gain(problem, *pair)[1:]
            for pair in zip(rests.gain, cells.noises(), strict=True)
        ]
        found: dict[str, Any] = {"costs": np.array(costs), **rests._asdict()}
        found |= {"best": best.gain, "best_cost": best.cost, "best_stop": best.stop}
        return found

    def run(self) -> Dataset:
        problem, found, dims = self.problem, self.solved(), gain_dims(self.problem)
        quiet, grid = optimal_gain(problem, WhiteNoise(0.0)), partial(on_grid, self.grid)
        noise_free, ignoring = grid_costs(problem, quiet.gain, self.cells)
        gain, (cost, quiet_cost), best_cost = found["gain"], found["costs"].T, found["best_cost"]
        radius, shift = ClosedLoop(problem, gain @ problem.outputs).radii, gain - quiet.gain
        best_quiet = ClosedLoop(problem, found["best"] @ problem.outputs).noise_free_totals()
        variables = {
            "gain": grid(dims, gain, "gain at which learning rests, or where it was given up"),
            "converged": grid("", found["end"] == Status.CONVERGED, "whether it rests"),
            "status": grid("", found["end"].astype(np.int8), f"how learning ended: {ENDS}"),
            "attracts": grid("", found["attracts"], "whether it returns there from every side"),
            "spectral_radius": grid("", radius, "spectral radius of its loop"),
            "stable": grid("", is_stable(radius), "whether that is below 1"),
            "cost": grid("", cost, "its expected cost"),
            "cost_without_noise": grid("", quiet_cost, "its cost with the noise off"),
            "optimal_gain": grid(dims, found["best"], "best constant gain found, K*"),
            "optimal_converged": grid("", found["best_stop"] == Stop.CONVERGED, "of that search"),
            "optimal_cost": grid("", best_cost, "expected cost of K*"),
            "optimal_cost_without_noise": grid("", best_quiet, "its cost with the noise off"),
            "regret": grid("", cost / best_cost - 1, "share by which learning costs more than K*"),
            "noise_free_gain": variable(dims, quiet.gain, "best constant gain without noise, K0"),
            "noise_free_converged": variable("", quiet.converged, "whether its search converged"),
            "noise_free": variable("", noise_free, "its cost with the noise off"),
            "noise_free_gain_cost": grid("", noise_free + ignoring.excess, "and with it on"),
            "gain_shift": grid(dims, shift, "learned gain - K0"),
            "shift_norm": grid("", np.linalg.norm(shift, axis=(1, 2)), "its Frobenius norm"),
        }
        learner = {"baseline": self.baseline, "gae_lambda": self.gae_lambda}
        return with_risks(self.dataset("Where learning rests", variables, **learner))
