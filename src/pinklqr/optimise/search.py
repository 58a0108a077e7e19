"""Minimising any cost of a gain, among gains of the problem's structure, and what that finds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pinklqr._numerics.arrays import Array, Indices, regularised_inverse, spectral_radius
from pinklqr._numerics.display import briefly
from pinklqr.exact.evaluator import Objective
from pinklqr.exact.forced_response import evaluate_steady_state
from pinklqr.model.basis import safe_basis, source_costs
from pinklqr.model.loop import ClosedLoop, Evaluation, require_finite
from pinklqr.model.lqr import riccati_step, starting_gain
from pinklqr.model.problem import Problem
from pinklqr.model.stability import MARGIN, HasLoop, is_stable, settling_steps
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


# The search among stabilising gains, for the least cost per step in the steady state.


def search_stable(
    system: LinearSystem,
    starts: Array,
    lags: Array | None = None,
    most_lags: int = 1,
    settled: float = SETTLED,
) -> GridGains:
    """The best gain under the loop's disturbance, and any noise with the autocovariance `lags`.

    A gain costs infinity if it is not stable, or so slow that more than `most_lags` matter.
    """
    (n, m), no_noise = system.H.shape, np.zeros((1, system.actions))
    barred = Evaluation(*(np.full((1, *s), np.inf) for s in [(), (), (m, n), (m, m), (n, n)]))

    def evaluate(K: Array) -> Evaluation:
        loop = ClosedLoop(system, K[None])
        if not is_stable(radius := float(loop.radii[0])):
            return barred
        needed = no_noise if lags is None else lags[: settling_steps(n, radius)]
        return evaluate_steady_state(loop, needed) if len(needed) <= most_lags else barred

    def objective(gains: Array, _: Indices) -> Evaluation:
        return Evaluation.joined(map(evaluate, gains))

    return search(system, objective, Starts.fresh(starts, 1), settled)


# Where the search for the best gain starts.

# Under a delay or a lag: the factors on Q, how many starts are kept, and the most that one may
# cost, as a ratio to the cheapest.
LATE_STATE_WEIGHTS, LATE_STARTS, LATE_RATIO = (1.0, 1e2, 1e-2, 1e-4, 1e-6), 5, 1e3
MOST_RICCATI_STEPS = 5000


def starting_gains(problem: Problem) -> Array:
    """The gains of the multi-start search, (starts, m, p). Each is the same in any units.

    They are the LQR gain, no feedback, and the LQR gain for 100 Q. Several actions can share the
    work in several ways, which is where most local minima come from, so they get six more.
    """
    if problem.has_late_actions:
        return _for_late_actions(problem)
    ideal = problem.ideal().system
    lqr = starting_gain(ideal, 1.0)
    starts = [lqr, 0 * lqr, starting_gain(ideal, 1e2)]
    if ideal.actions > 1 or ideal.is_structured:
        starts += [lqr / 2, lqr / 4, starting_gain(ideal, 1e-2), starting_gain(ideal, 1e4)]
        starts += [lqr / 10, 1.5 * lqr]
    starts += _not_yet_stabilising(ideal)
    if ideal.is_structured:
        starts = [_closest_structured(ideal, K, lqr) for K in starts]
    return np.array(starts)


def _not_yet_stabilising(system: LinearSystem) -> list[Array]:
    """The finite-horizon gains with a quarter, half and all of the episode to go, while unstable.

    In a short episode it may pay to let a slow mode grow and hold the fast ones. No stable start
    leads there, and without feedback the fast modes would swamp the cost.
    """
    gains, P, steps = [], system.Q_final, min(system.steps, MOST_RICCATI_STEPS)
    if spectral_radius(system.G) <= 1 + MARGIN:
        return []
    for to_go in range(1, steps + 1):
        if not np.isfinite(system.H.T @ P @ system.H).all():
            break
        K, P = riccati_step(system, P)
        is_kept = to_go in (steps // 4, steps // 2, steps)
        if is_kept or to_go % 16 == 0:
            if not np.isfinite(K).all() or is_stable(spectral_radius(system.G - system.H @ K)):
                break
            gains += [K] * is_kept
    return gains


def _for_late_actions(problem: Problem) -> Array:
    """The cheapest of the ideal plant's gains. Many are unstable, and would be slow to descend.

    Each LQR gain K is also tried as a predictor, K (G − HK)ᵈ, with d each action's mean delay.
    """
    ideal, lag = problem.ideal().system, problem.actuator_lag
    delays = np.minimum(problem.action_delay + lag / (1 - lag), problem.steps).round().astype(int)
    gains = []
    for state_weight in LATE_STATE_WEIGHTS:
        K = starting_gain(ideal, state_weight)
        ahead = {d: K @ np.linalg.matrix_power(ideal.G - ideal.H @ K, d) for d in set(delays)}
        gains += [K, np.nan_to_num([ahead[d][j] for j, d in enumerate(delays)], posinf=0, neginf=0)]
    gains += [gains[0] / 4, gains[1] / 4, 0 * gains[0], *_not_yet_stabilising(ideal)]
    if problem.is_structured:
        gains = [_closest_structured(ideal, K, gains[0]) for K in gains]
    starts = np.array(gains)
    costs = np.abs(source_costs(ClosedLoop.on_outputs(problem.system, starts), problem.steps))
    costs[np.isnan(costs)] = np.inf
    ratios = np.nan_to_num(costs / costs.min(axis=0), nan=1.0, posinf=np.inf).sum(axis=1)
    cheapest = np.argsort(ratios, kind="stable")[:LATE_STARTS]
    return starts[cheapest[ratios[cheapest] <= LATE_RATIO * ratios.min()]]


def _closest_structured(system: LinearSystem, K: Array, lqr: Array) -> Array:
    """The structured gain whose actions best match K's on the states that the LQR loop visits."""
    loop = ClosedLoop(system, lqr[None])
    by_actions = system.H @ regularised_inverse(system.R) @ system.H.T
    start = system.s0_moment if system.s0_moment.any() else by_actions
    M = loop.free_moments(start, min(system.steps, 1000))[0].sum(axis=0)
    closest = np.zeros(system.mask.shape)
    if np.isfinite(M).all():
        for row, free in enumerate(system.mask.astype(bool)):
            E = system.outputs[free]
            if len(E):
                closest[row, free] = K[row] @ M @ E.T @ regularised_inverse(E @ M @ E.T)
    return closest
