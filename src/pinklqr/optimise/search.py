"""Minimising any cost of a gain, among gains of the problem's structure, and what that finds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.brief import briefly
from pinklqr.exact.evaluator import Objective
from pinklqr.model.basis import safe_basis
from pinklqr.model.loop import ClosedLoop, Evaluation, require_finite
from pinklqr.model.stability import HasLoop
from pinklqr.model.system import LinearSystem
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
    system: LinearSystem,
    starts: Array,
    solve: Callable[[LinearSystem, Array], GridGains],
    steps: int,
) -> GridGains:
    """`solve` in coordinates that suit the first start, with its gains brought back."""
    basis = safe_basis(system, starts[0], steps)
    if basis.system is system or system.is_structured:
        return solve(basis.system, starts)
    best = solve(basis.system.but(outputs=system.outputs), starts @ basis.to_states)
    return replace(best, gain=best.gain @ basis.from_states)


def search(
    system: LinearSystem, objective: Objective, starts: Starts, settled: float = SETTLED
) -> GridGains:
    """Minimise an objective of the gain on the state, among gains of the problem's structure."""
    _, gain, cost, stop = minimize(on_outputs(system, objective), starts, system.mask, settled)
    require_finite(cost)
    return GridGains(gain, cost, stop, ClosedLoop.on_outputs(system, gain).radii)


def on_outputs(system: LinearSystem, objective: Objective) -> Objective:
    """The objective as a function of the static output feedback F, where K = F · outputs."""
    E = system.outputs

    def of_F(F: Array, points: Indices) -> Evaluation:
        in_K = objective(F @ E, points)
        return in_K._replace(gradient=in_K.gradient @ E.T, state_metric=E @ in_K.state_metric @ E.T)

    return of_F if system.is_structured else objective
