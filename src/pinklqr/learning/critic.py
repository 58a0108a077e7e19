"""Critics that are fitted as training goes: for each run, quadratics in the state."""

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array
from pinklqr.learning.learner import Learner

EPISODES_PER_FEATURE = 10  # that the fit remembers, at least
RIDGE, TINY = 1e-11, 1e-200  # relative to each feature, and for one that is always zero


def feature_count(states: int) -> int:
    return (states + 1) * (states + 2) // 2


def features(states: Array) -> Array:
    """φ(s) = (1, s, each s_i s_j), (runs, T+1, F, batch), from states (runs, T+1, n, batch)."""
    runs, steps, n, batch = states.shape
    phi, filled = np.empty((runs, steps, feature_count(n), batch)), n + 1
    phi[:, :, 0], phi[:, :, 1:filled] = 1, states
    for i in range(n):
        products = phi[:, :, filled : filled + n - i]
        np.multiply(phi[:, :, 1 + i, None], phi[:, :, 1 + i : n + 1], out=products)
        filled += n - i
    return phi


class Critic:
    """b[t] = θ[t]ᵀφ(s[t]), by least squares with exponential forgetting.

    It is fitted to earlier batches alone. Fitted to the batch that it judges, it would explain
    some of the noise's own effect, and shrink the update.
    """

    def __init__(self, learner: Learner, fits: tuple[int, ...], states: int, batch: int) -> None:
        self.learner, size = learner, feature_count(states)
        self.forgetting = max(0.0, 1 - batch / (EPISODES_PER_FEATURE * size))
        self.warm_up = -(-2 * size // batch)  # batches before it is believed
        self.gram = np.tile(TINY * np.eye(size), (*fits, 1, 1))
        self.moment = np.zeros((*fits, size, 1))

    def advantages(self, states: Array, costs: Array) -> Array:
        """Â, (runs, T+1, batch), from s for t ≤ T+1. It is then fitted to these episodes."""
        learner, phi = self.learner, features(states[:, :-1])
        values = (self._weights().mT @ phi)[:, :, 0]
        if learner.gae_lambda < 1:
            costs[:, :-1] += learner.gamma * (1 - learner.gae_lambda) * values[:, 1:]
        returns = learner.discounted_sums(costs)
        self._fit(phi @ phi.mT, phi @ returns[..., None])
        return returns - values

    def keep(self, runs: NDArray[np.bool_]) -> None:
        self.gram, self.moment = self.gram[runs], self.moment[runs]

    def _weights(self) -> Array:
        return np.linalg.solve(self.gram, self.moment)

    def _fit(self, gram: Array, moment: Array) -> None:
        diagonal = np.einsum("...ii->...i", gram)
        diagonal += RIDGE * diagonal + TINY
        self.gram *= self.forgetting
        self.gram += gram
        self.moment = self.forgetting * self.moment + moment


class StateCritic(Critic):
    """b = θᵀφ(s) for all steps, by least-squares policy evaluation, LSPE(λ).

    Like PPO's, it is regressed on returns that hold its own last values, and so moves towards
    Σ φ Â = 0. Solving that outright is near singular for few episodes of a slow loop.
    """

    def __init__(self, learner: Learner, fits: tuple[int, ...], states: int, batch: int) -> None:
        super().__init__(learner, fits, states, batch)
        size = feature_count(states)
        self.regressions = max(1, batch // (2 * size))  # after each batch
        self.theta, self.moment = self.moment, np.zeros((*fits, size, size + 1))

    def advantages(self, states: Array, costs: Array) -> Array:
        learner, phi = self.learner, features(states)
        # Â = (θ, 1)ᵀ terms
        terms = np.concatenate([learner.differences(phi), costs[:, :, None]], axis=2)
        terms, phi = learner.discounted_sums(terms), phi[:, :-1]
        advantages = (self.theta.mT @ terms[:, :, :-1])[:, :, 0] + terms[:, :, -1]
        self._fit(*(np.sum(phi @ y.mT, axis=1, keepdims=True) for y in (phi, terms)))
        fitted = self._weights()
        for _ in range(self.regressions):
            self.theta = self.theta + fitted[..., :-1] @ self.theta + fitted[..., -1:]
        return advantages

    def keep(self, runs: NDArray[np.bool_]) -> None:
        super().keep(runs)
        self.theta = self.theta[runs]


def critic_for(learner: Learner, runs: int, steps: int, states: int, batch: int) -> Critic | None:
    """None if the learner's baseline is no critic."""
    if learner.baseline == "state_critic":
        return StateCritic(learner, (runs, 1), states, batch)
    return Critic(learner, (runs, steps), states, batch) if learner.baseline == "critic" else None
