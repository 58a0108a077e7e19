"""The cost and its gradient under stationary noise, in about √T products however slow the loop.

With the impulse response h[k] = CᵏH and the autocovariance r, the paper's double sum is

    Σ_t γᵗ S[t] = Σ_{i,d} ω(i+d) r(d) sym(h[i+d] h[i]ᵀ)        ω(j) = Σ_{t=j+1..T} γᵗ

where sym(Y) = Y + Yᵀ and r(0) is halved. Baby and giant steps split i = aB + b and d = δB + e,
with a and δ below A. For the giant step G = Cᴮ and g[a] = GᵃH,

    Σ_t γᵗ S[t] = Σ_b Cᵇ sym(F[b]) Cᵇᵀ        F[b] = Σ_{a,δ,e} ω(i+d) r(d) Gᵃ Gᵟ h[e] g[a]ᵀ

Within a block, ω is a weighted mean of its values at the block's two ends. So the *early* terms,
with a + δ < A − 2, add up to two matrices that serve every b. Only the *late* ones stay apart.
Nothing is added that must be taken away again, so C need not be stable.

Vectors lie in rows, (batch, …, action, step, n). `by_x` is the cost's derivative in x.
"""

from collections.abc import Callable
from functools import cached_property
from math import isqrt
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.powers import by_power_stack, power_stack
from pinklqr._numerics.stacks import tall, trace
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments
from pinklqr.model.system import LinearSystem

CACHED_NUMBERS = 2**17


class StationarySums:
    """For any gains and stationary noises on one problem."""

    def __init__(self, system: LinearSystem) -> None:
        self.system, n, root = system, system.states, system.steps**0.5
        # `EpisodeSums` is faster for a loop that decays sooner, above all on tiny matrices.
        self.shortest_tail = int(3 * root * max(1, 5 / n) ** 2) + 1
        self.batch_size = max(1, int(CACHED_NUMBERS / (3 * root * max(system.H.shape) ** 2)))

    def evaluate(self, loop: ClosedLoop, lags: Array) -> Evaluation:
        """As `EpisodeSums.evaluate`, with each gain's r as `lags`, (batch, ≤ T+1, m)."""
        system = self.system
        r = np.zeros((len(lags), system.actions, self._running.omega.size + 1))
        r[..., : lags.shape[1]] = lags.mT
        r[..., 0] /= 2
        S, X, by_C, P = _sums(self._running, loop, r, loop.W, loop.V)
        final_cost: Array = np.zeros((len(S), 1))
        if loop.W_final.any():
            last = _sums(self._final, loop, r, loop.W_final, 0 * loop.V)
            final_cost, by_C, P = trace(loop.W_final, last.S), by_C + last.by_C, P + loop.W_final
        D = system.step_weights.sum() * lags[:, None, :1] * np.eye(system.actions)
        to_go = trace(loop.W, S) + final_cost + trace(by_C, loop.C) / 2
        return loop.evaluation(Moments(S, X, D), final_cost, by_C, P, to_go)

    @cached_property
    def _running(self) -> _Weights:
        return _Weights(self.system, np.append(self.system.step_weights, 0))

    @cached_property
    def _final(self) -> _Weights:
        system = self.system
        return _Weights(system, np.pad([system.discount**system.steps], (system.steps, 0)))


class _Weights:
    """What no gain or noise changes in Σ_t weights[t] S[t], over t ≤ T+1."""

    def __init__(self, system: LinearSystem, weights: Array) -> None:
        B = isqrt(system.steps)
        A = -(-system.steps // B)
        a, b, weights = np.arange(A), np.arange(B + 1)[:, None], np.pad(weights, (0, 2 * A * B))
        omega = np.cumsum(weights[::-1])[::-1][1:]
        self.omega = omega[: A * B].reshape(A, B)

        # ω(aB + e) = ends[0, e] ω(aB) + ends[1, e] ω(aB + B)
        discounts = np.append(system.discount ** np.arange(B), 0)
        ends = np.array([np.cumsum(discounts[::-1])[::-1], np.cumsum(discounts) - discounts])
        ends /= discounts.sum()
        self.ends, blocks = ends[:, :B, None], a[:, None] + a
        early = [omega[(blocks + shift) * B] * (blocks < A - 2) for shift in range(3)]
        self.early = np.block([early[:2], early[1:]])  # symmetric

        # In F[b], of the early terms, the late ones, the start and the disturbance. Only the start
        # can reach b = B, in step T+1.
        late, once = np.arange((A - 2) * B, A * B), (b < B) | (a == A - 1)
        parts = [ends.T * (b < B), omega[late + b] * (b < B), weights[a * B + b] * once / 2]
        self.of_parts = np.hstack([*parts, omega[a * B + b] * once / 2])


class _Sums(NamedTuple):
    """Of S and of X, with the derivative in C of ⟨W, S⟩ + 2 ⟨V, X⟩, and the cost-to-go."""

    S: Array
    X: Array
    by_C: Array
    P: Array


def _sums(weights: _Weights, loop: ClosedLoop, r: Array, W: Array, V: Array) -> _Sums:
    system, (A, B), batch = loop.system, weights.omega.shape, len(r)
    H, (n, m) = system.H, system.H.shape
    C = power_stack(loop.C[:, 0], B + 1)
    G = power_stack(C[:, -1], A)
    C_T, G_T = C.mT.copy(), G.mT.copy()  # BLAS is slower with a transposed view
    g = (H.T @ tall(G).mT).reshape(batch, m, A, n)
    firsts = g[:, :, [0, -2, -1]].reshape(batch, -1, n)
    h = (firsts @ tall(C[:, :B]).mT).reshape(batch, m, 3 * B, n)  # in those three blocks

    early, X, early_adjoint = _early(weights, r, h[:, :, :B], g, G, G_T)
    late, late_adjoint = _late(r[..., :-1].reshape(batch, m, A, B), h[:, :, B:], g)
    sources = [system.s0_moment, loop.disturbance[0, 0]][: 1 + loop.disturbance.any()]
    GM = [(tall(G) @ M).reshape(G.shape) for M in sources]
    parts = np.concatenate([early, late, *(one @ G_T for one in GM)], axis=1)
    table = weights.of_parts[:, : parts.shape[1]]
    F = (table @ parts.reshape(batch, -1, n * n)).reshape(C.shape)
    FC = (F + F.mT) @ C_T
    S = tall(C_T).mT @ tall(FC)

    # The adjoint of those lines, from the last to the first.
    by_F = (tall(C_T) @ (2 * W).reshape(-1, n, n)).reshape(C.shape) @ C
    by_parts = (table.T @ by_F.reshape(batch, -1, n * n)).reshape(parts.shape)
    by_sources = by_parts[:, 2 + 2 * B :].reshape(batch, -1, A, n, n).swapaxes(0, 1)
    by_h_late, by_g_late = late_adjoint(by_parts[:, 2 : 2 + 2 * B])
    by_h, by_g, by_G = early_adjoint(by_parts[:, :2], 2 * V)
    for by_source, one in zip(by_sources, GM, strict=True):
        by_G += 2 * (by_source @ one)
    by_h = np.concatenate([by_h, by_h_late], axis=2).reshape(batch, 3 * m, -1)
    by_g += by_g_late
    by_g[:, :, [0, -2, -1]] += (by_h @ tall(C[:, :B])).reshape(batch, m, 3, n)
    by_G += (by_g.reshape(batch, m, -1).mT @ H.T).reshape(G.shape)
    by_C = 2 * W @ FC.mT
    by_C[:, :B] += (by_h.mT @ firsts).reshape(batch, B, n, n)
    by_C[:, -1] += by_power_stack(G, by_G)
    P = tall(G).mT @ tall(by_sources[0] @ G)
    return _Sums(S[:, None], X, by_power_stack(C, by_C)[:, None], P[:, None])


def _early(
    weights: _Weights, r: Array, h: Array, g: Array, G: Array, G_T: Array
) -> tuple[Array, Array, Callable[[Array, Array], tuple[Array, Array, Array]]]:
    """The two early matrices, X, and the adjoint, which gives the derivatives in h, g and G.

    y sums over e, for each end of a block and for X. U sums Gᵟ y[δ] over δ.
    """
    (batch, m, A, n), ends = g.shape, weights.ends
    blocks = r[..., :-1].reshape(batch, m, 1, A, -1)
    for_X = r[..., 1:].reshape(batch, m, A, -1) * weights.omega
    y = np.concatenate([blocks @ (ends * h[:, :, None]), (for_X @ h)[:, :, None]], axis=2)
    Gy = _stepwise(y, G_T)
    U = (weights.early @ Gy[:, :, :2].reshape(batch, m, -1, n)).reshape(batch, m, 2, A, n)
    GU = _stepwise(U, G_T)

    def adjoint(by_early: Array, by_X: Array) -> tuple[Array, Array, Array]:
        by_GU, by_Gy = g[:, :, None] @ by_early[:, None], np.empty_like(y)
        by_U = _stepwise(by_GU, G).reshape(batch, m, -1, n)
        by_Gy[:, :, :2] = (weights.early @ by_U).reshape(U.shape)
        by_Gy[:, :, 2] = by_X[:, 0].mT[:, :, None]
        by_y = _stepwise(by_Gy, G)
        by_h = (ends * (blocks.mT @ by_y[:, :, :2])).sum(axis=2) + for_X.mT @ by_y[:, :, 2]
        return by_h, (GU @ by_early[:, None]).sum(axis=2), _outer(by_GU, U) + _outer(by_Gy, y)

    X = (np.ones(A) @ Gy[:, :, 2]).mT[:, None]
    return (GU.mT @ g[:, :, None]).sum(axis=1), X, adjoint


def _late(
    blocks: Array, h: Array, g: Array
) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
    """h[j] z[j]ᵀ for each j of the last two blocks, and the adjoint, for h and g.

    z[j] = Σ_a r(j − aB) g[a], and `blocks` holds r(δB + e) at [δ, e].
    """
    batch, m, A, n = g.shape
    backward = np.zeros((batch, m, 2, A, n))
    backward[:, :, 0, :-1], backward[:, :, 1] = g[:, :, -2::-1], g[:, :, ::-1]
    z = (blocks.mT[:, :, None] @ backward).reshape(h.shape)

    def adjoint(by_late: Array) -> tuple[Array, Array]:
        by_backward = blocks[:, :, None] @ _stepwise(h, by_late).reshape(batch, m, 2, -1, n)
        by_g = by_backward[:, :, 1, ::-1]
        by_g[:, :, :-1] += by_backward[:, :, 0, -2::-1]
        return _stepwise(z, by_late), by_g

    return _outer(h, z), adjoint


def _by_step(rows: Array) -> Array:
    """From (batch, …, step, n) to (batch, step, …, n), as a view."""
    return rows.reshape(len(rows), -1, *rows.shape[-2:]).swapaxes(1, 2)


def _stepwise(rows: Array, matrices: Array) -> Array:
    """Each row times its step's matrix, (batch, step, n, n)."""
    product = np.empty(rows.shape)
    np.matmul(_by_step(rows), matrices, out=_by_step(product))
    return product


def _outer(u: Array, v: Array) -> Array:
    """Σ u vᵀ over the rows of each step, (batch, step, n, n)."""
    return _by_step(u).mT @ _by_step(v)
