"""Real training runs in the plane of two entries of K, over the cost's contours."""

from typing import Annotated

import numpy as np
from pydantic import Field

from pinklqr._numerics.arrays import Array
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.experiments._datasets import gain_dims, variable
from pinklqr.experiments._learning import LearningExperiment
from pinklqr.experiments._risks import with_risks
from pinklqr.experiments._sizes import DOUBLE_MB, Size, cost_seconds, simulation_seconds, working_mb
from pinklqr.io.results import Dataset
from pinklqr.learning.gain import learned_gain
from pinklqr.learning.learner import Baseline, Learner, require_gaussian
from pinklqr.learning.training import Score, Trainer, train
from pinklqr.study.values import Number, count

LEARNERS: dict[str, tuple[Baseline, Score]] = {
    "critic": ("critic", "usual"),
    "mean baseline": ("mean", "usual"),
    "unbiased score": ("critic", "unbiased"),
}
POINTS = 25  # on each axis of the contours
STEP = 0.02  # the default step size, times ‖K₀‖² over the start's expected cost


class LearningPaths(LearningExperiment):
    draws_at_random = True
    ignores = ("K",)
    figures = ("paths_in_gain_space",)

    batch: Annotated[int, count(2, 10**6)] = 128
    iterations: Annotated[int, count(10, 10**5)] = 1500
    runs: Annotated[int, count(1, 100)] = 4
    step_size: Annotated[Number, Field(gt=0)] | None = Field(
        default=None, description="By default it follows the size of the gain and of the cost."
    )

    def check(self) -> None:
        super().check()
        if self.problem.mask.sum() < 2:
            raise ValueError("A plane needs a gain with two free entries. Use learned_grid.")
        noise, sizes = require_gaussian(self.problem, self.noise_model), np.zeros(self.runs)
        Trainer(self.problem, noise, Learner(), "unbiased", self.timid_start, sizes, self.batch, 0)

    def size(self) -> Size:
        problem, episodes = self.problem, len(LEARNERS) * self.runs * self.iterations * self.batch
        seconds = (2 + problem.states) * simulation_seconds(problem, self.noise_model, episodes)
        seconds += 2 * (20 + 4 * problem.mask.size) * self.update_seconds
        pairs = 3 * DOUBLE_MB * (problem.steps * sum(problem.H.shape)) ** 2
        seconds += POINTS**2 * cost_seconds(problem, self.noise_model)
        return Size(seconds, working_mb(problem, [self.noise_model]) + pairs + 1000)

    def run(self) -> Dataset:
        problem, noise, start, dims = (
            self.problem,
            self.noise_model,
            self.timid_start,
            gain_dims(self.problem),
        )
        rests = [
            learned_gain(problem, noise, b, self.gae_lambda, start) for b in ("critic", "mean")
        ]
        best, quiet = rests[0].optimal.gain, rests[0].noise_free.gain
        step = (
            self.step_size
            or STEP * float(np.sum(quiet**2)) / cost_or_estimate(problem, start, noise).total
        )
        paths = [
            train(
                problem,
                noise,
                step,
                self.iterations,
                self.batch,
                self.runs,
                baseline,
                self.gae_lambda if score == "usual" else 1.0,
                score,
                start,
                self.seed_for(noise, name),
            ).gains
            for name, (baseline, score) in LEARNERS.items()
        ]
        marks = np.array([start, best, quiet, *(rest.gain for rest in rests if rest.converged)])
        entries, (x, y) = _plane(marks, problem.mask)
        plane = np.tile(best.ravel(), (POINTS, POINTS, 1))
        plane[..., entries[0]], plane[..., entries[1]] = x[:, None], y
        costs = [[self._cost(K.reshape(best.shape)) for K in row] for row in plane]
        variables = {
            "learner": variable("learner", list(LEARNERS), "baseline and score"),
            "paths": variable(
                f"learner run iteration {dims}", paths, "gain; missing once it diverged"
            ),
            "diverged": variable(
                "learner run", np.isnan(paths).any(axis=(2, 3, 4)), "whether it did"
            ),
            "baseline": variable("baseline", ["critic", "mean"], "baseline of the usual score"),
            "learned_gain": variable(f"baseline {dims}", [r.gain for r in rests], "where it rests"),
            "converged": variable("baseline", [r.converged for r in rests], "whether it does"),
            "attracts": variable("baseline", [r.attracts for r in rests], "whether that attracts"),
            "gain": variable(dims, best, "best constant gain found, K*"),
            "noise_free_gain": variable(dims, quiet, "best constant gain without noise, K0"),
            "start_gain": variable(dims, start, "gain at which training begins"),
            "entries": variable("axis", entries, "the plane's entries of K, counted row by row"),
            "first": variable("first", x, "value of the first entry"),
            "second": variable("second", y, "value of the second entry"),
            "cost": variable("first second", costs, "expected cost, with other entries as in K*"),
        }
        settings = {"batch": self.batch, "step_size": step, "gae_lambda": self.gae_lambda}
        return with_risks(self.dataset("Training runs", variables, **settings))

    def _cost(self, K: Array) -> float:
        try:
            return cost_or_estimate(self.problem, K, self.noise_model).total
        except ValueError:  # a corner of the plane where the loop overflows
            return np.inf


def _plane(marks: Array, mask: Array) -> tuple[list[int], list[Array]]:
    """The two free entries in which the marked gains differ most, and their ranges."""
    flat = marks.reshape(len(marks), -1)
    spans = np.where(mask.ravel(), np.ptp(flat, axis=0), -1)
    entries = sorted(np.argsort(-spans, kind="stable")[:2].tolist())
    margins = [0.15 * (spans[e] or np.abs(flat).max() or 1.0) for e in entries]
    return entries, [
        np.linspace(flat[:, e].min() - margin, flat[:, e].max() + margin, POINTS)
        for e, margin in zip(entries, margins, strict=True)
    ]
