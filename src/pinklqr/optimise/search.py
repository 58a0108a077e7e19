"""Minimising any cost of a gain, among gains of the problem's structure, and what that finds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.brief import briefly
from pinklqr.exact.evaluator import Objective
from pinklqr.model.basis import safe_basis
from pinklqr.model.loop import ClosedLoop, Evaluation, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import HasLoop
from pinklqr.optimise.minimize import SETTLED, Starts, Stop, minimize


@dataclass(frozen=True, eq=False, repr=False)
class OptimalGain(HasLoop):
    """The best gain found, (m, n), its expected cost, and the spectral radius of G − HK.

    `status` says why the search stopped: "converged", "stalled" with no step downhill, at the
    "iteration limit", or misled by "rounding". The cost is not convex in K, so `converged` means a
    stationary point that beat every other start, not a proven global minimum. On a short horizon
    the best loop may not be stable.
    """

    gain: Array
    cost: float
    status: str
    spectral_radius: float

    @property
    def converged(self) -> bool:
        return self.status == Stop.CONVERGED.reason

    def __repr__(self) -> str:
        return briefly(self, "gain", "cost", "status", "stability")


@dataclass(frozen=True, eq=False)
class GridGains:
    """The fields of `OptimalGain`, with a first axis of grid points. `stop` holds each `Stop`."""

    gain: Array
    cost: Array
    stop: Indices
    spectral_radius: Array

    def point(self, i: int) -> OptimalGain:
        status = Stop(self.stop[i]).reason
        return OptimalGain(
            self.gain[i], float(self.cost[i]), status, float(self.spectral_radius[i])
        )


def in_safe_basis(
    problem: Problem, starts: Array, solve: Callable[[Problem, Array], GridGains], steps: int
) -> GridGains:
    """`solve` in coordinates that suit the first start, with its gains brought back."""
    basis, problem = safe_basis(problem, starts[0], steps), problem.augmented
    if basis.problem is problem or problem.is_structured:
        return solve(basis.problem, starts)
    best = solve(basis.problem.unchecked(outputs=problem.outputs), starts @ basis.to_states)
    return replace(best, gain=best.gain @ basis.from_states)


def search(
    problem: Problem, objective: Objective, starts: Starts, settled: float = SETTLED
) -> GridGains:
    """Minimise an objective of the gain on the state, among gains of the problem's structure."""
    _, gain, cost, stop = minimize(on_outputs(problem, objective), starts, problem.mask, settled)
    require_finite(cost)
    return GridGains(gain, cost, stop, ClosedLoop.on_outputs(problem, gain).radii)


def on_outputs(problem: Problem, objective: Objective) -> Objective:
    """The objective as a function of the static output feedback F, where K = F · outputs."""
    E = problem.outputs

    def of_F(F: Array, points: Indices) -> Evaluation:
        in_K = objective(F @ E, points)
        return in_K._replace(gradient=in_K.gradient @ E.T, state_metric=E @ in_K.state_metric @ E.T)

    return of_F if problem.is_structured else objective
