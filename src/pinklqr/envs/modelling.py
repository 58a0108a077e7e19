"""From a simulator to a linear model that its episodes agree with, or to the cause of a refusal."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices, as_array, as_count, as_number, as_vector
from pinklqr._numerics.brief import counted
from pinklqr.envs import agreement
from pinklqr.envs.actuation import effective_range, neutral_action
from pinklqr.envs.environments import half_range
from pinklqr.envs.linearisation import Linearisation
from pinklqr.envs.markov import HeldEpisodes, require_no_effect_of_draws
from pinklqr.envs.model_error import checked_model_error, is_nonlinear_under_saturation
from pinklqr.envs.operating_point import OperatingPoint, find_operating_point, require_within
from pinklqr.envs.real_environment import copies
from pinklqr.envs.refusal import NoLinearModel, not_a_cost, start_too_far
from pinklqr.envs.reset_statistics import ResetStatistics, reset_statistics
from pinklqr.envs.reward import reward_cost
from pinklqr.envs.simulator import Simulator
from pinklqr.envs.task_limits import task_limits
from pinklqr.exact.risk import limit_risk
from pinklqr.model.bounds import LIMITS
from pinklqr.model.problem import START, Problem
from pinklqr.model.risk import ACCEPTABLE_RISK
from pinklqr.noise import WhiteNoise

MOST_REMEDIES = 5
AT_STOP = 0.005  # of a joint's range
MOST_OUTSIDE = 0.01  # of the Gaussian that stands for the resets
BOUNDS = {*LIMITS, "constraint_matrix", "saturation_fails"}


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
        action: ArrayLike | None,
    ) -> None:
        self.simulator, self.state_names = simulator, state_names
        start, coordinates = simulator.reset(0), simulator.coordinates
        (self.start,) = coordinates.centre(coordinates.absolute(start), start[None])
        self.neutral = neutral_action(simulator, self.start)
        if action is not None:
            action = as_vector("action", action, len(self.neutral.action), "action")
        self.action, self.declared_range = action, simulator.action_range
        self.stats: ResetStatistics | None = None

    def model_or_refusal(self, settings: dict[str, Any]) -> TaskModel:
        """A remedy is followed before it is suggested. If it fails too, that is the cause."""
        given, refusals = settings, list[NoLinearModel]()
        while True:
            try:
                model = self.model(settings)
                if any("s0_cov" in refusal.settings for refusal in refusals):
                    _require_room_for_noise(model.problem)
                break
            except NoLinearModel as refusal:
                refusals.append(refusal)
                if not refusal.settings or len(refusals) > MOST_REMEDIES:
                    raise NoLinearModel(self._cause(given, refusals)) from refusal.__cause__
                settings = settings | refusal.settings
        if refusals:
            last_of_each = {next(iter(refusal.settings)): refusal.remedy for refusal in refusals}
            raise NoLinearModel(refusals[0].cause, " ".join(last_of_each.values()))
        return model

    def _cause(self, given: dict[str, Any], refusals: list[NoLinearModel]) -> str:
        """Where no remedy helps: the last refusal's, unless that is of a state that nobody gave."""
        if "state" not in refusals[0].settings:
            return refusals[-1].cause
        try:
            point = Linearisation(self.simulator, *self._start_of_search(given.get("state")))
            find_operating_point(point)
        except NoLinearModel as refusal:
            return refusal.cause
        return refusals[0].cause

    def model(self, settings: dict[str, Any]) -> TaskModel:
        settings = {key: value for key, value in settings.items() if value is not None}
        with_reward, self.simulator.contacts_end = "Q" not in settings, False
        horizon, most_steps = self._horizon(settings.get("horizon"), with_reward)
        point, peak_reward, cost = self._equilibrium(settings.pop("state", None), with_reward)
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
        point.step(0 * point.scale)
        simulator = self.simulator
        simulator.contacts_end = not simulator.coordinates.in_contact(simulator.unwrapped)
        bounds = task_limits(point)
        if from_resets:
            _require_start_within(problem, bounds["state_limits"])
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
            contacts_end=simulator.contacts_end,
            half_range=half_range(self.declared_range).tolist(),
        )
        simulators = copies(self.simulator, operating_point)
        # The task is judged as it is: with its own limits, and under a gain that sees all at once.
        judged = (
            problem.ideal()
            .without_limits()
            .but(
                horizon=min(problem.horizon, agreement.LONGEST - 1),
                **dict.fromkeys(["outputs", "mask", "process_cov"]),
                **bounds | {"action_scale": own["action_scale"]},
            )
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
        if with_reward and self.held.reward_varies:
            raise not_a_cost(self.held.reward_varies)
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
            self.mean_reset = simulator.coordinates.absolute(self.stats.mean)
        return self.stats

    def _equilibrium(
        self, state: Any, with_reward: bool
    ) -> tuple[Linearisation, float | None, dict[str, Any]]:
        """The operating point and, from the reward, its peak and the cost."""
        simulator, stats = self.simulator, self._statistics()
        require_no_effect_of_draws(simulator, stats, self.held.action, with_reward)
        self._require_off_stops(self._guess(state), state)
        guess, action, kept, scale = self._start_of_search(state)
        n = len(kept)
        peak_reward, cost = None, {}
        # Rotations are taken from the guess at first, and then from the point that it leads to.
        for _ in range(1 + simulator.coordinates.has_rotations):
            point = Linearisation(simulator, self._centred(guess), action, kept, scale)
            point = find_operating_point(point)
            if with_reward:
                point, peak_reward, W = reward_cost(point)
                cost = {"Q": W[:n, :n], "R": W[n:, n:], "N": W[:n, n:]}
            guess, action = simulator.coordinates.absolute(point.full_state), point.action
        return point, peak_reward, cost

    def _start_of_search(self, state: Any) -> tuple[Array, Array, Indices, Array]:
        """The full state, the action, the coordinates that are modelled, and the scale."""
        guess, stats = self._centred(self._guess(state)), self._statistics()
        action = (
            neutral_action(self.simulator, guess).action if self.action is None else self.action
        )
        return (
            guess,
            action,
            stats.movable,
            np.hstack([stats.scale[stats.movable], self.neutral.gentle]),
        )

    def _require_off_stops(self, guess: Array, given: Any) -> None:
        ranges, movable = self.simulator.coordinates.ranges(guess), self._statistics().movable
        if ranges is None:
            return
        bounded = [i for i in movable if np.isfinite(ranges[:, i]).all()]
        shares = {i: (guess[i] - ranges[0, i]) / np.ptp(ranges[:, i]) for i in bounded}
        inside = {
            self._names()[i]: float(
                f"{np.interp(np.clip(share, 0.25, 0.75), [0, 1], ranges[:, i]):.3g}"
            )
            for i, share in shares.items()
            if not AT_STOP < share < 1 - AT_STOP
        }
        if inside:
            state = dict(given if isinstance(given, Mapping) else {}) | inside
            raise NoLinearModel(
                f"These joints rest on their stops: {', '.join(inside)}.",
                f"Give a state within their ranges, such as {json.dumps(state)}, and s0_cov 0.",
                state=state,
                s0_cov=0,
            )

    def _centred(self, absolute: Array) -> Array:
        """Takes rotations from this state, those of the resets too."""
        stats, coordinates = self._statistics(), self.simulator.coordinates
        if coordinates.has_rotations:
            self.stats = stats.of_resets(coordinates.centre(absolute, stats.resets))
        return absolute

    def _names(self) -> list[str]:
        """The names of the full state, with any that were given for the modelled coordinates."""
        stats, given = self._statistics(), self.state_names
        names, size = self.simulator.coordinates.names(len(stats.mean)), len(stats.movable)
        if given is not None and not len(given) == len(set(given)) == size:
            wanted = counted(size, "name", "different names")
            raise ValueError(f"state_names must be {wanted}; found {list(given)}.")
        for i, name in zip(stats.movable, given or (), strict=False):
            names[i] = str(name)
        return names

    def _guess(self, state: Any) -> Array:
        """The full state near which to seek the equilibrium: the mean reset, and what was given."""
        guess, names, movable = self.mean_reset.copy(), self._names(), self._statistics().movable
        if isinstance(state, Mapping):
            for name, value in state.items():
                if name not in names:
                    raise ValueError(f"state has no {name!r}. It has {', '.join(names)}.")
                guess[names.index(name)] = as_number(name, value)
        elif state is not None:
            values = as_array("state", state).ravel()
            if len(values) not in (len(guess), len(movable)):
                modelled = ", ".join(names[i] for i in movable)
                raise ValueError(f"state must have a number for each of {modelled}.")
            guess[slice(None) if len(values) == len(guess) else movable] = values
        return guess


def _require_start_within(problem: Problem, state_limits: Array) -> None:
    """Resets that fill a joint's range have a Gaussian whose tails lie past it."""
    rng = np.random.default_rng(0)
    starts = rng.multivariate_normal(problem.s0_mean, problem.s0_cov, 4000, check_valid="ignore")
    outside = ((starts < state_limits[0]) | (starts > state_limits[1])).any(axis=1).mean()
    if outside > MOST_OUTSIDE:
        cause = f"As a Gaussian, {outside:.0%} of the resets would start past a limit."
        raise start_too_far(cause, None)


def _require_room_for_noise(problem: Problem) -> None:
    """A start is no remedy if it uses up the risk by itself."""
    plain = problem.ideal().but(outputs=None, mask=None)
    if (
        plain.has_limits
        and limit_risk(plain, agreement.holding_gain(plain), WhiteNoise(0)).worst
        > ACCEPTABLE_RISK / 2
    ):
        raise start_too_far("Episodes fail without any noise.", problem.s0_cov.max())
