"""A Gymnasium task as a linear problem: its linearisation about an operating point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_array, as_number
from pinklqr.design.recommend import Recommendation, recommend
from pinklqr.envs.coordinates import GetState, SetState
from pinklqr.envs.environments import half_range
from pinklqr.envs.linearisation import Linearisation
from pinklqr.envs.model_error import checked_model_error, is_nonlinear_under_saturation
from pinklqr.envs.operating_point import OperatingPoint, find_operating_point
from pinklqr.envs.real_environment import RealEnvironment, copies
from pinklqr.envs.reset_statistics import GENTLE, ResetStatistics, middle_action, reset_statistics
from pinklqr.envs.reward import reward_cost
from pinklqr.envs.simulator import Simulator
from pinklqr.envs.termination import termination_limits
from pinklqr.envs.validation import EPISODES, validate_on_task
from pinklqr.model.problem import Problem
from pinklqr.model.stability import warn_unless_stable
from pinklqr.noise import Noise
from pinklqr.optimise.default_gain import default_gain
from pinklqr.sampling.simulation import Runs, Seed, model_or_samples, replay


class GymTask:
    """An environment, linearised about an equilibrium: the operating point (`state`, `action`).

    `problem` models the deviation from it, with G = ∂step/∂s and H = ∂step/∂a, and has state limits
    where episodes terminate. `left_out` names the coordinates that no action moves.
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
        stats, half = reset_statistics(simulator), half_range(simulator.action_range)
        names, kept, n = _names(simulator, stats, state_names), stats.movable, len(stats.movable)

        guess, action = _guess(stats, names, state), middle_action(simulator)
        scale = np.hstack([stats.scale[kept], GENTLE * half])
        point = find_operating_point(Linearisation(simulator, guess, action, kept, scale))

        defaults: dict[str, Any] = {"Q": Q, "R": R, "action_scale": half}
        peak_reward = None
        if Q is None:
            point, peak_reward, W = reward_cost(point)
            defaults |= {"Q": W[:n, :n], "R": W[n:, n:], "N": W[:n, n:]}
        defaults["horizon"] = (simulator.episode_steps or 0) - 1
        defaults["action_limits"] = simulator.action_range - point.action
        if from_resets := not settings.keys() & {"s0_mean", "s0_cov"}:
            defaults["s0_mean"] = stats.mean[kept] - point.state
            defaults["s0_cov"] = stats.covariance[np.ix_(kept, kept)]
        problem = Problem(point.G, point.H, **defaults | settings)

        resets = stats.resets if from_resets else None
        self.model_error = checked_model_error(point, problem, peak_reward, resets)
        limits = termination_limits(point)
        nonlinear = is_nonlinear_under_saturation(point, limits)
        self.problem = problem.but(
            state_limits=settings.get("state_limits", limits),
            saturation_fails=settings.get("saturation_fails", nonlinear),
        )
        self.operating_point = OperatingPoint(
            name=simulator.name,
            state=point.full_state.tolist(),
            action=point.action.tolist(),
            names=names,
            kept=kept.tolist(),
            peak_reward=peak_reward,
            from_resets=from_resets,
            model_error=self.model_error,
            saturation_fails=self.problem.saturation_fails,
        )
        self.state, self.action = point.state, point.action
        self.state_names, self.left_out = [names[i] for i in kept], self.operating_point.left_out
        self.action_names = simulator.coordinates.action_names(problem.actions)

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
        """`simulate` in the real environment, which saturates and terminates by itself.

        A step costs what the reward falls short of its peak or, given Q and R, the quadratic cost.
        """
        (model, stored), env = model_or_samples(self.problem, noise), self._real_environment()
        return replay(self.problem, K, model, stored, episodes, seed, keep, env)

    def recommend(
        self, K: ArrayLike | None = None, episodes: int = EPISODES, **options: Any
    ) -> Recommendation:
        """`recommend` under K or `default_gain`, checked on so many validation rollouts.

        If they fail more often than the risk allows, σ is lowered. `trial` has the outcome.
        """
        K = default_gain(self.problem) if K is None else K
        advice = recommend(self.problem, K, **options)
        warn_unless_stable(advice.spectral_radius)
        return validate_on_task(advice, self._real_environment(), episodes)

    def _real_environment(self) -> RealEnvironment:
        return RealEnvironment(self.simulators, self.operating_point, self.problem)

    @cached_property
    def simulators(self) -> list[Simulator]:
        """Copies of the environment, which step side by side."""
        return copies(self._simulator, self.operating_point)


def _names(simulator: Simulator, stats: ResetStatistics, given: Sequence[str] | None) -> list[str]:
    """The names of the full state, with any `given` for the coordinates that are modelled."""
    names, size = simulator.coordinates.names(len(stats.mean)), len(stats.movable)
    if given is not None and not len(given) == len(set(given)) == size:
        raise ValueError(f"state_names must be {size} different names; found {list(given)}.")
    for i, name in zip(stats.movable, given or (), strict=False):
        names[i] = str(name)
    return names


def _guess(
    stats: ResetStatistics, names: list[str], given: ArrayLike | Mapping[str, float] | None
) -> Array:
    """The full state near which to seek the equilibrium: the mean reset, and what is `given`."""
    guess = stats.mean.copy()
    if isinstance(given, Mapping):
        for name, value in given.items():
            if name not in names:
                raise ValueError(f"state has no {name!r}. It has {', '.join(names)}.")
            guess[names.index(name)] = as_number(name, value)
    elif given is not None:
        values = as_array("state", given).ravel()
        if len(values) not in (len(guess), len(stats.movable)):
            modelled = ", ".join(names[i] for i in stats.movable)
            raise ValueError(f"state must have a number for each of {modelled}.")
        guess[slice(None) if len(values) == len(guess) else stats.movable] = values
    return guess
