"""The variance of an episode's cost under additive noise.

With z the noise's channels, J = J₀ + 2 bᵀz + zᵀAz, where J₀ and b depend on the start and the
process noise alone. So for z ~ N(0, Σ):  Var J = Var J₀ + 4 ⟨E[b bᵀ], Σ⟩ + 2 tr(AΣAΣ).

A buffer that persists across episodes is a mixture of such cases, one for each offset into it,
which the law of total variance combines. From one case to the next a step *flips* to another draw.
"""

from collections.abc import Iterator

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import tracked
from pinklqr._numerics.stacks import congruence, recur_backward, trace
from pinklqr.exact.forced_response import EpisodeSums
from pinklqr.model.loop import ClosedLoop
from pinklqr.noise.covariance import Mixture

FLIP_NUMBERS = 2**22  # in the flips that are worked on together


def cost_variance(loop: ClosedLoop, mixture: Mixture) -> float:
    """Var J for a loop of one gain, under this mixture of Gaussian noises."""
    form, signs = _QuadraticForm(loop, mixture.within.mixing), mixture.signs
    within = [mixture.within.matrix(c) for c in range(form.channels)]
    same_draw = np.equal.outer(signs, signs)
    # Entry 0 is for the first case, and each further one is what its flip changes.
    mean, variance = np.zeros((2, len(mixture.chances)))
    for i, coupling in enumerate(tracked(form.couplings(), "variance", form.channels)):
        Sigma_i, diagonal = within[i] * same_draw, form.block(i, i)
        for total, weight in ((mean, diagonal), (variance, 4 * coupling)):
            total[0] += np.vdot(weight, Sigma_i)
            for cases, at, before in _flips(mixture):
                v = _change(within[i], at, before)
                total[cases] += 2 * np.einsum("ft,tf->f", weight[at], v)
        for j in tracked(range(i + 1), "pairs of actions"):
            block, pairs = (diagonal, 2) if i == j else (form.block(i, j), 4)
            Sigma_j = Sigma_i if i == j else within[j] * same_draw
            variance[0] += pairs * np.vdot(Sigma_i @ block, block @ Sigma_j)
            for cases, at, before in _flips(mixture):
                variance[cases] += pairs * _square_changes(block, within[i], within[j], at, before)
    mean, variance, chances = np.cumsum(mean), np.cumsum(variance), mixture.chances
    return form.noise_free_variance() + float(chances @ (variance + (mean - chances @ mean) ** 2))


def _flips(mixture: Mixture) -> Iterator[tuple[slice, Indices, Array]]:
    """Batches of flips: their cases, their steps, and the signs (T+1, flips) just before each."""
    steps, count = len(mixture.signs), len(mixture.flips)
    size = max(1, FLIP_NUMBERS // steps)
    for first in range(0, count, size):
        flips = np.arange(first, min(first + size, count))
        before = np.ascontiguousarray(mixture.signs_of(flips).T)
        yield slice(first + 1, flips[-1] + 2), mixture.flips[flips], before


def _change(within: Array, at: Indices, before: Array) -> Array:
    """v, (T+1, flips), where a flip at step t adds e_t vᵀ + v e_tᵀ to Σ: a change of rank 2."""
    flips = np.arange(len(at))
    v = within[:, at] * before * -before[at, flips]
    v[at, flips] = 0
    return v


def _square_changes(A: Array, left: Array, right: Array, at: Indices, before: Array) -> Array:
    """What each flip adds to tr(Σ_left A Σ_right Aᵀ), where Σ = (within + signs within signs)/2."""
    flips, u, v = np.arange(len(at)), _change(left, at, before), _change(right, at, before)
    Av, uA, column, row = A @ v, A.T @ u, A[:, at], A[at].T

    def twice_between(x: Array, within: Array, y: Array) -> Array:
        return np.sum(x * (within @ y + before * (within @ (before * y))), axis=0)

    both = A[at, at] * np.sum(u * Av, axis=0) + Av[at, flips] * uA[at, flips]
    return twice_between(column, left, Av) + twice_between(row, right, uA) + 2 * both


class _QuadraticForm:
    """A and E[b bᵀ] of J = J₀ + 2 bᵀz + zᵀAz, by channel, so that memory is T² and not (mT)²."""

    def __init__(self, loop: ClosedLoop, mixing: Array | None) -> None:
        self.loop = loop
        self.system = system = loop.system
        m, steps = system.actions, system.steps
        self.mixing = np.broadcast_to(np.eye(m), (steps, m, m)) if mixing is None else mixing
        self.channels = self.mixing.shape[-1]
        L, U = (weights[0] for weights in EpisodeSums(loop).action_weights)
        self.L, self.U = L @ self.mixing, self.mixing.mT @ U @ self.mixing
        self.h, self.P = loop.impulse_response(steps)[0], loop.cost_to_go()[0]
        self.M = loop.free_moments(system.s0_moment, steps)[0]

    def block(self, i: int, j: int) -> Array:
        """The block of A between the channels z_i[t] and z_j[u], (T+1, T+1)."""
        A = self._earlier(i, j)
        A += A.T.copy() if i == j else self._earlier(j, i).T
        A[np.diag_indices_from(A)] = self.U[:, i, j]
        return A

    def _earlier(self, i: int, j: int) -> Array:
        """L_i[t]ᵀ h[t−u−1] mixing_j[u], for u < t."""
        steps = len(self.h)
        A = np.zeros((steps, steps))
        for action in np.flatnonzero(self.mixing[..., j].any(axis=0)):
            # With the lags reversed, reading rows one entry shorter turns lags into steps.
            by_lag = self.L[..., i] @ self.h[::-1, :, action].T
            by_step = by_lag.ravel()[steps:].reshape(steps, -1)
            A[:, :-1] += np.tril(by_step, -1) * self.mixing[:-1, action, j]
        return A

    def couplings(self) -> Iterator[Array]:
        """E[b[t] b[u]] for each channel, with b[t] = L[t]ᵀs[t] + Σ_{τ≥t} h[τ−t]ᵀ P[τ+1] w[τ]."""
        C, steps, disturbance = self.loop.C[0, 0], len(self.h), self.loop.disturbance[0, 0]
        with_cost = disturbance @ self.P[1:]  # E[w[τ] (P[τ+1] w[τ])ᵀ]
        ahead = recur_backward(congruence, self.loop.C, (self.P[1:] @ with_cost)[None])[0]
        for c in range(self.channels):
            B, L, column = np.zeros((steps, steps)), self.L[..., c], self.mixing[..., c]
            with_state = np.einsum("tij,tj->ti", self.M, L)  # E[s[u + lag] b[u]]
            with_future = np.einsum("tij,tj->ti", ahead, column @ self.system.H.T)
            for lag in range(steps):
                diagonal = B.ravel()[lag * steps :: steps + 1]
                diagonal[:] = np.einsum("ti,ti->t", L[lag:], with_state)
                with_state = with_state @ C.T
                if disturbance.any():
                    h = column[: steps - lag] @ self.h[lag].T
                    diagonal += np.einsum("ti,ti->t", with_future[lag:], h)
                    with_state += np.einsum("tij,tj->ti", with_cost[lag:], h)
                with_state = with_state[:-1]
            B += np.tril(B, -1).T
            yield B

    def noise_free_variance(self) -> float:
        """Var J₀. Adding w ~ N(0, Σ) to a state of moment M adds 2 tr(PΣPΣ) + 4 ⟨PΣP, M⟩."""
        system, C, disturbance = self.system, self.loop.C[0, 0], self.loop.disturbance[0, 0]

        def added(P: Array, covariance: Array, M: Array) -> float:
            return float(trace(P @ covariance @ P, 2 * covariance + 4 * M).sum())

        variance = added(self.P[0], system.s0_cov, np.outer(system.s0_mean, system.s0_mean))
        if disturbance.any():
            variance += added(self.P[1:], disturbance, C @ self.M @ C.T)
        return variance
