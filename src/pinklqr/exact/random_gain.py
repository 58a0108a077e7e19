"""Exact moments, gradient and variance of a loop under a = −(K + Δ) s, so that ε = −Δ s.

Redrawn every step, with standard deviations σ on the outputs E s, the second moment obeys

    M[t+1] = C M Cᵀ + H D Hᵀ + disturbance        D = diag_i Σ_j σ_ij² (E M Eᵀ)_jj

Held for longer, it is a sum over quadrature nodes, each of which is a loop without exploration.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, square_root
from pinklqr._numerics.display import tracked
from pinklqr._numerics.powers import Propagation, propagate
from pinklqr._numerics.stacks import arranged, matmul, trace
from pinklqr.exact.evaluator import BATCH_NUMBERS
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments


class _Adjoint(NamedTuple):
    """What a backward pass over the episode gives."""

    sums: Moments  # Σ_t γᵗ of each moment
    last: Array  # γᵀ⁺¹ M[T+1]
    by_C: Array  # ∂J/∂C
    P: Array  # the cost-to-go from the start
    radial: float  # E⟨∂J/∂C, C⟩, over Δ


class RandomGain:
    """A loop of one gain, with Δ of this `std` (m, p) drawn anew every `hold` steps."""

    def __init__(self, loop: ClosedLoop, std: Array, hold: int) -> None:
        self.loop, self.system, self.std, self.hold = loop, loop.system, std, hold
        self.quadrature = Quadrature(loop, std)
        steps = loop.system.steps
        self.holds = [range(t, min(t + hold, steps)) for t in range(0, steps, hold)]

    def moments(self) -> Moments:
        """E[s sᵀ] for t ≤ T+1, and E[s εᵀ] and E[ε εᵀ] for t ≤ T."""
        system, (n, m) = self.system, self.system.H.shape
        M = np.zeros((system.steps + 1, n, n))
        X, D = np.zeros((system.steps, n, m)), np.zeros((system.steps, m, m))
        M[0] = system.s0_moment
        if self.hold == 1:
            C, H, E, variance = self.loop.C[0, 0], system.H, system.outputs, self.std**2
            for t in range(system.steps):
                D[t] = np.diag(variance @ (E @ M[t] * E).sum(axis=1))
                M[t + 1] = C @ M[t] @ C.T + H @ D[t] @ H.T + self.loop.disturbance[0, 0]
            return Moments(M, X, D)

        for held in self.holds:
            count, steps = len(held) + 1, slice(held.start, held.stop)
            for delta, weight in self.quadrature.nodes(count, count * n**2):
                given = self.loop.perturbed(delta).free_moments(
                    weight * M[held.start], count, weight
                )
                stacked = arranged(delta[:, None])
                crossed = matmul(given[:, :-1], stacked.mT)
                M[held.start + 1 : held.stop + 1] += given[:, 1:].sum(axis=0)
                X[steps] -= crossed.sum(axis=0)
                D[steps] += matmul(stacked, crossed).sum(axis=0)
        return Moments(M, X, D)

    def step_costs(self) -> Array:
        """The expected cost of each step, discounted, (T+1,)."""
        M, X, D = self.moments()
        terms = self.loop.cost_terms(Moments(M[None, :-1], X[None], D[None]))
        return self.loop.discounted(np.sum([*terms.values()], axis=(0, 1)), M[-1])

    def means(self) -> tuple[Array, Array]:
        """E[s[t]] (T+1, n) and E[ε[t]] (T+1, m).

        k steps into a hold they are E[Φ] and −E[ΔΦ] times the mean at its start, for Φ = C(Δ)ᵏ.
        """
        hold, (n, m) = self.hold, self.system.H.shape
        if hold == 1:
            return self.loop.mean_path(), np.zeros((self.system.steps, m))
        to_state, to_noise = np.zeros((hold + 1, n, n)), np.zeros((hold + 1, m, n))
        for delta, weight in self.quadrature.nodes(hold // 2 + 1, (hold + 1) * n**2):
            Phi = self.loop.perturbed(delta).powers.applied(matmul, weight * np.eye(n), hold + 1)
            to_state += Phi.sum(axis=0)
            to_noise -= matmul(arranged(delta[:, None]), Phi).sum(axis=0)
        starts = [self.system.s0_mean]
        for _ in self.holds[1:]:
            starts.append(to_state[-1] @ starts[-1])
        states, noise = (
            np.concatenate([mapping[:-1] @ start for start in starts])[: self.system.steps]
            for mapping in (to_state, to_noise)
        )
        return states, noise

    def evaluate(self) -> Evaluation:
        """The cost and its gradient, as a batch of one."""
        backward = self._backward_each_step if self.hold == 1 else self._backward_by_holds
        sums, last, by_C, P, radial = backward()
        final_cost = float(np.vdot(self.loop.W_final, last))
        sums = Moments(*(part[None, None] for part in sums))
        terms = self.loop.cost_terms(sums)
        to_go = np.sum([*terms.values()], axis=0) + final_cost + radial / 2
        rest = self.loop.evaluation(sums, final_cost, by_C[None, None], P[None, None], to_go)
        direct = terms["direct"][0]  # which here does depend on K
        return rest._replace(cost=rest.cost + direct, size=rest.size + direct)

    def _backward_each_step(self) -> _Adjoint:
        """P[t] = W + γCᵀP[t+1]C + Eᵀ diag(σ²ᵀ diag U[t]) E, where E is `outputs`."""
        system, (M, X, D) = self.system, self.moments()
        C, W, H, E = self.loop.C[0, 0], self.loop.W[0, 0], system.H, system.outputs
        weights, variance = system.step_weights, self.std**2
        P, by_C = self.loop.W_final, np.zeros_like(C)
        for t in reversed(range(system.steps)):
            PC = system.discount * P @ C
            U_diagonal = np.diag(system.R) + system.discount * (P @ H * H).sum(axis=0)
            by_C += 2 * weights[t] * PC @ M[t]
            P = W + C.T @ PC + E.T * (U_diagonal @ variance) @ E
        sums = Moments(*(np.tensordot(weights, part, 1) for part in (M[:-1], X, D)))
        last = system.discount * weights[-1] * M[-1]
        return _Adjoint(sums, last, by_C, P, float(np.vdot(by_C, C)))

    def _backward_by_holds(self) -> _Adjoint:
        """Each hold is an episode, from the moment reached and with what follows as final cost."""
        system, (n, m) = self.system, self.system.H.shape
        nominal = self.loop.free_moments(system.s0_moment, min(system.steps, 100))[0]
        scale, root = np.sqrt(np.einsum("tii->i", nominal)), np.sqrt(system.discount)
        nodes = {
            count: [
                (d, w, self.loop.perturbed(d))
                for d, w in self.quadrature.nodes_that_count(count, scale)
            ]
            for count in {len(held) for held in self.holds}
        }

        def propagations(
            held: range, M: Array, P: Array
        ) -> Iterator[tuple[Array, Array, Array, Propagation]]:
            """Each batch of nodes: Δ, weight, C and the hold. M is discounted, and P is not."""
            for delta, weight, given in nodes[len(held)]:
                w_cov = given.disturbance * system.discount ** (held.start + 1)
                source = weight * w_cov if w_cov.any() else None
                hold = propagate(root * given.C, given.W, P, weight * M, len(held), source, root**2)
                yield arranged(delta[:, None]), weight, given.C, hold

        starts = [system.s0_moment]
        for held in self.holds[:-1]:  # forward, where any final cost will do
            holds = (hold for *_, hold in propagations(held, starts[-1], system.Q))
            starts.append(np.sum([hold.last.sum(axis=(0, 1)) for hold in holds], axis=0))
        S, by_C, last = np.zeros((3, n, n))
        X, D, P, radial = np.zeros((n, m)), np.zeros((m, m)), self.loop.W_final, 0.0
        for held, M in reversed([*zip(self.holds, starts, strict=True)]):
            later, P = P, np.zeros((n, n))
            for delta, weight, C, hold in propagations(held, M, later):
                crossed = matmul(hold.summed, delta.mT)
                parts = (
                    hold.summed,
                    -crossed,
                    matmul(delta, crossed),
                    root * hold.by_C,
                    weight * hold.by_start,
                    hold.last * (held is self.holds[-1]),
                )
                for total, part in zip((S, X, D, by_C, P, last), parts, strict=True):
                    total += part.sum(axis=(0, 1))
                radial += root * trace(hold.by_C, C).sum()
        return _Adjoint(Moments(S, X, D), last, by_C, P, radial)

    def cost_variance(self) -> float:
        """Var J, by the law of total variance.

        Given every Δ, J has mean ⟨P, E[s0 s0ᵀ]⟩ + c, and the process noise adds ⟨Z, E[s0 s0ᵀ]⟩ + e
        to its variance. Going backward, (P, c) is carried as a mean and factors of a covariance.
        """
        system, n = self.system, self.system.states
        terms = np.append(self.loop.final_cost_to_go.ravel(), 0.0)[None]
        Z, e = np.zeros((n, n)), 0.0
        for held in reversed(self.holds):
            # Sums are taken about the value at Δ = 0, so that a small variance keeps its digits.
            centre = self._held_backward(self.loop, held, terms, Z)[0][0, 0]
            shift, square, later_Z, Z = 0 * centre, np.zeros((len(centre),) * 2), Z, 0 * Z
            for delta, weight in self.quadrature.nodes(2 * len(held) + 1, 8 * terms.size):
                given, node_Z, node_e = self._held_backward(
                    self.loop.perturbed(delta), held, terms, later_Z
                )
                given[:, 0] -= centre
                w = weight.ravel()
                shift += w @ given[:, 0]
                square += np.tensordot(w[:, None, None] * given, given, ((0, 1), (0, 1)))
                Z, e = Z + np.tensordot(w, node_Z, 1), e + float(w @ node_e)
            if not np.isfinite(square).all():
                return np.inf
            factors = square_root(square - np.outer(shift, shift)).T
            terms = np.vstack([centre + shift, factors[factors.any(axis=1)]])

        P, M, Sigma = terms[:, :-1].reshape(-1, n, n), system.s0_moment, system.s0_cov
        of_start = 2 * trace(P @ Sigma @ P, 2 * M - Sigma).sum()
        of_mean = np.sum((trace(P[1:], M) + terms[1:, -1]) ** 2)
        return float(of_start + of_mean + np.vdot(Z, M) + e)

    def _held_backward(
        self, given: ClosedLoop, held: range, terms: Array, Z: Array
    ) -> tuple[Array, Array, Array]:
        """One hold of `cost_variance` for each of the `given` loops: the terms, Z and e."""
        n, C, w_cov = len(Z), given.C, given.disturbance
        P, c = (
            arranged(terms[:, :-1].reshape(1, -1, n, n) + 0 * C),
            terms[:, -1] + np.zeros((len(C), 1)),
        )
        Z, e = Z + 0 * C, np.zeros(len(C))
        for t in reversed(held):
            if w_cov.any():
                PwP = matmul(matmul(P, w_cov), P).sum(axis=1, keepdims=True)
                c, e = c + trace(P, w_cov), e + trace(2 * PwP + Z, w_cov)[:, 0]
                Z = matmul(C.mT, matmul(Z + 4 * PwP, C))
            P = matmul(C.mT, matmul(P, C))
            P[:, :1] += self.system.step_weights[t] * given.W
        return np.concatenate([P.reshape(*c.shape, -1), c[..., None]], axis=-1), Z[:, 0], e

    def mean_square_map(self) -> Array:
        """E[Φ ⊗ Φ], (n², n²), with Φ the transition over one hold."""
        (n, _), H, E = self.system.H.shape, self.system.H, self.system.outputs
        if self.hold == 1:
            inputs = np.einsum("ai,bi->abi", H, H).reshape(n * n, -1)
            outputs = np.einsum("jc,jd->jcd", E, E).reshape(-1, n * n)
            return np.kron(self.loop.C[0, 0], self.loop.C[0, 0]) + inputs @ self.std**2 @ outputs
        operator = np.zeros((n * n, n * n))
        for delta, weight in self.quadrature.nodes(self.hold + 1, n**2):
            Phi = np.linalg.matrix_power(self.loop.perturbed(delta).C[:, 0], self.hold)
            operator += np.einsum("bij,bkl->ikjl", weight[:, 0] * Phi, Phi).reshape(n * n, -1)
        return operator


# Gauss–Hermite nodes over the entries of a held Δ.
#
# Over k steps a second moment is a polynomial of degree 2k in each entry, which k + 1 nodes per
# entry integrate exactly.

MANY_NODES = 2000
NEGLIGIBLE = -55  # the logarithm of a share that no sum over nodes can feel
SQUARINGS = 4


@dataclass(frozen=True)
class Quadrature:
    """The nodes for a loop of one gain, where each entry of Δ has this `std`, (m, p)."""

    loop: ClosedLoop
    std: Array

    def nodes(self, points: int, numbers_per_node: int) -> Iterator[tuple[Array, Array]]:
        """Batches of Δ on the state (nodes, m, n) and of weights (nodes, 1, 1, 1)."""
        rows, columns = np.nonzero(self.std)
        count, size = node_count(self.std, points), max(1, BATCH_NUMBERS // numbers_per_node)
        entries = np.zeros((len(rows), *self.std.shape))
        entries[range(len(rows)), rows, columns] = self.std[rows, columns]
        entries = entries @ self.loop.system.outputs
        for first in tracked(range(0, count, size), "quadrature"):
            z, weights = _grid(points, len(rows), first, min(first + size, count))
            yield np.tensordot(z, entries, 1), weights[:, None, None, None]

    def nodes_that_count(self, steps: int, scale: Array) -> Iterator[tuple[Array, Array]]:
        """The nodes for a sum over `steps`, less those whose weight no growth can make up for.

        `scale` is the usual size of each state, (n,), in which the growth is bounded.
        """
        for delta, weight in self.nodes(steps + 1, 4 * len(scale) ** 2):
            if node_count(self.std, steps + 1) > MANY_NODES and scale.all():
                C: Array = self.loop.perturbed(delta).C * (scale / scale[:, None])
                growth = 2**SQUARINGS * np.log(np.maximum(trace(C, C), 1))
                for _ in range(SQUARINGS):
                    C = matmul(C, C)
                growth += steps // 2**SQUARINGS * np.log(np.maximum(trace(C, C), 1))
                keep = ~(np.log(weight.ravel()) + growth.ravel() < NEGLIGIBLE)
                delta, weight = delta[keep], weight[keep]
            if len(delta):
                yield delta, weight


def node_count(std: Array, points: int) -> int:
    """The size of the tensor grid, with so many points for each entry that is perturbed."""
    return int(points ** int(np.count_nonzero(std)))


@lru_cache(maxsize=8)
def _grid(points: int, entries: int, first: int, last: int) -> tuple[Array, Array]:
    """Nodes `first` to `last` of the tensor grid for N(0, I), and their weights."""
    from scipy.special import roots_hermitenorm

    z, w = roots_hermitenorm(points if entries else 1)
    digits = np.arange(first, last)[:, None] // points ** np.arange(entries) % points
    return z[digits], (w / w.sum())[digits].prod(axis=1)
