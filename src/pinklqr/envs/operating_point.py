"""The operating point of a task: an equilibrium, step(s, a) = s, about which it is linearised."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.coordinates import DRY_FRICTION
from pinklqr.envs.linearisation import Linearisation
from pinklqr.envs.refusal import NoLinearModel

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
    `most_steps`, whatever the horizon, and any contact does if `contacts_end`.
    One from a model file
    has the `mjcf` keys that make it.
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
