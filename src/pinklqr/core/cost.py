"""The expected cost and the expected trajectory."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr.core import additive, multiplicative
from pinklqr.core.arrays import Array
from pinklqr.core.basis import safe_basis
from pinklqr.core.batches import Cells, single, stacked_shapes
from pinklqr.core.estimate import estimate
from pinklqr.core.loop import Loop, require_finite
from pinklqr.core.noise import AdditiveNoise, Noise, ParameterNoise
from pinklqr.core.problem import Problem
from pinklqr.core.stability import HasLoop, loop_radius
from pinklqr.core.stacks import matmul, powers, trace


class EstimateWarning(UserWarning):
    """The number returned was estimated by sampling, and is not the exact expected cost."""


class Untrustworthy(ValueError):
    """There is neither an exact value nor an estimate whose error can be vouched for."""


@dataclass(frozen=True, eq=False, repr=False)
class Cost(HasLoop):
    """total = noise_free + excess; under additive noise, excess = direct + propagated + cross.

    `terms` holds each term per step, (T+1,). If `exact` is false the excess was estimated, with
    `standard_error`. With a `doubt` there is no estimate either, and both are NaN.
    """

    terms: dict[str, Array]
    spectral_radius: float
    exact: bool = True
    standard_error: float = 0.0
    doubt: str = ""

    @property
    def trustworthy(self) -> bool:
        return not self.doubt

    def vouched(self, what: str = "cost") -> "Cost":
        """This cost, or a refusal if it has no value."""
        if self.doubt:
            raise Untrustworthy(
                f"The {what} under this parameter noise has no exact value at this size, and an "
                f"estimate cannot be trusted: {self.doubt}. Lower sigma, redraw more often "
                "(resample_every 1 is exact at any size), or perturb fewer entries."
            )
        return self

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
        if not self.stable:
            terms += f", loop {self.stability} at spectral radius {self.spectral_radius:.6g}"
        if self.exact:
            return f"Cost(total={self.total:.10g}, {terms})"
        return f"Cost(estimate={self.total:.6g} ± {self.standard_error:.2g}, {terms})"


def is_exact(problem: Problem, noise: Noise) -> bool:
    """Whether `expected_cost` is exact for this noise, and not an estimate."""
    return not isinstance(noise, ParameterNoise) or multiplicative.is_affordable(problem, noise)


def expected_cost(problem: Problem, K: ArrayLike, noise: Noise) -> Cost:
    """E[J] under a = −K s + ε, for K of shape (m, n).

    An estimate comes with an EstimateWarning, and one that cannot be trusted is refused.
    """
    return announced(cost_or_estimate(problem, K, noise), "cost")


def announced(cost: Cost, what: str) -> Cost:
    """A number for the user: refused if in doubt, and with a warning if it is an estimate."""
    if not cost.vouched(what).exact:
        warnings.warn(
            f"The exact {what} is out of reach for this parameter noise. It is estimated, as "
            f"{cost.total:.6g} ± {cost.standard_error:.2g}.",
            EstimateWarning,
            stacklevel=4,
        )
    return cost


@np.errstate(over="ignore", invalid="ignore")
def cost_or_estimate(problem: Problem, K: ArrayLike, noise: Noise) -> Cost:
    """`expected_cost`, for callers that report `exact` and `doubt` themselves."""
    single(noise)
    noise.check(problem)
    radius, basis = loop_radius(problem, K), safe_basis(problem, K)
    loop = Loop(basis.problem, basis.gain[None])
    noise_free = loop.noise_free_cost()[0]
    require_finite(noise_free)
    if isinstance(noise, AdditiveNoise):
        x = additive.driven_moments(loop, noise.covariance_over(problem))
        weights = problem.step_weights
        terms: dict[str, Array] = {
            "direct": weights * trace(problem.R, x.noise),
            "propagated": weights * trace(loop.W[0], x.state),
            "cross": -2 * weights * trace(loop.RK[0].mT, x.state_noise),
        }
        terms = {"excess": np.sum([*terms.values()], 0), **terms}
    elif is_exact(problem, noise):
        assert isinstance(noise, ParameterNoise)
        second = multiplicative.moments(basis.problem, basis.gain, noise)
        total = multiplicative.step_costs(basis.problem, basis.gain, second)
        terms = {"excess": total - noise_free if noise.scale.any() else np.zeros_like(total)}
    else:
        assert isinstance(noise, ParameterNoise)
        found = estimate(basis.problem, basis.gain, noise)
        missing = np.nan if found.doubt else 0.0
        terms = {"noise_free": noise_free, "excess": found.per_step - noise_free + missing}
        return Cost(terms, radius, False, found.standard_error + missing, found.doubt)
    require_finite(terms["excess"].sum() + noise_free.sum())
    return Cost({"noise_free": noise_free, **terms}, radius)


@dataclass(frozen=True, eq=False)
class CellCosts:
    """The totals of `Cost` for each cell of a sweep, (cells,): NaN where not `trustworthy`."""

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
