"""The expected cost and the expected trajectory."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr.core import additive, multiplicative
from pinklqr.core.arrays import Array
from pinklqr.core.basis import safe_basis
from pinklqr.core.batches import Cells, single, stacked_shapes
from pinklqr.core.loop import Loop, require_finite
from pinklqr.core.noise import AdditiveNoise, Noise, ParameterNoise
from pinklqr.core.problem import Problem
from pinklqr.core.simulation import simulate
from pinklqr.core.stacks import matmul, powers, trace
from pinklqr.core.tails import is_trustworthy

ESTIMATE_EPISODES = 20_000


class EstimateWarning(UserWarning):
    """The number returned was estimated by sampling, and is not the exact expected cost."""


@dataclass(frozen=True, eq=False, repr=False)
class Cost:
    """total = noise_free + excess; under additive noise, excess = direct + propagated + cross.

    `terms` holds each term per step, (T+1,). If `exact` is false the excess was estimated, with
    `standard_error`, and that error is itself meaningless unless `trustworthy`.
    """

    terms: dict[str, Array]
    exact: bool = True
    standard_error: float = 0.0
    trustworthy: bool = True

    @property
    def per_step(self) -> Array:
        return self.terms["noise_free"] + self.terms["excess"]

    @property
    def total(self) -> float:
        return self.noise_free + self.excess

    @property
    def noise_free(self) -> float:
        """Σ_t γᵗ tr(W Cᵗ E[s0 s0ᵀ] Cᵗᵀ): the paper's J_s0."""
        return self._sum("noise_free")

    @property
    def excess(self) -> float:
        return self._sum("excess")

    @property
    def direct(self) -> float:
        """Σ_t γᵗ E[εᵀRε]."""
        return self._sum("direct")

    @property
    def propagated(self) -> float:
        """Σ_t γᵗ E[xᵀWx], with x the part of the state that the noise drove."""
        return self._sum("propagated")

    @property
    def cross(self) -> float:
        """−2 Σ_t γᵗ E[xᵀKᵀRε]."""
        return self._sum("cross")

    def _sum(self, term: str) -> float:
        if term not in self.terms:
            raise AttributeError(f"Parameter noise has no {term} term, only noise_free and excess.")
        return float(self.terms[term].sum())

    def __repr__(self) -> str:
        terms = ", ".join(f"{term}={self._sum(term):.10g}" for term in self.terms)
        if self.exact:
            return f"Cost(total={self.total:.10g}, {terms})"
        error = f"± {self.standard_error:.2g}" if self.trustworthy else "UNTRUSTWORTHY"
        return f"Cost(estimate={self.total:.6g} {error}, {terms})"


def is_exact(problem: Problem, noise: Noise) -> bool:
    """Whether `expected_cost` is exact for this noise, and not an estimate."""
    return not isinstance(noise, ParameterNoise) or multiplicative.is_affordable(problem, noise)


def expected_cost(problem: Problem, K: ArrayLike, noise: Noise) -> Cost:
    """E[J] under a = −K s + ε, for K of shape (m, n). An estimate comes with an EstimateWarning."""
    cost = cost_or_estimate(problem, K, noise)
    if not cost.exact:
        warnings.warn(
            f"The exact cost is out of reach for this parameter noise. Returning {cost}.",
            EstimateWarning,
            stacklevel=2,
        )
    return cost


@np.errstate(over="ignore", invalid="ignore")
def cost_or_estimate(problem: Problem, K: ArrayLike, noise: Noise) -> Cost:
    """`expected_cost`, for callers that report `exact` themselves."""
    single(noise)
    noise.check(problem)
    basis = safe_basis(problem, K)
    loop = Loop(basis.problem, basis.gain[None])
    noise_free = loop.noise_free_cost()[0]
    if isinstance(noise, AdditiveNoise):
        x = additive.driven_moments(loop, noise.covariance_over(problem))
        weights = problem.step_weights
        terms = {
            "direct": weights * trace(problem.R, x.noise),
            "propagated": weights * trace(loop.W[0], x.state),
            "cross": -2 * weights * trace(loop.RK[0].mT, x.state_noise),
        }
        cost = Cost({"noise_free": noise_free, "excess": np.sum([*terms.values()], 0), **terms})
    elif is_exact(problem, noise):
        assert isinstance(noise, ParameterNoise)
        second = multiplicative.moments(basis.problem, basis.gain, noise)
        total = multiplicative.step_costs(basis.problem, basis.gain, second)
        excess = total - noise_free if noise.scale.any() else np.zeros_like(total)
        cost = Cost({"noise_free": noise_free, "excess": excess})
    else:
        cost = _estimate(problem, K, noise, noise_free)
    require_finite(cost.total)
    return cost


def _estimate(problem: Problem, K: ArrayLike, noise: Noise, noise_free: Array) -> Cost:
    """Episodes are paired with noise-free ones from the same start, so only the excess varies."""
    noisy, quiet = (
        simulate(problem, K, model, ESTIMATE_EPISODES, seed=0, keep=0)
        for model in (noise, noise.scaled(0))
    )
    excess = noisy.costs - quiet.costs
    variance = excess.var(ddof=1)
    require_finite(variance)
    gain = problem.state_gain(K)
    return Cost(
        {"noise_free": noise_free, "excess": noisy.step_costs - quiet.step_costs},
        exact=False,
        standard_error=float(np.sqrt(variance / len(excess))),
        trustworthy=is_trustworthy(problem, gain, noise, excess),
    )


@dataclass(frozen=True, eq=False)
class CellCosts:
    """The totals of `Cost` for each cell of a sweep, (cells,)."""

    noise_free: float
    excess: Array
    exact: NDArray[np.bool_]
    standard_error: Array
    trustworthy: NDArray[np.bool_]


@np.errstate(over="ignore", invalid="ignore")
def cell_costs(problem: Problem, K: ArrayLike, cells: Cells) -> CellCosts:
    basis = safe_basis(problem, K)
    loop = Loop(basis.problem, basis.gain[None])
    noise_free = float(loop.noise_free_cost().sum())
    first = cells.shapes[0]
    if not isinstance(first, AdditiveNoise):
        costs = [cost_or_estimate(problem, K, noise) for noise in cells.noises()]
        names = ("excess", "exact", "standard_error", "trustworthy")
        return CellCosts(noise_free, *(np.array([getattr(c, k) for c in costs]) for k in names))

    linear, variance = additive.ExcessCost(loop), first.amplitude(problem) ** 2
    per_shape = np.empty(len(cells.shapes))
    for positions, covariance in stacked_shapes(problem, cells.shapes):
        per_shape[positions] = linear.per_action(covariance) @ variance
    excess = per_shape[cells.shape_of] * cells.factor**2
    require_finite(noise_free + excess)
    everywhere = np.ones(len(cells), dtype=bool)
    return CellCosts(noise_free, excess, everywhere, np.zeros(len(cells)), everywhere)


@np.errstate(over="ignore", invalid="ignore")
def expected_trajectory(problem: Problem, K: ArrayLike, noise: Noise | None = None) -> Array:
    """E[s[t]], (T+1, n). It is Cᵗ E[s0] under any additive noise: the paper's Q1."""
    basis = safe_basis(problem, K)
    if isinstance(noise, ParameterNoise) and problem.s0_mean.any():
        multiplicative.require_affordable(problem, noise, "The expected trajectory")
        mean = multiplicative.means(basis.problem, basis.gain, noise)[0]
    else:
        C = Loop(basis.problem, basis.gain[None]).C
        mean = powers(matmul, C, basis.problem.s0_mean[:, None], problem.steps)[0, ..., 0]
    require_finite(mean)
    return mean @ basis.to_states.T
