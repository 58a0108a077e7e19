"""A Gymnasium task as a linear problem about its equilibrium."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_array, as_number, square_root
from pinklqr.design.recommend import Recommendation, recommend
from pinklqr.envs.environments import half_range
from pinklqr.envs.equilibrium import CONTACTS, equilibrium
from pinklqr.envs.linearisation import SAMPLES, Linearisation
from pinklqr.envs.real_environment import OperatingPoint, RealEnvironment, copies
from pinklqr.envs.reset_statistics import GENTLE, ResetStatistics, middle_action, reset_statistics
from pinklqr.envs.reward import not_a_cost, reward_cost, reward_error
from pinklqr.envs.simulator import GetState, SetState, Simulator
from pinklqr.envs.termination import state_limits
from pinklqr.envs.validation import EPISODES, validate_on_task
from pinklqr.model.problem import Problem
from pinklqr.model.stabilisability import NEAR_CIRCLE
from pinklqr.model.stability import warn_unless_stable
from pinklqr.noise import Noise
from pinklqr.optimise.default_gain import default_gain
from pinklqr.sampling.simulation import Runs, Seed, model_or_samples, replay

TOO_FAR = 0.15  # the most that one linear step, or the quadratic cost, may miss from the start


class GymTask:
    """`problem` models the departure of an environment from the equilibrium (`state`, `action`).

    G = ∂step/∂s and H = ∂step/∂a there. `left_out` names the coordinates that no action moves.
    `model_error` is how far one linear step misses from the start, as a share of its change.

    Parameters
    ----------
    env : a registered name, or an environment
    Q, R : arrays
        By default the cost is the reward's.
    state : vector, or a dict from some names to values
        The equilibrium is the one nearest to this, by default to the mean reset.
    state_names : list of str
    get_state, set_state : callables
        For a state that is not found by itself. Both get `env.unwrapped`.
    **settings
        Further arguments of `Problem`. They replace the task's horizon, start, action scale and
        limits.

    Examples
    --------
    >>> pl.GymTask("Pendulum-v1", s0_cov=1e-4).problem
    Problem(2 states, 1 actions, horizon=199)
    """

    def __init__(
        self,
        env: Any,
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        *,
        state: ArrayLike | Mapping[str, float] | None = None,
        state_names: Sequence[str] | None = None,
        get_state: GetState | None = None,
        set_state: SetState | None = None,
        **settings: Any,
    ) -> None:
        settings = {key: value for key, value in settings.items() if value is not None}
        if (Q is None) != (R is None) or (Q is None and "N" in settings):
            raise ValueError("Give both Q and R, or neither of them and no N to use the reward.")
        self._simulator = simulator = Simulator(env, get_state, set_state)
        if not settings.get("horizon", simulator.episode_steps):
            raise ValueError(f"{simulator.name} has no time limit. Give the horizon.")
        seen = reset_statistics(simulator)
        names = _names(simulator, seen, state_names)
        scale = np.hstack([seen.scale[seen.movable], GENTLE * half_range(simulator.action_range)])
        near = _near(seen, names, state)
        local = equilibrium(
            Linearisation(simulator, near, middle_action(simulator), seen.movable, scale)
        )

        n, peak = len(local.kept), None
        cost: dict[str, Any] = {"Q": Q, "R": R}
        if Q is None:
            local, peak, W = reward_cost(local)
            cost = {"Q": W[:n, :n], "R": W[n:, n:], "N": W[:n, n:]}
        from_resets = not settings.keys() & {"s0_mean", "s0_cov"}
        own: dict[str, Any] = {
            "horizon": (simulator.episode_steps or 0) - 1,
            "action_scale": half_range(simulator.action_range),
            "action_limits": simulator.action_range - local.action,
        }
        if from_resets:
            own["s0_mean"] = seen.mean[local.kept] - local.state
            own["s0_cov"] = seen.covariance[np.ix_(local.kept, local.kept)]
        problem = Problem(local.jacobian[:, :n], local.jacobian[:, n:], **own | cost | settings)
        error = _measured(local, problem, peak, seen.resets[:SAMPLES] if from_resets else None)

        ends = state_limits(local)
        strict = settings.get("saturation_fails", _error_under_saturation(local, ends) > TOO_FAR)
        limits = settings.get("state_limits", ends)
        self.problem = problem.but(state_limits=limits, saturation_fails=strict)
        self.state, self.action, self.model_error = local.state, local.action, error
        self.state_names = [names[i] for i in local.kept]
        self.action_names = simulator.coordinates.action_names(problem.actions)
        point = local.whole.tolist(), local.action.tolist(), names, local.kept.tolist()
        self.operating_point = OperatingPoint(
            simulator.name, *point, peak, from_resets, error, bool(strict)
        )
        self.left_out = self.operating_point.left_out

    def __repr__(self) -> str:
        return f"GymTask({self.operating_point.summary}; {self.problem})"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A GymTask has no {name}. For its Problem, use task.problem.")

    def rollout(
        self,
        K: ArrayLike,
        noise: Noise | ArrayLike,
        episodes: int | None = 100,
        seed: Seed = 0,
        keep: int | None = None,
    ) -> Runs:
        """`simulate` in the real environment, which clips actions and ends episodes itself.

        A step costs what the reward falls short of its peak or, given Q and R, the quadratic cost.
        """
        model, stored = model_or_samples(self.problem, noise)
        return replay(self.problem, K, model, stored, episodes, seed, keep, self._world())

    def recommend(
        self, K: ArrayLike | None = None, episodes: int = EPISODES, **options: Any
    ) -> Recommendation:
        """`recommend` under K or `default_gain`, then tried on so many real episodes.

        If they fail more often than the risk allows, σ is lowered. `trial` has the outcome.
        """
        K = default_gain(self.problem) if K is None else K
        found = recommend(self.problem, K, **options)
        warn_unless_stable(found.spectral_radius)
        return validate_on_task(found, self._world(), episodes)

    def _world(self) -> RealEnvironment:
        return RealEnvironment(self.simulators, self.operating_point, self.problem)

    @cached_property
    def simulators(self) -> list[Simulator]:
        """Copies of the environment, which step side by side."""
        return copies(self._simulator, self.operating_point)


def _names(simulator: Simulator, seen: ResetStatistics, given: Sequence[str] | None) -> list[str]:
    """Of the whole state. The user names the coordinates that are modelled."""
    names, size = simulator.coordinates.names(len(seen.mean)), len(seen.movable)
    if given is not None and not len(given) == len(set(given)) == size:
        raise ValueError(f"state_names must be {size} different names; found {list(given)}.")
    for i, name in zip(seen.movable, given or (), strict=False):
        names[i] = str(name)
    return names


def _near(
    seen: ResetStatistics, names: list[str], given: ArrayLike | Mapping[str, float] | None
) -> Array:
    near = seen.mean.copy()
    if isinstance(given, Mapping):
        for name, value in given.items():
            if name not in names:
                raise ValueError(f"state has no {name!r}. It has {', '.join(names)}.")
            near[names.index(name)] = as_number(name, value)
    elif given is not None:
        values = as_array("state", given).ravel()
        if len(values) not in (len(near), len(seen.movable)):
            modelled = ", ".join(names[i] for i in seen.movable)
            raise ValueError(f"state must have a number for each of {modelled}.")
        near[slice(None) if len(values) == len(near) else seen.movable] = values
    return near


def _measured(
    local: Linearisation, problem: Problem, peak: float | None, resets: Array | None
) -> float:
    """The model's error from the start, and under gentle actions. It refuses a large one."""
    n, nudges = problem.states, local.samples()
    starts, nudges[:, :n] = np.zeros_like(nudges), 0
    if resets is None:
        normal = np.random.default_rng(0).standard_normal((SAMPLES, n))
        starts[:, :n] = problem.s0_mean + normal @ square_root(problem.s0_cov).T
    else:
        starts[:, :n] = resets[:, local.kept] - local.state
    narrow = "Give a start that is nearer, such as s0_cov 1e-4."

    error, touched = local.model_error(starts, resets)
    if error > TOO_FAR:
        raise ValueError(
            f"The {'start lies' if resets is None else 'resets lie'} too far from the equilibrium: "
            f"from there one linear step misses by {error:.0%}. {CONTACTS if touched else narrow}"
        )
    by_action, touched = local.model_error(nudges)
    if by_action > TOO_FAR:
        raise ValueError(
            f"Actions of {GENTLE:.0%} of their range make one linear step miss by {by_action:.0%}. "
            f"{CONTACTS if touched else 'The task is too far from linear in its actions.'}"
        )
    if peak is not None:
        missed = reward_error(local, peak, problem.joint_weight, starts + nudges, resets)
        if missed > TOO_FAR:
            raise not_a_cost(f"departs from its quadratic by {missed:.0%} over the start")
    return max(error, by_action)


def _error_under_saturation(local: Linearisation, ends: Array) -> float:
    """How far one linear step misses where a saturated action may or may not save the episode.

    That is where an unstable mode z′ = λ z + b a reaches |z| = Σ_j |b_j| max|a_j| / (|λ| − 1).
    """
    from scipy.linalg import eig

    G, H = np.split(local.jacobian, [len(local.kept)], axis=1)
    extremes, errors = local.simulator.action_range - local.action, [0.0]
    values, left, right = eig(G, left=True)
    for value, row, shape in zip(values, left.conj().T, right.T, strict=True):
        if abs(value) > 1 + NEAR_CIRCLE and np.isfinite(extremes).all():
            edge = np.abs(row @ H) @ np.abs(extremes).max(axis=0) / (abs(value) - 1)
            state = (shape * edge / (row @ shape)).real
            state /= max(1, 1.1 * np.max(np.abs(state) / np.abs(ends).min(axis=0)))
            points = [np.hstack([sign * state, action]) for sign in (1, -1) for action in extremes]
            errors.append(local.model_error(np.array(points))[0])
    return max(errors)
