"""Simulated trajectories, their mean, and the exact expected trajectory (Fig. 3)."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from pinklqr.exact.cost import expected_trajectory, is_exact
from pinklqr.exact.families import evaluator
from pinklqr.experiments._base import Experiment
from pinklqr.experiments._datasets import SENSOR_NOISE, Result, on_grid, time_axis, variable
from pinklqr.experiments._system import SystemBuilder
from pinklqr.experiments.noise import Draws
from pinklqr.model.plants import power_system
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import replay
from pinklqr.study.schema import TopLevel
from pinklqr.study.values import count


class Trajectories(Draws):
    on_by_default = is_section = stores_risks = True
    sweeps_sigma = False
    ignores = previews = ()
    figures = ("fig3_trajectories",)

    paths: Annotated[int, count(1, 1000)] = Field(
        default=30, description="How many episodes are stored and drawn."
    )

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        for step in super().steps(study, build):
            shared = {key: getattr(step, key) for key in Draws.model_fields}
            yield Draws.model_construct(**shared).but(K=None)
            yield step

    def compute(self) -> Result:
        problem, K, noises = self.problem, self.gain, self.noise_grid.noises()
        draws = self.inputs_from("noise")[0]["draws"].values
        draws = draws.reshape(len(noises), *draws.shape[len(self.grid) :])
        episodes = draws.shape[1]
        # What matters here is the tail of the states, whatever Q and the discount make of them.
        watched = power_system(problem.system, K)
        watched = watched.but(Q=watched.to_states.T @ watched.to_states, R=0 * watched.R)
        paths, sensor_noise, means, errors, trusted, squares = [], [], [], [], [], []
        for noise, stored in zip(noises, draws, strict=True):
            runs = replay(problem.system, K, noise, stored, seed=self.seed_for(noise, "start"))
            paths.append(runs.states[: self.paths].copy())
            sensor_noise.append(runs.sensor_noise[: self.paths].copy())
            sizes = np.sum(runs.states**2, axis=(1, 2))
            trusted.append(evaluator(watched, noise).trusts(0 * K, Sample.of(sizes)))
            missing = 0.0 if trusted[-1] else np.nan
            means.append(runs.states.mean(axis=0) + missing)
            errors.append(runs.states.std(axis=0, ddof=1) / np.sqrt(episodes) + missing)
            squares.append(np.mean(runs.states**2, axis=(0, 1)))

        grid = partial(on_grid, self.grid)
        weight = np.mean(squares, axis=0) * np.diag(problem.Q)
        variables = {
            "t": time_axis(problem),
            "paths": grid("path t state", paths, "states of the first episodes"),
            "mean": grid("t state", means, "sample mean of the state"),
            "standard_error": grid("t state", errors, "standard error of that mean"),
            "trustworthy": grid("", trusted, "false where the mean is missing: sampling fails"),
            "state_cost": variable("state", weight, "Q[i,i] times the mean square of state i"),
        }
        if problem.sensor_cov.any():
            variables["sensor_noise"] = grid("path t sensor", sensor_noise, SENSOR_NOISE)
        if all(is_exact(problem, noise) for noise in noises):
            exact = [expected_trajectory(problem, K, noise) for noise in noises]
            variables["expected"] = grid("t state", exact, "exact expected state")
        return self.result("Trajectories under noise", variables, episodes=episodes)
