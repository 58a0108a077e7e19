"""The evaluator for guided noise under constraints, which is not Gaussian, and so is sampled."""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.exact.evaluator import Cost, Evaluator, RunTimes
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.risk import Risk
from pinklqr.model.stability import loop_radius
from pinklqr.noise import AdditiveNoise
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.fixed_draws import FixedDraws
from pinklqr.sampling.simulation import draws_of, replay

EPISODES = 2000


class ConstrainedEvaluator(Evaluator[AdditiveNoise]):
    """The draws are fixed, so that an estimate is smooth in σ."""

    is_additive = True
    is_gaussian = scales_with_variance = False

    @property
    def is_exact(self) -> bool:
        return False

    def require_exact(self, what: str) -> NoReturn:
        raise ValueError(
            f"{what} needs exact moments, and guided noise with constraints has none. Drop the "
            "constraints, or use simulate."
        )

    def cost(self, loop: ClosedLoop, radius: float) -> Cost:
        """Only the mean of the start meets the noise in the cost, so the rest is left exact."""
        deterministic = loop.deterministic_system()
        samples = draws_of(self.system, self.noise, EPISODES)
        runs, quiet = (
            replay(deterministic, loop.K[0, 0], self.noise, s, keep=0)
            for s in (samples, 0 * samples[:1])
        )
        terms = {"noise_free": loop.noise_free_cost(), "excess": runs.step_costs - quiet.step_costs}
        return Cost(terms, radius, False, _standard_error(runs.costs))

    def power(self, K: ArrayLike) -> Cost:
        squares = np.mean(draws_of(self.system, self.noise, EPISODES) ** 2, axis=2)
        per_step = squares.mean(axis=0) / self.system.steps
        terms = {"noise_free": 0 * per_step, "excess": per_step}
        error = _standard_error(squares.mean(axis=1))
        return Cost(terms, loop_radius(self.system, K), False, error)

    def risks(
        self, K: ArrayLike, factors: Array, draws: FixedDraws, most_episodes: int
    ) -> Iterator[Risk]:
        """The noise is not proportional to σ, so each factor needs draws of its own."""
        for factor in factors:
            scaled_draws = FixedDraws(self.system, self.noise.scaled(factor))
            yield from super().risks(K, np.ones(1), scaled_draws, most_episodes)

    def trusts(self, K: ArrayLike, sample: Sample) -> bool:
        """Always, since constraints only thin the tails."""
        return True

    def run_times(self) -> RunTimes:
        return RunTimes(0.03 * self.system.steps, 0.0, 0.0)


def _standard_error(samples: Array) -> float:
    return float(samples.std(ddof=1) / np.sqrt(len(samples)))
