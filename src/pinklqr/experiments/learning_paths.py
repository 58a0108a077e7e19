"""Real training runs in the plane of two entries of K, over the cost's contours."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from pinklqr._numerics.arrays import Array
from pinklqr.datasets import Dataset, gain_dims, variable
from pinklqr.evidence.findings import Finding, agrees, undecided, within
from pinklqr.evidence.plain.learning import update
from pinklqr.evidence.rests import resting_point
from pinklqr.evidence.result import Evidence, best_gain, spread_evenly
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.experiments._learning import Learning
from pinklqr.experiments._risks import with_risks
from pinklqr.learning.gain import learned_gain
from pinklqr.learning.learner import Baseline, Learner, gaussian
from pinklqr.learning.training import Score, Trainer, train
from pinklqr.settings.values import Number, count
from pinklqr.sizes import DOUBLE_MB, Size, cost_seconds, simulation_seconds, working_mb

LEARNERS: dict[str, tuple[Baseline, Score]] = {
    "critic": ("critic", "usual"),
    "mean baseline": ("mean", "usual"),
    "unbiased score": ("critic", "unbiased"),
}
POINTS = 25  # on each axis of the contours
STEP = 0.02  # the default step size, times ‖K₀‖² over the start's expected cost


class LearningPaths(Learning):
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
        noise, sizes = gaussian(self.problem, self.model), np.zeros(self.runs)
        Trainer(self.problem, noise, Learner(), "unbiased", self.timid_start, sizes, self.batch, 0)

    def size(self) -> Size:
        problem, episodes = self.problem, len(LEARNERS) * self.runs * self.iterations * self.batch
        seconds = (2 + problem.states) * simulation_seconds(problem, self.model, episodes)
        seconds += 2 * (20 + 4 * problem.mask.size) * self.update_seconds
        pairs = 3 * DOUBLE_MB * (problem.steps * sum(problem.H.shape)) ** 2
        seconds += POINTS**2 * cost_seconds(problem, self.model)
        return Size(seconds, working_mb(problem, [self.model]) + pairs + 1000)

    def run(self) -> Dataset:
        problem, noise, start, dims = (
            self.problem,
            self.model,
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
            return cost_or_estimate(self.problem, K, self.model).total
        except ValueError:  # a corner of the plane where the loop overflows
            return np.inf

    @staticmethod
    def audit(found: Evidence) -> Iterator[Finding]:
        scheme, best, paths, settled = found.noise, found["gain"], found["paths"], np.array(True)
        yield from best_gain(found, "K*", best, scheme, settled, None)
        yield from best_gain(found, "K₀", found["noise_free_gain"], found.quiet, settled, None)
        yield agrees("first gains against the start", paths[:, :, 0], found["start_gain"], 1e-9)
        for i, j in zip(*(spread_evenly(POINTS, 3)[::k] for k in (1, -1)), strict=True):
            K = best.copy()
            K.flat[found["entries"]] = found["first"][i], found["second"][j]
            if np.isfinite(found["cost"][i, j]):
                again = found.exact(K, scheme)["cost"]
                yield agrees(
                    "a contour's cost against the plain recursion", found["cost"][i, j], again
                )
        for i, baseline in enumerate(map(str, found["baseline"])):
            rest = (
                found["learned_gain"][i],
                scheme,
                baseline,
                found["converged"][i],
                found["attracts"][i],
            )
            yield from resting_point(found, f"learned gain, {baseline}", *rest)
            yield _steps(found, paths[i][~found["diverged"][i]], baseline)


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


def _steps(found: Evidence, paths: Array, baseline: str) -> Finding:
    """Early steps less their exact means must average out. The critic is only fitted, so it gets
    2% of the first step beside four standard errors."""
    check, first = f"training steps, {baseline}, against the dense step", paths.shape[1] // 20
    gains = paths[:4, first : first + 16]
    taken = (gains[:, :-1] - gains[:, 1:]).reshape(-1, *gains.shape[2:]) / found.attrs["step_size"]
    if (
        len(taken) < 30
        or not taken.any(axis=(1, 2)).all()
        or found.plant.steps * found["gain"].size > 1000
    ):
        return undecided(check, 1, "too few steps of a warm critic, or too large to recompute")
    points = found["start_gain"], *gains[:, :-1].reshape(taken.shape)
    initial, *exact = (
        update(found.plant, K, found.noise, baseline, found.attrs["gae_lambda"]) for K in points
    )
    error = np.std(taken - exact, axis=0, ddof=1) / np.sqrt(len(taken))
    sampled, mean = taken.mean(axis=0), np.mean(exact, axis=0)
    return within(check, sampled, mean, np.abs(sampled - mean), 4 * error + 0.02 * np.abs(initial))
