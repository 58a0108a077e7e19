"""The settings that the experiments on policy-gradient learning share."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from pinklqr._numerics.arrays import Array
from pinklqr.experiments._base import SystemExperiment
from pinklqr.learning.gain import as_start
from pinklqr.learning.learner import Baseline, Learner
from pinklqr.optimise.default_gain import default_gain
from pinklqr.study.values import Matrix, Number

LOW_GAIN = 0.01  # the factor on Q whose default gain is the default start of a training run

Share = Annotated[Number, Field(ge=0, le=1)]
BaselineKey = Annotated[
    Baseline,
    Field(description="`state_critic` (PPO's), `critic` (which knows the time), `mean` or `none`."),
]


class LearningExperiment(SystemExperiment):
    gae_lambda: Share | None = Field(
        default=None, description="GAE's λ. Default: 0.95 for the state critic, else 1."
    )
    gamma: Share | None = Field(
        default=None,
        description="The learner's own γ. Default: 0.99 for the state critic, else the discount.",
    )
    bootstrap: bool = Field(
        default=True, description="Whether the state critic values the state after the last step."
    )
    start: Matrix | None = Field(
        default=None,
        description="The gain at which learning begins. Default: the default gain for Q / 100, "
        "which has much to learn.",
    )

    def learner_with(self, baseline: Baseline) -> Learner:
        return Learner.of(
            self.problem.system, baseline, self.gae_lambda, self.gamma, self.bootstrap
        )

    @cached_property
    def initial_gain(self) -> Array:
        """Where training begins: by default a low gain, which is stable but has much to learn."""
        problem = self.problem
        if self.start is not None:
            return as_start(problem, self.start)
        lenient = problem.but(Q=LOW_GAIN * problem.Q, N=np.sqrt(LOW_GAIN) * problem.N)
        return as_start(problem, default_gain(lenient))


def learner_attrs(learner: Learner) -> dict[str, Any]:
    """NetCDF's attributes hold no booleans."""
    return vars(learner) | {"bootstrap": int(learner.bootstrap)}
