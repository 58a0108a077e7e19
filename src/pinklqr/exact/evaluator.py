"""What can be asked of a family of noise, and the answer about the cost."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import tracked
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments
from pinklqr.model.risk import Risk
from pinklqr.model.stability import HasLoop
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.noise.covariance import Covariance, stack
from pinklqr.noise.grid import NoiseGrid
from pinklqr.sampling.clipped import SAMPLE_SIZES, ClippedLoop, FixedDraws, sampled_risk
from pinklqr.sampling.estimate import Sample

# A function of gains on the state (batch, m, n), and of the grid point that each belongs to.
Objective = Callable[[Array, Indices], Evaluation]


class Untrustworthy(ValueError):
    """There is neither an exact value nor an estimate whose error can be vouched for."""


@dataclass(frozen=True, eq=False, repr=False)
class Cost(HasLoop):
    """The result of `expected_cost`. Under parameter noise the excess is not split.

    Attributes
    ----------
    total : float
        `noise_free` + `excess`.
    noise_free, excess : float
        The cost without exploration, process noise included, and all that exploration adds.
    direct, propagated, cross : float
        The parts of the excess: the paper's Eq. 13, and the two sums of its Eq. 14.
    per_step : (T+1,) array
        The total at each step. The last includes the final cost.
    terms : dict of (T+1,) arrays
        Each term at each step.
    exact, standard_error
        If it is not `exact`, the excess was estimated with that error.
    trustworthy, doubt
        With a `doubt`, which says why, there is no estimate either, and both numbers are NaN.
    spectral_radius, stability, stable
        Of the loop: see `StabilityWarning`.
    """

    terms: dict[str, Array]
    spectral_radius: float
    exact: bool = True
    standard_error: float = 0.0
    doubt: str = ""

    @property
    def trustworthy(self) -> bool:
        return not self.doubt

    def require_trustworthy(self, what: str = "cost") -> Cost:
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
        """The total at each step, (T+1,)."""
        return self.terms["noise_free"] + self.terms["excess"]

    @property
    def total(self) -> float:
        return self.noise_free + self.excess

    @property
    def noise_free(self) -> float:
        """The cost without exploration, process noise included: the paper's J_s0."""
        return self._sum("noise_free")

    @property
    def excess(self) -> float:
        """All that exploration adds."""
        return self._sum("excess")

    @property
    def direct(self) -> float:
        """Σ_t γᵗ E[εᵀRε]: the paper's Eq. 13."""
        return self._sum("direct")

    @property
    def propagated(self) -> float:
        """Σ_t γᵗ E[xᵀWx], with x the part of the state that the noise drove: Eq. 14's first sum."""
        return self._sum("propagated")

    @property
    def cross(self) -> float:
        """2 Σ_t γᵗ E[xᵀ(N − KᵀR)ε]: the second sum of the paper's Eq. 14."""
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


class GridCosts(NamedTuple):
    """The totals of `Cost` for each grid point, (points,): NaN where not `trustworthy`."""

    excess: Array
    exact: NDArray[np.bool_]
    standard_error: Array
    trustworthy: NDArray[np.bool_]


class Objectives(NamedTuple):
    """Some points of a grid of noises, and what to minimise for them.

    `at(which, factors, rough)` is the objective whose problem i has the noise of `points[which[i]]`
    at that factor on σ. If `rough` it need only tell minima apart. It leaves out `fixed_cost`
    (points,), which no gain can change.
    """

    points: Indices
    at: Callable[[Indices, Array, bool], Objective]
    fixed_cost: Array


class RunTimes(NamedTuple):
    """Rough seconds on one core for the expected cost, its gradient, and the cost's variance."""

    cost: float
    gradient: float
    variance: float


@dataclass(frozen=True)
class Evaluator[Model: Noise](ABC):
    """The mathematics of one family of noise, for one noise on one problem.

    Each `loop` has one gain, and may be in coordinates of its own. A family that is only ever
    sampled leaves out the methods that need exact moments, and its `require_exact` refuses them.
    """

    system: LinearSystem
    noise: Model

    is_additive: ClassVar[bool]  # ε does not depend on the state
    scales_with_variance: ClassVar[bool]  # every second moment that ε drives is proportional to σ²

    @property
    def is_exact(self) -> bool:
        """Whether `cost` is exact, and not an estimate."""
        return True

    def require_exact(self, what: str) -> None:  # noqa: B027
        """Raise ValueError unless `is_exact`. `what` begins the message."""

    def require_effect(self) -> None:
        """Raise ValueError if no σ would make the noise do anything."""
        if not self.noise.scale.any():
            raise ValueError("sigma must be above zero, since it is scaled.")

    def require_variance(self) -> None:
        """Raise ValueError if `variance` is out of reach."""
        self._lacks("The standard deviation")

    @abstractmethod
    def cost(self, loop: ClosedLoop, radius: float) -> Cost:
        """E[J] by term and by step. `radius` is the loop's spectral radius, for the answer."""

    def grid_costs(self, loop: ClosedLoop, grid: NoiseGrid) -> GridCosts:
        """The excess at each point of a grid of this family's noises. By default, one by one."""
        noises: list[Any] = grid.noises()
        costs = [replace(self, noise=noise).cost(loop, 0.0) for noise in tracked(noises, "costs")]
        return GridCosts(*(np.array([getattr(c, k) for c in costs]) for k in GridCosts._fields))

    @abstractmethod
    def power(self, K: ArrayLike) -> Cost:
        """The mean of ε_j[t]² over steps and actions, as the excess of a cost."""

    def risks(
        self, K: ArrayLike, factors: Array, draws: FixedDraws, most_episodes: int
    ) -> Iterator[Risk]:
        """The clipped loop's risk at each factor on σ. By default it is from one small sample."""
        loop = ClippedLoop(self.system, K)
        return (sampled_risk(loop, draws, factor, [SAMPLE_SIZES[0]], None) for factor in factors)

    def mean_path(self, loop: ClosedLoop) -> Array:
        """E[s[t]], (T+1, n)."""
        self._lacks("The expected trajectory")

    def covariances(self, loop: ClosedLoop, whole: bool) -> Moments:
        """The covariances at each step: of the `whole` state, or of the part that ε drove."""
        self._lacks("A covariance")

    def mean_covariances(self, loop: ClosedLoop, whole: bool) -> Moments:
        """The average of `covariances` over time."""
        return Moments(*(part.mean(axis=0) for part in self.covariances(loop, whole)))

    def summed_moments(self, loop: ClosedLoop) -> Moments:
        """Σ_{t=0..T} of the second moments of the whole state and ε, about zero, undiscounted."""
        self._lacks("A model's loss")

    def variance(self, loop: ClosedLoop) -> float:
        """Var J, over episodes."""
        self._lacks("The standard deviation")

    def average_cost(self, loop: ClosedLoop, radius: float) -> float:
        """The cost per step in the steady state of a stable loop with this spectral radius."""
        self._lacks("The steady state")

    def steady_state_lags(self, count: int) -> Array:
        """The noise's autocovariance r(k) in the steady state, (≤ count, m)."""
        self._lacks("The steady state")

    def objectives(self, grid: NoiseGrid) -> Iterator[Objectives]:
        """What the search for the best gain minimises, in batches of grid points."""
        self._lacks("An optimal gain")

    @abstractmethod
    def trusts(self, K: ArrayLike, sample: Sample) -> bool:
        """Whether the mean and standard error of sampled episodes' costs hold."""

    @abstractmethod
    def run_times(self) -> RunTimes:
        """How long this evaluator's answers take, for sizing jobs."""

    def _lacks(self, what: str) -> NoReturn:
        self.require_exact(what)
        raise NotImplementedError(what)


# Batches of noises, sized for the plant.

BATCH_NUMBERS = 2**19  # per stack of matrices: enough to amortise Python, little enough for a cache


def stacked_covariances(
    system: LinearSystem, noises: Sequence[Noise]
) -> Iterator[tuple[Indices, Covariance]]:
    """The covariances of additive models, in batches: (their positions, the batch)."""
    waiting: defaultdict[object, list[tuple[int, Covariance]]] = defaultdict(list)

    def release(structure: object) -> tuple[Indices, Covariance]:
        positions, covariances = zip(*waiting.pop(structure), strict=True)
        return np.array(positions), stack(covariances)

    for position, noise in enumerate(tracked(noises, "noises")):
        noise.check(system)
        covariance = cast(AdditiveNoise, noise).covariance_over(system)
        structure = covariance.structure()
        waiting[structure].append((position, covariance))
        if len(waiting[structure]) >= batch_size(system) or len(waiting) > 8:
            yield release(structure)
    for left in list(waiting):
        yield release(left)


def in_batches(indices: Indices, size: int) -> list[Indices]:
    """The indices in the fewest batches of at most this size, as even as can be."""
    return np.array_split(indices, -(-len(indices) // size))


def batch_size(system: LinearSystem) -> int:
    """How many gains or noises fit BATCH_NUMBERS, each with a matrix per step."""
    return max(1, BATCH_NUMBERS // (system.steps * max(system.H.shape) ** 2))
