"""Real training runs in the plane of two entries of K, over the cost's contours."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from pinklqr._numerics.arrays import Array
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.experiments._datasets import Result, gain_dims, variable
from pinklqr.experiments._learning import LearningExperiment
from pinklqr.experiments._sizes import Workload
from pinklqr.learning.gain import learned_gain
from pinklqr.learning.learner import Baseline, Learner, require_gaussian
from pinklqr.learning.training import Score, Trainer, train
from pinklqr.learning.update import require_affordable
from pinklqr.study.values import Number, count

LEARNERS: dict[str, tuple[Baseline, Score]] = {
    "state critic": ("state_critic", "usual"),
    "critic": ("critic", "usual"),
    "mean baseline": ("mean", "usual"),
    "unbiased score": ("critic", "unbiased"),
}
# Their fixed points are marked.
BASELINES: tuple[Baseline, ...] = ("state_critic", "critic", "mean")
SETTINGS = ("gae_lambda", "its λ"), ("gamma", "its γ"), ("bootstrap", "whether it bootstraps")
POINTS = 25  # on each axis of the contours
STEP = 0.02  # the default step size, times ‖K₀‖² over the start's expected cost


class LearningPaths(LearningExperiment):
    draws_at_random = True
    ignores = ("K",)
    figures = ("paths_in_gain_space",)

    batch: Annotated[int, count(2, 10**6)] = Field(default=128, description="Episodes in a step.")
    iterations: Annotated[int, count(10, 10**5)] = Field(
        default=1500, description="Steps in a run."
    )
    runs: Annotated[int, count(1, 100)] = Field(default=4, description="Training runs.")
    step_size: Annotated[Number, Field(gt=0)] | None = Field(
        default=None,
        description="The learning rate. Default: by the size of the gain and of the cost.",
    )

    def check(self) -> None:
        super().check()
        if self.problem.mask.sum() < 2:
            raise ValueError("A plane needs a gain with two free entries. Use learned_grid.")
        noise, sizes = require_gaussian(self.problem.system, self.noise_model), np.zeros(self.runs)
        # This refuses noise that has no score, and a batch that is too large.
        for name, (_, score) in LEARNERS.items():
            learner, start = self._learner(name), self.initial_gain
            Trainer(self.problem.system, noise, learner, score, start, sizes, self.batch, 0)
            require_affordable(self.problem.system, start, noise, learner)

    def _learner(self, name: str) -> Learner:
        baseline, score = LEARNERS[name]
        return (
            self.learner_with(baseline)
            if score == "usual"
            else Learner.of(self.problem.system, baseline)
        )

    def workload(self) -> Workload:
        episodes = len(LEARNERS) * self.runs * self.iterations * self.batch
        return Workload(
            costs=POINTS**2, fixed_points=3, training_episodes=episodes, working_numbers=2.1e7
        )

    def compute(self) -> Result:
        problem, noise, start = self.problem, self.noise_model, self.initial_gain
        learners = list(map(self.learner_with, BASELINES))
        learned = [learned_gain(problem, noise, start=start, **vars(one)) for one in learners]
        best, K0 = learned[0].optimal.gain, learned[0].noise_free.gain
        start_cost = cost_or_estimate(problem, start, noise).total
        step_size = self.step_size or STEP * float(np.sum(K0**2)) / start_cost
        paths = [self._training_paths(name, step_size) for name in LEARNERS]

        marks = np.array([start, best, K0, *(point.gain for point in learned if point.converged)])
        entries, (x, y) = _plane(marks, problem.mask)
        plane = np.tile(best.ravel(), (POINTS, POINTS, 1))
        plane[..., entries[0]], plane[..., entries[1]] = x[:, None], y
        costs = [[self._cost(K.reshape(best.shape)) for K in row] for row in plane]

        dims, diverged = gain_dims(problem), np.isnan(paths).any(axis=(2, 3, 4))
        per_baseline = partial(variable, "baseline")
        variables = {
            "learner": variable("learner", list(LEARNERS), "baseline and score"),
            "paths": variable(
                f"learner run iteration {dims}", paths, "gain; missing once it diverged"
            ),
            "diverged": variable("learner run", diverged, "whether it did"),
            "baseline": per_baseline(BASELINES, "baseline of the usual score"),
            **{
                key: per_baseline([vars(one)[key] for one in learners], text)
                for key, text in SETTINGS
            },
            "learned_gain": variable(f"baseline {dims}", [p.gain for p in learned], "fixed point"),
            "converged": per_baseline([p.converged for p in learned], "whether it is one"),
            "attracts": per_baseline([p.attracts for p in learned], "whether it is locally stable"),
            "gain": variable(dims, best, "best constant gain found, K*"),
            "noise_free_gain": variable(dims, K0, "best constant gain without noise, K0"),
            "start_gain": variable(dims, start, "gain at which training begins"),
            "entries": variable("axis", entries, "the plane's entries of K, counted row by row"),
            "first": variable("first", x, "value of the first entry"),
            "second": variable("second", y, "value of the second entry"),
            "cost": variable("first second", costs, "expected cost, with other entries as in K*"),
        }
        settings = {"batch": self.batch, "step_size": step_size}
        return self.result("Training runs", variables, **settings)

    def _training_paths(self, learner: str, step_size: float) -> Array:
        """The gains of every run, (runs, iterations + 1, m, n)."""
        noise, counts = self.noise_model, (self.iterations, self.batch, self.runs)
        keys: dict[str, Any] = vars(self._learner(learner)) | {"score": LEARNERS[learner][1]}
        keys |= {"start": self.initial_gain, "seed": self.seed_for(noise, learner)}
        return train(self.problem, noise, step_size, *counts, **keys).gains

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
