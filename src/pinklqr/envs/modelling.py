"""From a simulator to a linear model that its episodes agree with, or to the cause of a refusal."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_array, as_count, as_number, as_vector
from pinklqr.envs import agreement
from pinklqr.envs.actuation import effective_range, neutral_action
from pinklqr.envs.environments import half_range
from pinklqr.envs.linearisation import Linearisation
from pinklqr.envs.markov import HeldEpisodes, require_no_effect_of_draws
from pinklqr.envs.model_error import checked_model_error, is_nonlinear_under_saturation
from pinklqr.envs.operating_point import OperatingPoint, find_operating_point, require_within
from pinklqr.envs.real_environment import copies
from pinklqr.envs.refusal import NoLinearModel
from pinklqr.envs.reset_statistics import ResetStatistics, reset_statistics
from pinklqr.envs.reward import reward_cost
from pinklqr.envs.simulator import Simulator
from pinklqr.envs.task_limits import task_limits
from pinklqr.model.bounds import LIMITS
from pinklqr.model.problem import Problem

MOST_REMEDIES = 4
BOUNDS = {*LIMITS, "constraint_matrix", "saturation_fails"}
START = {"s0_mean", "s0_cov"}


class TaskModel(NamedTuple):
    problem: Problem
    operating_point: OperatingPoint
    simulators: list[Simulator]


class Modeller:
    """What does not depend on the cost and the start is found once, and serves every attempt."""

    def __init__(
        self,
        simulator: Simulator,
        state_names: Sequence[str] | None,
        state: ArrayLike | Mapping[str, float] | None,
        action: ArrayLike | None,
    ) -> None:
        self.simulator, self.state_names, self.state = simulator, state_names, state
        start, coordinates = simulator.reset(0), simulator.coordinates
        (self.start,) = coordinates.centre(coordinates.absolute(start), start[None])
        self.neutral = neutral_action(simulator, self.start)
        if action is not None:
            action = as_vector("action", action, len(self.neutral.action), "action")
        self.action, self.declared_range = action, simulator.action_range
        self.stats: ResetStatistics | None = None

    def model_or_refusal(self, settings: dict[str, Any]) -> TaskModel:
        """A remedy is followed before it is suggested. If it fails too, that is the cause."""
        refusals: list[NoLinearModel] = []
        while True:
            try:
                model = self.model({k: v for k, v in settings.items() if v is not None})
                break
            except NoLinearModel as refusal:
                refusals.append(refusal)
                if not refusal.settings or len(refusals) > MOST_REMEDIES:
                    raise NoLinearModel(refusal.cause) from refusal.__cause__
                settings = settings | refusal.settings
        if refusals:
            last_of_each = {tuple(refusal.settings): refusal.remedy for refusal in refusals}
            raise NoLinearModel(refusals[0].cause, " ".join(last_of_each.values()))
        return model

    def model(self, settings: dict[str, Any]) -> TaskModel:
        with_reward = "Q" not in settings
        horizon, most_steps = self._horizon(settings.get("horizon"), with_reward)
        point, peak_reward, cost = self._equilibrium(with_reward)
        stats, kept = self._statistics(), point.kept
        scale = np.where(
            np.isfinite(self.declared_range), self.declared_range, self.simulator.action_range
        )
        own: dict[str, Any] = cost | {"horizon": horizon, "action_scale": half_range(scale)}
        if from_resets := not settings.keys() & START:
            own["s0_mean"] = stats.mean[kept] - point.state
            own["s0_cov"] = stats.covariance[np.ix_(kept, kept)]
        unbounded = {key: value for key, value in settings.items() if key not in BOUNDS}
        problem = Problem(point.G, point.H, **own | unbounded)

        resets = stats.resets if from_resets else None
        model_error = checked_model_error(point, problem, peak_reward, resets)
        bounds = task_limits(point)
        bounds["saturation_fails"] = is_nonlinear_under_saturation(point, bounds["state_limits"])
        problem = problem.but(**bounds | {key: settings[key] for key in BOUNDS & settings.keys()})
        operating_point = OperatingPoint(
            name=self.simulator.name,
            state=point.full_state.tolist(),
            action=point.action.tolist(),
            names=self._names(),
            kept=kept.tolist(),
            peak_reward=peak_reward,
            from_resets=from_resets,
            model_error=model_error,
            saturation_fails=problem.saturation_fails,
            most_steps=most_steps,
        )
        simulators = copies(self.simulator, operating_point)
        # The task is judged as it is: with its own limits, and under a gain that sees all.
        judged = problem.without_limits().but(
            horizon=min(problem.horizon, agreement.LONGEST - 1),
            **dict.fromkeys(["outputs", "mask", "process_cov"]),
            **bounds | {"action_scale": own["action_scale"]},
        )
        env = agreement.Recording(simulators, operating_point, judged)
        agreement.require_agreement(env, self.neutral.gentle, "outputs" not in settings)
        return TaskModel(problem, operating_point, simulators)

    def _horizon(self, given: Any, with_reward: bool) -> tuple[int, int | None]:
        """T, and the steps after which the task itself ends an episode."""
        horizon = None if given is None else as_count("horizon", given, 1, limits.HORIZON)
        if not self.stats:
            self.held = HeldEpisodes(
                self.simulator, self.start, self.neutral, horizon + 1 if horizon else 0
            )
        self.held.require_markov(with_reward)
        if not (horizon := horizon or (self.held.time_limit or 1) - 1):
            raise ValueError(f"{self.simulator.name} has no time limit. Give the horizon.")
        require_within(horizon, self.simulator.name, self.held.most_steps)
        return horizon, self.held.most_steps

    def _statistics(self) -> ResetStatistics:
        if not self.stats:
            simulator = self.simulator
            simulator.action_range = effective_range(simulator, self.start, self.neutral.action)
            if not np.array_equal(simulator.action_range, self.declared_range):
                self.neutral = neutral_action(simulator, self.start)
            self.stats = reset_statistics(simulator, self.neutral)
            self.guess = self._guess(simulator.coordinates.absolute(self.stats.mean))
        return self.stats

    def _equilibrium(self, with_reward: bool) -> tuple[Linearisation, float | None, dict[str, Any]]:
        """The operating point and, from the reward, its peak and the cost."""
        simulator, stats = self.simulator, self._statistics()
        require_no_effect_of_draws(simulator, stats, self.held.action, with_reward)
        guess, n = self.guess, len(stats.movable)
        action = neutral_action(simulator, self._centred(guess)).action
        action = action if self.action is None else self.action
        scale = np.hstack([stats.scale[stats.movable], self.neutral.gentle])
        peak_reward, cost = None, {}
        # Rotations are taken from the guess at first, and then from the point that it leads to.
        for _ in range(1 + simulator.coordinates.has_rotations):
            point = Linearisation(simulator, self._centred(guess), action, stats.movable, scale)
            point = find_operating_point(point)
            if with_reward:
                point, peak_reward, W = reward_cost(point)
                cost = {"Q": W[:n, :n], "R": W[n:, n:], "N": W[:n, n:]}
            guess, action = simulator.coordinates.absolute(point.full_state), point.action
        return point, peak_reward, cost

    def _centred(self, absolute: Array) -> Array:
        """Takes rotations from this state, those of the resets too."""
        stats, coordinates = self._statistics(), self.simulator.coordinates
        if coordinates.has_rotations:
            states = coordinates.centre(absolute, np.vstack([self.held.state, stats.resets]))
            self.held.state, self.stats = states[0], stats.of_resets(states[1:])
        return absolute

    def _names(self) -> list[str]:
        """The names of the full state, with any that were given for the modelled coordinates."""
        stats, given = self._statistics(), self.state_names
        names, size = self.simulator.coordinates.names(len(stats.mean)), len(stats.movable)
        if given is not None and not len(given) == len(set(given)) == size:
            raise ValueError(f"state_names must be {size} different names; found {list(given)}.")
        for i, name in zip(stats.movable, given or (), strict=False):
            names[i] = str(name)
        return names

    def _guess(self, mean: Array) -> Array:
        """The full state near which to seek the equilibrium: the mean reset, and what was given."""
        guess, names, movable = mean.copy(), self._names(), self._statistics().movable
        if isinstance(self.state, Mapping):
            for name, value in self.state.items():
                if name not in names:
                    raise ValueError(f"state has no {name!r}. It has {', '.join(names)}.")
                guess[names.index(name)] = as_number(name, value)
        elif self.state is not None:
            values = as_array("state", self.state).ravel()
            if len(values) not in (len(guess), len(movable)):
                modelled = ", ".join(names[i] for i in movable)
                raise ValueError(f"state must have a number for each of {modelled}.")
            guess[slice(None) if len(values) == len(guess) else movable] = values
        return guess
