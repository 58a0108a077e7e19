"""From a simulator to a linear model that its episodes agree with, or to the cause of a refusal."""

import json
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import (
    Array,
    Indices,
    as_array,
    as_count,
    as_number,
    as_vector,
    square_root,
)
from pinklqr._numerics.display import counted
from pinklqr.envs.environments import half_range
from pinklqr.exact.risk import limit_risk
from pinklqr.linearisation import real_environment as agreement
from pinklqr.linearisation.bounds import task_limits
from pinklqr.linearisation.operating_point import (
    SAMPLES,
    Linearisation,
    OperatingPoint,
    equilibrium_directions,
    find_operating_point,
    require_within,
    richardson,
)
from pinklqr.linearisation.probing import (
    HeldEpisodes,
    ResetStatistics,
    effective_range,
    neutral_action,
    require_no_effect_of_draws,
    reset_statistics,
)
from pinklqr.linearisation.real_environment import copies
from pinklqr.linearisation.simulator import NoLinearModel, Simulator, not_a_cost, start_too_far
from pinklqr.model.fields import LIMITS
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


# Whether a task's linearisation holds where its episodes go.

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


# The cost that a reward stands for: (its peak − the reward) ≈ zᵀ [[Q, N], [Nᵀ, R]] z.

STEP_SIZES = (3e-1, 3e-2, 3e-3)  # of the differences, as shares of the scale
NEGLIGIBLE = 1e-3  # of the largest curvature, in units of the scale
NO_PEAK = "does not peak at the equilibrium"


class RewardExpansion(NamedTuple):
    """reward(dz) ≈ peak − 2 slopeᵀdz − dzᵀ weight dz, with dz in units of the scale."""

    peak: float
    slope: Array
    weight: Array

    @property
    def is_stationary(self) -> bool:
        return not np.abs(self.slope).max() > NEGLIGIBLE * np.abs(self.weight).max()


def reward_cost(point: Linearisation) -> tuple[Linearisation, float, Array]:
    """The equilibrium with the most reward, that reward, and the joint weight (n+m, n+m)."""
    reward = _expand(point)
    if not reward.is_stationary:  # one Newton step among the equilibria
        free = equilibrium_directions(point, point.jacobian)
        inverse = np.linalg.pinv(free.T @ reward.weight @ free, NEGLIGIBLE**2)
        move = -free @ inverse @ free.T @ reward.slope * point.scale
        try:
            point = find_operating_point(point.moved(move))
        except NoLinearModel:
            raise not_a_cost(NO_PEAK) from None
        reward = _expand(point)
    if not reward.is_stationary:
        raise not_a_cost(NO_PEAK)
    values, vectors = np.linalg.eigh(reward.weight)
    semidefinite = reward.weight - vectors * np.minimum(values, 0) @ vectors.T
    return point, reward.peak, semidefinite / np.outer(point.scale, point.scale)


def reward_error(
    point: Linearisation, peak: float, weight: Array, deviations: Array, bases: Array | None
) -> float:
    """How far the quadratic misses from these dz, as a share of the real loss of reward."""
    steps = [point.step(dz, None if bases is None else bases[i]) for i, dz in enumerate(deviations)]
    real = np.array([peak - step.reward for step in steps])
    running = [not step.ended for step in steps]
    missed = real - np.vecdot(deviations @ weight, deviations)
    return float(np.abs(missed[running]).sum() / (np.abs(real[running]).sum() or 1.0))


def _expand(point: Linearisation) -> RewardExpansion:
    """The reward to second order, by central differences. It refuses one that is not concave."""
    size, peak = len(point.scale), point.step(0 * point.scale).reward

    def loss(dz: Array) -> float:
        return peak - point.step(dz * point.scale).reward

    def weight_at(step: float) -> Array:
        weight, nudges = np.empty((size, size)), step * np.eye(size)
        for i, j in combinations_with_replacement(range(size), 2):
            along, across = nudges[i] + nudges[j], nudges[i] - nudges[j]
            weight[i, j] = weight[j, i] = loss(along) + loss(-along) - loss(across) - loss(-across)
        return weight / (8 * step**2)

    weight, change = richardson(weight_at, STEP_SIZES)
    step = STEP_SIZES[-1]
    slope = np.array([loss(dz) - loss(-dz) for dz in step * np.eye(size)]) / (4 * step)
    largest = np.abs(weight).max()
    if not largest and not slope.any() and not change:
        raise not_a_cost("is constant near the equilibrium")
    if not change < 0.05 * largest:
        raise not_a_cost("has no steady curvature at the equilibrium, as a distance has none")
    if np.linalg.eigvalsh(weight)[0] < -NEGLIGIBLE * largest:
        raise not_a_cost(NO_PEAK)
    return RewardExpansion(peak, slope, weight)
