"""Sample complexity: how many episodes learning takes, at the step size that suits it best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.learning.training import Trainer
from pinklqr.model.loop import ClosedLoop

WITHIN = 0.05  # of the best noise-free cost
STEP_SIZES = 2.0 ** np.arange(-12, 0.5, 0.5)  # times ‖K₀‖² over the start's noise-free cost
TUNING_RUNS = 32

# Makes a trainer from step sizes, one per run, and a number that tells its random draws apart.
Trainers = Callable[[Array, int], Trainer]


class HittingTimes(NamedTuple):
    """For each run, the episodes until it first reached the goal, or infinity, and its gain."""

    episodes: Array
    gains: Array


@np.errstate(all="ignore")
def hitting_times(trainer: Trainer, goal: float, most: int, group: int = 0) -> HittingTimes:
    """Trains each run until its noise-free cost is within the `goal`, or for `most` episodes.

    Given a `group` size, it stops once all the runs of one group have reached the goal.
    """
    system, runs = trainer.system, len(trainer.runs)
    hits = HittingTimes(np.full(runs, np.inf), np.full(trainer.gains.shape, np.nan))
    for episodes in range(trainer.batch, most + 1, trainer.batch):
        trainer.step()
        if not len(trainer.runs):
            break
        reached = ClosedLoop.on_outputs(system, trainer.gains).noise_free_totals() <= goal
        hits.episodes[trainer.runs[reached]] = episodes
        hits.gains[trainer.runs[reached]] = trainer.gains[reached]
        trainer.keep(~reached)
        if group and np.isfinite(hits.episodes).reshape(-1, group).all(axis=1).any():
            break
    return hits


def at_best_step_size(
    trainers: Trainers, unit: float, goal: float, most: int, runs: int
) -> tuple[int, HittingTimes]:
    """Which of `STEP_SIZES` · `unit` is best, and fresh runs at that one, so that no luck in the
    choice counts. A tuning run that never arrives counts as four times the longest that does."""
    sizes = unit * STEP_SIZES
    tuner = trainers(sizes.repeat(TUNING_RUNS), 0)
    episodes = hitting_times(tuner, goal, most, TUNING_RUNS).episodes.reshape(-1, TUNING_RUNS)
    never = 4 * np.max(episodes, where=np.isfinite(episodes), initial=1)
    best = int(np.log(np.minimum(episodes, never)).mean(axis=1).argmin())
    return best, hitting_times(trainers(np.full(runs, sizes[best]), 1), goal, most)


def median_with_interval(episodes: Array) -> Array:
    """The median over the last axis, and the order statistics that hold it with 95% confidence."""
    from scipy.special import bdtr

    ordered, runs = np.sort(episodes), episodes.shape[-1]
    below = int(np.sum(bdtr(np.arange(runs), runs, 0.5) <= 0.025)) - 1
    return np.moveaxis(ordered[..., [runs // 2, below, -1 - below]], -1, 0)
