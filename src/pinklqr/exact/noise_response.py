"""What additive noises cost and cover under one gain. Both are linear in their covariance."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.exact.coverage import Space, covered, log_determinant
from pinklqr.exact.episode_sums import EpisodeSums
from pinklqr.exact.forced_response import ForcedResponse
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise

FREE = "Noise costs nothing here, so no budget limits it. Give R some weight."


class NoiseResponse:
    """The excess cost and the coverage `of` any additive noise under K, with their shared work."""

    def __init__(self, problem: Problem, K: ArrayLike, of: Space) -> None:
        self.problem, self.K, self.of, self.loop = problem, K, of, closed_loop(problem.system, K)
        self.entries = covered(problem, of)
        self.forced = ForcedResponse(self.loop)
        self._undiscounted = (
            self.forced.sums if problem.discount == 1 else EpisodeSums(self.loop.but(discount=1.0))
        )

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, noise: AdditiveNoise) -> tuple[float, Array]:
        """The excess cost, and the time-averaged covariance of (s, a) that the noise drives."""
        covariance = noise.covariance_over(self.problem)
        driven = self._undiscounted.driven(covariance) / self.problem.steps
        excess = float(self.forced.excess(covariance)[0])
        require_finite(driven, excess)
        return excess, driven

    def coverage(self, joint: Array) -> float:
        """The log-determinant of the covered block of a covariance of (s, a)."""
        return log_determinant(self.problem, self.K, joint, self.of)

    def coverage_per_cost(self, noise: AdditiveNoise) -> float:
        """The noise's coverage at the σ that adds 1 to the cost."""
        excess, driven = self(noise)
        if excess <= 0:
            raise ValueError(FREE)
        return self.coverage(driven / excess)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def noise_free(self) -> float:
        """The cost without exploration."""
        cost = float(self.loop.noise_free_cost().sum())
        require_finite(cost)
        return cost
