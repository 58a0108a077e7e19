"""Whether a task's linearisation holds where its episodes go."""

import numpy as np

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.envs.linearisation import SAMPLES, Linearisation
from pinklqr.envs.refusal import NoLinearModel, not_a_cost, start_too_far
from pinklqr.envs.reward import reward_error
from pinklqr.model.problem import Problem

MAX_ERROR = 0.15  # of one linear step, or of the quadratic cost
MAX_LOST_AUTHORITY = 0.01  # at 4%, a pole falls twice as often as its clipped model


def checked_model_error(
    point: Linearisation, problem: Problem, peak_reward: float | None, resets: Array | None
) -> float:
    """The relative error of one linear step, from the start or under gentle actions.

    The start is the full states of some `resets`, or else the problem's. It refuses a large
    error, also in a cost that was taken from the reward.
    """
    n, actions = problem.states, point.samples()
    starts, actions[:, :n] = np.zeros_like(actions), 0  # both are deviations of (s, a)
    if resets is None:
        normal = np.random.default_rng(0).standard_normal((SAMPLES, n))
        starts[:, :n] = problem.s0_mean + normal @ square_root(problem.s0_cov).T
    else:
        resets = resets[:SAMPLES]
        starts[:, :n] = resets[:, point.kept] - point.state

    by_action, nonsmooth = point.model_error(actions)
    if by_action > MAX_ERROR:
        raise NoLinearModel(
            f"Gentle actions make one linear step miss by {by_action:.0%}. "
            + (nonsmooth or "The task is too far from linear in its actions.")
        )
    by_state, nonsmooth = point.model_error(starts, resets)
    if by_state > MAX_ERROR:
        cause = (
            f"The {'start lies' if resets is None else 'resets lie'} too far from the equilibrium: "
            f"from there one linear step misses by {by_state:.0%}. {nonsmooth}"
        )
        raise start_too_far(cause.strip(), problem.s0_cov.max() if resets is None else None)
    if peak_reward is not None:
        miss = reward_error(point, peak_reward, problem.joint_weight, starts + actions, resets)
        if miss > MAX_ERROR:
            raise not_a_cost(f"departs from its quadratic by {miss:.0%} over the start")
    return max(by_state, by_action)


def is_nonlinear_under_saturation(point: Linearisation, state_limits: Array) -> bool:
    """Whether the linear step misses where a saturated action may or may not save the episode.

    That is the edge of the null-controllable region, or else just inside the state limits. A few
    percent of the actuators' authority, lost there, already multiply the failures.
    """
    extremes = point.simulator.action_range - point.action
    for state, mode in point.points_of_no_return():
        beyond = np.max(np.abs(state) / np.abs(state_limits).min(axis=0))
        state = state / max(1, 1.1 * beyond)
        corners = [np.hstack([sign * state, action]) for sign in (1, -1) for action in extremes]
        if point.model_error(np.array(corners))[0] > MAX_ERROR:
            return True
        if beyond > 2:  # a limit ends the episode long before
            continue
        authority = np.abs(mode @ point.H) @ np.abs(extremes).max(axis=0)
        for sign in 1, -1:
            dz = np.hstack([sign * state, np.where(sign * (mode @ point.H).real > 0, *extremes)])
            outward = sign * (mode @ (point.step(dz).state - point.jacobian @ dz)).real
            if outward > MAX_LOST_AUTHORITY * authority:
                return True
    return False
