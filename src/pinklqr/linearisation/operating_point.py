"""Linearising a simulator by finite differences: s′ ≈ G s + H a, in deviations from a point.

G = ∂step/∂s        H = ∂step/∂a
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.linearisation.coordinates import DRY_FRICTION
from pinklqr.linearisation.simulator import NoLinearModel, Simulator, Transition
from pinklqr.model.lqr import NEAR_CIRCLE

STEP_SIZES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # of the differences, as shares of the scale
SAMPLES = 200
FAR = 1e5  # times the scale


@dataclass(frozen=True, eq=False)
class Linearisation:
    """A simulator about one point z = (s, a), where s holds the coordinates of its `full_state`
    that are `kept`. `scale` (n+m,) is a typical size of each entry of a deviation dz."""

    simulator: Simulator
    full_state: Array
    action: Array
    kept: Indices
    scale: Array

    @property
    def state(self) -> Array:
        return self.full_state[self.kept]

    @property
    def state_scale(self) -> Array:
        return self.scale[: len(self.kept)]

    @property
    def G(self) -> Array:
        """∂step/∂s, (n, n)."""
        return self.jacobian[:, : len(self.kept)]

    @property
    def H(self) -> Array:
        """∂step/∂a, (n, m)."""
        return self.jacobian[:, len(self.kept) :]

    @cached_property
    def jacobian(self) -> Array:
        """[G H], (n, n+m). The step size is chosen in units of the scale."""
        units = self.scale / self.state_scale[:, None]
        return richardson(lambda h: self.central_differences(h) * units, STEP_SIZES)[0] / units

    def central_differences(self, h: float) -> Array:
        """[G H] ≈ (step(z + dz) − step(z − dz)) / 2|dz|, with dz = h · scale along each axis."""
        columns = [self.step(dz).state - self.step(-dz).state for dz in np.diag(h * self.scale)]
        return np.transpose(columns) / (2 * h * self.scale)

    @cached_property
    def ranges(self) -> Array:
        """Where the state is stopped, as the deviations (low, high), (2, n)."""
        declared = self.simulator.coordinates.ranges(self.full_state)
        return self._clamps() if declared is None else declared[:, self.kept] - self.state

    def _clamps(self) -> Array:
        """A coordinate is clamped at the value that it takes from two very distant starts."""
        clamps, nudges = np.outer([-1, 1], np.full(len(self.kept), np.inf)), np.diag(self.scale)
        for side, axis in np.ndindex(clamps.shape):
            far = (-FAR, FAR)[side] * nudges[axis]
            with suppress(NoLinearModel), warnings.catch_warnings(action="ignore"):
                first, second = (self.step(dz).state[axis] for dz in (far, 1.7 * far))
                if first == second and self.G[axis, axis] and first * far[axis] > 0:
                    clamps[side, axis] = first
        for _, mode in self.points_of_no_return():  # an episode that gets there has long failed
            lost = np.abs(np.nan_to_num(clamps, posinf=0, neginf=0) * mode) > 2
            clamps = np.where(lost, np.sign(clamps) * np.inf, clamps)
        return clamps

    def points_of_no_return(self) -> Iterator[tuple[Array, Array]]:
        """For each unstable mode z′ = λ z + b a, where saturated actions can no longer turn it:

            |z| = Σ_j |b_j| max|a_j| / (|λ| − 1)

        It gives the state along that mode, and the row that takes a state to z, which is 1 there.
        """
        from scipy.linalg import eig

        strongest = np.abs(self.simulator.action_range - self.action).max(axis=0)
        values, lefts, rights = eig(self.G, left=True)
        for value, left, right in zip(values, lefts.conj().T, rights.T, strict=True):
            if abs(value) > 1 + NEAR_CIRCLE and np.isfinite(strongest).all():
                edge = np.abs(left @ self.H) @ strongest / (abs(value) - 1)
                if not edge:  # no action reaches it
                    continue
                yield (right * edge / (left @ right)).real, left / edge

    def moved(self, dz: Array, base: Array | None = None) -> Self:
        """About z + dz. `base` is a full state that supplies the coordinates that are not kept."""
        n, full_state = len(self.kept), (self.full_state if base is None else base).copy()
        full_state[self.kept] = self.state + dz[:n]
        return replace(self, full_state=full_state, action=self.action + dz[n:])

    def step(self, dz: Array, base: Array | None = None) -> Transition:
        """The real step from z + dz, with the next state as a deviation from s."""
        start = self.moved(dz, base)
        transition = self.simulator.step(start.full_state, start.action)
        return transition._replace(state=transition.state[self.kept] - self.state)

    def samples(self, size: float = 1.0) -> Array:
        """Fixed deviations dz, (SAMPLES, n+m), with a standard deviation of about size · scale."""
        uniform = np.random.default_rng(0).uniform(-1.7, 1.7, (SAMPLES, len(self.scale)))
        return size * self.scale * uniform

    def model_error(self, deviations: Array, bases: Array | None = None) -> tuple[float, str]:
        """‖step(dz) − [G H] dz‖ / ‖[G H] dz − ds‖ over these dz, and what was not smooth.

        That is the miss as a share of the predicted change, each state in units of its own RMS.
        """
        n, (low, high) = len(self.kept), self.simulator.action_range - self.action
        deviations = np.hstack([deviations[:, :n], deviations[:, n:].clip(low, high)])
        if np.abs(deviations / self.scale).max() < 1e-6:  # rounding of the point itself
            return 0.0, ""
        real, nonsmooth, scale = [], "", self.state_scale
        for i, dz in enumerate(deviations):
            real.append(self.step(dz, None if bases is None else bases[i]).state)
            nonsmooth = nonsmooth or self.simulator.coordinates.nonsmooth(self.simulator.unwrapped)
        predicted, before = deviations @ self.jacobian.T, deviations[:, : len(scale)]
        rms = np.sqrt(np.mean(predicted**2 + before**2, axis=0))
        rms = np.where(rms > 1e-6 * np.max(rms / scale) * scale, rms, np.inf)
        miss, change = (np.linalg.norm(d / rms) for d in (real - predicted, predicted - before))
        # A step that changes next to nothing is judged against the state itself.
        least = 1e-3 * np.linalg.norm(before / rms)
        return float(np.nan_to_num(miss / (max(change, least) or 1.0), nan=np.inf)), nonsmooth


def richardson(estimate: Callable[[float], Array], steps: tuple[float, ...]) -> tuple[Array, float]:
    """Richardson's extrapolation of a central difference `estimate`(h), and its uncertainty.

    It uses the two successive `steps` whose estimates differ least, which lie between truncation
    and rounding error. An entry that is smaller than that difference becomes zero.
    """
    estimates = np.array([estimate(step) for step in steps])
    changes = np.diff(estimates, axis=0)
    sizes = np.nan_to_num(np.abs(changes).reshape(len(changes), -1).max(axis=1), nan=np.inf)
    i = int(sizes.argmin())
    best = estimates[i + 1] + changes[i] / ((steps[i] / steps[i + 1]) ** 2 - 1)
    return np.where(np.abs(best) > np.abs(changes[i]), best, 0.0), float(sizes[i])


# The operating point of a task: an equilibrium, step(s, a) = s, about which it is linearised.

ITERATIONS = 100
MAX_DRIFT = 1e-4  # per step, as a share of the scale
MAX_LOCAL_ERROR = 0.02  # of the linear step, very near the point
MAX_MOVE = 20  # in units of the scale: a wild state can upset a simulator
RCOND = 1e-7
ACTION_MARGIN = 0.02  # of the action range, which is kept free on each side for the differences
PLAIN_OFFSET, MOST_NAMED = 0.05, 3  # a summary names the coordinates that are this far from zero


@dataclass(frozen=True)
class OperatingPoint:
    """What ties a problem to its task. The fields are stored with results, as JSON.

    `state` is the simulator's full state, of which the problem models those that are `kept`. A
    step costs `peak_reward` less the reward or, without one, the problem's quadratic cost.
    Episodes start `from_resets`, or else from the problem's start. The task ends them after
    `most_steps`, whatever the horizon, and any contact does if `contacts_end`. One from a model
    file has the `mjcf` keys that make it.
    """

    name: str
    state: list[float]
    action: list[float]
    names: list[str]
    kept: list[int]
    peak_reward: float | None
    from_resets: bool
    model_error: float
    saturation_fails: bool = False
    most_steps: int | None = None
    contacts_end: bool = False
    half_range: list[float] | None = None  # of the action space
    mjcf: dict[str, Any] | None = None

    @property
    def record(self) -> dict[str, Any]:
        """What an answer says of it."""
        return vars(self) | {"left_out": self.left_out, "summary": self.summary}

    @property
    def left_out(self) -> list[str]:
        return [name for i, name in enumerate(self.names) if i not in self.kept]

    @property
    def summary(self) -> str:
        cost = "the given Q and R" if self.peak_reward is None else "its reward"
        left_out = f", without {', '.join(self.left_out)}" if self.left_out else ""
        saturation = ", with saturation counted as failure" * self.saturation_fails
        offsets = [
            f"{self.names[i]} = {self.state[i]:.3g}"
            for i in self.kept
            if abs(self.state[i]) > PLAIN_OFFSET
        ]
        more = ["…"] * (len(offsets) > MOST_NAMED)
        about = f" about {', '.join(offsets[:MOST_NAMED] + more)}" if offsets else ""
        return f"{self.name}{about}, cost from {cost}{left_out}{saturation}"


def require_within(horizon: int, name: str, most_steps: int | None) -> None:
    if most_steps and horizon >= most_steps:
        raise ValueError(
            f"{name} ends its episodes after {most_steps} steps. Give a horizon of at most "
            f"{most_steps - 1}."
        )


def find_operating_point(guess: Linearisation) -> Linearisation:
    """The equilibrium whose state is nearest to the guess. It refuses if there is none, or if the
    step is not differentiable there."""
    point, at_action_limit = _gauss_newton(guess)
    if not (drift := np.abs(_drift(point)).max()) < MAX_DRIFT:
        too_weak = "Holding it takes more than the action range."
        cause = too_weak if at_action_limit else "Another `state` or `action` may lie near one."
        raise NoLinearModel(
            "There is no equilibrium near that state: the best found still drifts by "
            f"{drift:.3g} times the start's standard deviation in a step. "
            + (point.model_error(point.samples())[1] or cause)
        )
    z = np.hstack([point.state, point.action])
    point = point.moved(-z * (np.abs(z) < 1e-9 * point.scale))  # rounding, where it is 0
    if point.simulator.coordinates.has_dry_friction:  # its derivative is that of a stuck joint
        raise NoLinearModel(DRY_FRICTION)
    # Curvature shows at large sizes, and single precision at small ones. A kink shows at all.
    errors, (_, nonsmooth, _) = zip(
        *(point.model_error(point.samples(size)) for size in (1e-1, 1e-2, 1e-4)), strict=True
    )
    if (error := min(errors)) > MAX_LOCAL_ERROR:
        raise NoLinearModel(
            "The step has no meaningful derivative at the equilibrium: even very near it, a "
            f"linear step misses by {error:.0%}. "
            + (nonsmooth or "It has a kink, as contacts and dry friction make.")
        )
    return point


def equilibrium_directions(point: Linearisation, jacobian: Array) -> Array:
    """The null space of [G − I, H], (n+m, ·), in units of the scale: the nearby equilibria."""
    from scipy.linalg import null_space

    return null_space(_drift_jacobian(point, jacobian), RCOND)


def _gauss_newton(guess: Linearisation) -> tuple[Linearisation, bool]:
    """The point of least drift, and whether the action range stopped the last move."""
    point, n = guess, len(guess.kept)
    low, high = guess.simulator.action_range
    margin = np.nan_to_num(ACTION_MARGIN * (high - low), posinf=0.0)
    drift, at_action_limit = _drift(point), False
    for _ in range(ITERATIONS):
        if np.abs(drift).max() < 1e-13:
            break
        jacobian = point.central_differences(1e-3)
        if not np.isfinite(jacobian).all():
            break
        move = -np.linalg.pinv(_drift_jacobian(point, jacobian), RCOND) @ drift
        # Of the moves that cancel the drift, take the one that ends nearest to the guess.
        free = equilibrium_directions(point, jacobian)
        offset = (point.state - guess.state) / guess.state_scale + move[:n]
        move -= free @ _least_squares(free[:n], offset)
        move *= guess.scale / max(1, np.abs(move).max() / MAX_MOVE)
        wanted = point.action + move[n:]
        allowed = np.clip(wanted, low + margin, high - margin)
        move[n:], at_action_limit = allowed - point.action, bool((allowed != wanted).any())
        for halvings in range(8):
            candidate = point.moved(move / 2**halvings)
            if np.linalg.norm(less := _drift(candidate)) < 0.999 * np.linalg.norm(drift):
                point, drift = candidate, less
                break
        else:
            break
    return point, at_action_limit


def _drift(point: Linearisation) -> Array:
    """step(s, a) − s, in units of the scale."""
    return point.step(0 * point.scale).state / point.state_scale


def _drift_jacobian(point: Linearisation, jacobian: Array) -> Array:
    """[G − I, H] in units of the scale, from [G H]."""
    return jacobian * point.scale / point.state_scale[:, None] - np.eye(*jacobian.shape)


def _least_squares(matrix: Array, target: Array) -> Array:
    """For rows of an orthonormal basis, whose cut-off is absolute: what is tiny is rounding."""
    U, values, Vt = np.linalg.svd(matrix, full_matrices=False)
    return Vt.T @ (U.T @ target / np.where(values > 1e-5, values, np.inf))
