"""How likely a loop is to meet its limits, and saying so when that matters."""

from dataclasses import dataclass

import numpy as np

from pinklqr._numerics.arrays import Array

BEARABLE = 0.05  # past this risk, the linear answer is said not to describe the task


@dataclass(frozen=True, eq=False, repr=False)
class Risk:
    """For the loop without clipping: the chance at each step that a state is `outside` its limits,
    (T+1, n), and that an action would be `clipped`, (T+1, m).

    `episode` bounds the chance that some state is ever outside. If not `exact`, all three are
    shares of sampled episodes.
    """

    outside: Array
    clipped: Array
    episode: float
    exact: bool = True

    @property
    def clipped_share(self) -> float:
        """The expected share of steps with a clipped action; for several actions, a bound on it."""
        return float(np.minimum(self.clipped.sum(axis=1), 1).mean())

    @property
    def worst(self) -> float:
        return max(self.episode, self.clipped_share)

    def __repr__(self) -> str:
        numbers = f"episode={self.episode:.4g}, clipped_share={self.clipped_share:.4g}"
        return f"Risk({numbers}{'' if self.exact else ', estimated'})"
