"""How likely a loop is to meet its limits, and saying so when that matters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array

SMALL, BEARABLE = 0.01, 0.05  # the linear answer is in doubt past one, and void past the other
VOID = "THE LINEAR ANSWER NO LONGER DESCRIBES THE TASK"
DOUBT = "Near the limits, falls that the linear model does not foresee can change the real cost"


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
        return self.with_falls(0.0)

    def with_falls(self, per_clipping: float) -> float:
        """The same, where a share of clipped steps also ends that many times as many episodes."""
        return max(self.episode + per_clipping * self.clipped_share, self.clipped_share)

    def __repr__(self) -> str:
        numbers = f"episode={self.episode:.4g}, clipped_share={self.clipped_share:.4g}"
        return f"Risk({numbers}{'' if self.exact else ', estimated'})"


def is_bearable(risk: ArrayLike) -> NDArray[np.bool_]:
    """A noise that was scaled to this very risk is."""
    return np.asarray(risk) <= BEARABLE * (1 + 1e-6)


def risk_note(worst: float) -> str:
    """A sentence for a risk that matters, and nothing for a small one."""
    return "" if worst < SMALL else f"{DOUBT if is_bearable(worst) else VOID}."


def in_words(episode: float, clipped: float, exact: bool) -> str:
    how = "an ESTIMATED " if not exact else "up to " * (episode >= 1e-4)
    leaving = f"{how}{percent(episode)} of episodes leave the limits"
    return f"{leaving}, and {percent(clipped)} of steps are clipped"


def percent(chance: float) -> str:
    return "under 0.01%" if 0 < chance < 1e-4 else f"{100 * chance:.{2 + (chance >= 0.1)}g}%"
