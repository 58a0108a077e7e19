"""How many episodes learning takes, at the step size that suits it best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.learning.training import Trainer
from pinklqr.model.loop import ClosedLoop

WITHIN = 0.05  # of the best noise-free cost
STEP_SIZES = 2.0 ** np.arange(-12, 0.5, 0.5)  # times ‖K₀‖² over the start's noise-free cost
TUNING_RUNS = 32

# From step sizes, one per run, and a number that tells its random draws apart.
Trainers = Callable[[Array, int], Trainer]


class Arrivals(NamedTuple):
    """For each run, the episodes until its gain first got there, or infinity, and that gain."""

    episodes: Array
    gains: Array


@np.errstate(all="ignore")
def arrivals(trainer: Trainer, goal: float, most: int, group: int = 0) -> Arrivals:
    """`goal` is a noise-free cost. Given a `group` size, it stops once one group is all there."""
    problem, runs = trainer.problem, len(trainer.runs)
    found = Arrivals(np.full(runs, np.inf), np.full(trainer.gains.shape, np.nan))
    for episodes in range(trainer.batch, most + 1, trainer.batch):
        trainer.step()
        if not len(trainer.runs):
            break
        there = ClosedLoop(problem, trainer.gains @ problem.outputs).noise_free_totals() <= goal
        found.episodes[trainer.runs[there]] = episodes
        found.gains[trainer.runs[there]] = trainer.gains[there]
        trainer.keep(~there)
        if group and np.isfinite(found.episodes).reshape(-1, group).all(axis=1).any():
            break
    return found


def at_best_step_size(
    trainers: Trainers, unit: float, goal: float, most: int, runs: int
) -> tuple[int, Arrivals]:
    """Which of `STEP_SIZES` · `unit` is best, and fresh runs at that one, so that no luck in the
    choice counts. A tuning run that never arrives counts as four times the longest that does."""
    sizes = unit * STEP_SIZES
    validate_on_task = arrivals(
        trainers(sizes.repeat(TUNING_RUNS), 0), goal, most, TUNING_RUNS
    ).episodes
    never = 4 * np.max(validate_on_task, where=np.isfinite(validate_on_task), initial=1)
    best = int(
        np.log(np.minimum(validate_on_task, never)).reshape(-1, TUNING_RUNS).mean(axis=1).argmin()
    )
    return best, arrivals(trainers(np.full(runs, sizes[best]), 1), goal, most)


def median_with_interval(episodes: Array) -> Array:
    """The median over the last axis, and the order statistics that hold it with 95% confidence."""
    from scipy.special import bdtr

    ordered, runs = np.sort(episodes), episodes.shape[-1]
    below = int(np.sum(bdtr(np.arange(runs), runs, 0.5) <= 0.025)) - 1
    return np.moveaxis(ordered[..., [runs // 2, below, -1 - below]], -1, 0)
