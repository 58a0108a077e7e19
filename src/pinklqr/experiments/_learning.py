"""The settings that the experiments on learning share."""

from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from pinklqr._numerics.arrays import Array
from pinklqr.experiments._base import SystemExperiment
from pinklqr.learning.gain import as_start
from pinklqr.optimise.default_gain import default_gain
from pinklqr.study.values import Matrix, Number

TIMID = 0.01  # the factor on Q that gives the default start of a training run


class LearningExperiment(SystemExperiment):
    gae_lambda: Annotated[Number, Field(ge=0, le=1)] = 1.0
    start: Matrix | None = Field(default=None, description="The gain at which learning begins.")

    @cached_property
    def timid_start(self) -> Array:
        """A gain that is stable, but has much to learn."""
        problem = self.problem
        if self.start is not None:
            return as_start(problem, self.start)
        timid = problem.but(Q=TIMID * problem.Q, N=np.sqrt(TIMID) * problem.N)
        return as_start(problem, default_gain(timid))

    @property
    def update_seconds(self) -> float:
        size = sum(self.problem.H.shape)
        return self.problem.steps**2 * (1e-8 * size**2 + 1e-10 * size**3)
