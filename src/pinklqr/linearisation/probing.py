"""What a task shows under probing: of its actions, its resets and its hidden state."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices, bisect, unit_diagonal
from pinklqr.envs.environments import LONGEST, episode_steps, half_range
from pinklqr.linearisation.simulator import NoLinearModel, Simulator, not_a_cost

# What a task's actions really do: where its servos are at rest, and where they saturate.

GENTLE = 0.1  # of half the action range
GENTLE_FORCE = 0.2  # of an actuator's limit
SHARP = 0.01  # of the slope at the neutral action, just before a knee
DOUBLINGS, BISECTIONS = 11, 40


class Neutral(NamedTuple):
    """An `action` that does little, and the size of a `gentle` change to it, each (m,)."""

    action: Array
    gentle: Array


def neutral_action(simulator: Simulator, state: Array) -> Neutral:
    """The middle of the range, but for a servo the action that keeps it where it is.

    Far from there its force is at the limit, and no small change of the action does anything.
    """
    (low, high), half = simulator.action_range, half_range(simulator.action_range)
    middle, gentle, coordinates = (
        np.clip(0.0, low + half, high - half),
        GENTLE * half,
        simulator.coordinates,
    )
    controls = []
    for action in middle, middle + gentle:  # wrappers may stand between actions and controls
        simulator.step(state, action)
        controls.append(coordinates.controls(simulator.unwrapped))
    if (
        len(controls[0]) != len(middle)
        or not (slope := np.diff(controls, axis=0)[0] / gentle).all()
    ):
        return Neutral(middle, gentle)
    simulator.set_state(state)
    rest, room = coordinates.servos(simulator.unwrapped)
    action = np.where(np.isnan(rest), middle, middle + (rest - controls[0]) / slope)
    gentle = np.fmin(gentle, GENTLE_FORCE * np.where(room > 0, room, np.inf) / np.abs(slope))
    return Neutral(action.clip(low + gentle, high - gentle), gentle)


def effective_range(simulator: Simulator, state: Array, action: Array) -> Array:
    """(low, high), (2, m): the declared range, or less where a larger action does nothing more."""

    def response(j: int, value: float) -> Array:
        following = simulator.step(state, np.where(np.arange(len(action)) == j, value, action))
        return np.append(following.state, simulator.coordinates.controls(simulator.unwrapped))

    def same(j: int, first: float, second: float) -> bool:
        return np.array_equal(response(j, first), response(j, second))

    def knee(j: int, bound: float, opposite: float) -> float:
        inside = opposite if np.isfinite(opposite) else action[j] - np.sign(bound)
        unbounded = action[j] + np.sign(bound) * 2.0 ** np.arange(DOUBLINGS)
        for far in [bound] if np.isfinite(bound) else unbounded:
            if same(j, far, far + 0.01 * (inside - far)):
                if same(j, far, inside):  # this action has no effect
                    break
                _, flat = bisect(partial(same, j, second=far), inside, far, BISECTIONS)
                span = 0.1 * (flat - action[j])
                last, first = (
                    np.abs(response(j, a) - response(j, a - span)).max() for a in (flat, action[j])
                )
                # A smooth squashing, such as tanh, has no knee: it is flat only to rounding.
                return float(f"{round(flat, 9):.7g}") if last >= SHARP * first else bound
        return bound

    sides = simulator.action_range.T
    return np.transpose(
        [(knee(j, low, high), knee(j, high, low)) for j, (low, high) in enumerate(sides)]
    )


# A task's reset statistics, and which of its coordinates the actions can move.

FEW_RESETS = 256  # if these are all alike, so are the rest
SIGNIFICANCE = 4  # standard errors within which a mean or a correlation is taken for zero
PROBES, PROBE_STEPS = 4, 10


class ResetStatistics(NamedTuple):
    """Sampled `resets` of the simulator's full state, with their mean and covariance. Actions
    change the `movable` coordinates, and `scale` is a typical deviation of every coordinate."""

    resets: Array
    mean: Array
    covariance: Array
    movable: Indices
    scale: Array

    def of_resets(self, resets: Array) -> ResetStatistics:
        """For the same resets, in other coordinates."""
        return ResetStatistics(resets, *_moments(resets), self.movable, self.scale)


def reset_statistics(simulator: Simulator, neutral: Neutral) -> ResetStatistics:
    sampled = [simulator.reset(0), *(simulator.reset() for _ in range(FEW_RESETS - 1))]
    if np.ptp(sampled, axis=0).any():
        sampled += (simulator.reset() for _ in range(simulator.coordinates.resets - FEW_RESETS))
    resets = np.array(sampled)
    mean, covariance = _moments(resets)
    gentle, full = (_reach(simulator, resets, neutral, factor) for factor in (1, 1 / GENTLE))
    movable = np.flatnonzero(np.maximum(gentle, full) > 1e-12 * np.abs(resets).max(axis=0))
    if not len(movable):
        raise NoLinearModel("No action changes the state that is read.")
    std = np.sqrt(np.diag(covariance))
    scale = np.select([std > 0, gentle > 0], [std, gentle], full)
    return ResetStatistics(resets, mean, covariance, movable, scale)


def _moments(resets: Array) -> tuple[Array, Array]:
    """The mean and covariance, without what is only sampling error."""
    varies = np.ptp(resets, axis=0) > 1e-14 * (1 + np.abs(resets[0]))
    mean, std = np.where(varies, resets.mean(axis=0), resets[0]), resets.std(axis=0) * varies
    noise_floor = SIGNIFICANCE / np.sqrt(len(resets))
    covariance = np.atleast_2d(np.cov(resets.T)) * np.outer(varies, varies)
    sparse = np.where(np.abs(covariance) < noise_floor * np.outer(std, std), 0, covariance)
    # Where entries depend on each other, even a small correlation is needed.
    if np.linalg.eigvalsh(unit_diagonal(sparse)[0] + np.diag(~varies))[0] > 2 * noise_floor:
        covariance = sparse
    return np.where(np.abs(mean) < noise_floor * std, 0, mean), covariance


def _reach(simulator: Simulator, resets: Array, neutral: Neutral, factor: float) -> Array:
    """How far two runs from one reset get apart, under random actions so many times gentle."""
    rng, reach = np.random.default_rng(0), np.zeros(resets.shape[1])
    low, high = neutral.action + np.outer([-factor, factor], neutral.gentle)
    for start in resets[:PROBES]:
        states = [start, start]
        for _ in range(max(PROBE_STEPS, len(start))):
            steps = [simulator.step(s, rng.uniform(low, high)) for s in states]
            states = [step.state for step in steps]
            reach = np.fmax(reach, np.abs(states[0] - states[1]))
            if any(step.ended for step in steps):
                break
    return reach


# Whether a task's step is a function of its state and action alone, and how long episodes are.
#
# The same state is set before every step of an episode, so whatever then differs is not the state.

STEPS, RESETS = 40, 8
HIDDEN = (
    "depends on earlier steps: there is hidden state, as where a wrapper delays, smooths or holds "
    "actions, or get_state leaves something out. On the bare task, action_delay and actuator_lag "
    "model a delay and a filter"
)


class HeldEpisodes:
    """Episodes in which each step starts from one `state`. An outcome is (next state, reward).
    It refuses a task whose next states differ.

    The task ends them after `most_steps`, if it did so within the `steps` that are wanted or its
    declared limit. With that limit, their length is the `time_limit`.
    """

    def __init__(self, simulator: Simulator, state: Array, neutral: Neutral, steps: int) -> None:
        self.simulator, self.neutral = simulator, neutral
        # At rest a mass or a stiffness would not show, so both are a little off it.
        self.action, self.state = neutral.action + neutral.gentle / 2, state
        for _ in range(2):
            moved = simulator.step(self.state, self.action).state
            self.state = self.state if simulator.step(moved, self.action).ended else moved
        declared = min(
            filter(None, [simulator.outer_limit, episode_steps(simulator.env)]), default=0
        )
        longest = min(max(steps or declared or LONGEST, declared, STEPS), limits.TASK_STEPS)
        self.outcomes = np.array(list(islice(self._run(), longest)))
        self.most_steps = len(self.outcomes) if simulator.needs_reset else None
        self.time_limit = min(filter(None, [self.most_steps, declared]), default=None)
        if self.most_steps == 1:
            raise NoLinearModel("An episode ends in its first step, even under a gentle action.")
        if not np.isfinite(self.outcomes).all():
            raise NoLinearModel(f"{simulator.name} gave a state or reward that is not finite.")
        if cause := self._cause(slice(-1)):
            raise NoLinearModel(f"The step {cause}.")
        self.reward_varies = self._cause(slice(-1, None))  # in words, or empty

    def _run(self, seed: int = 0, draw: bool = False, disturb: float = 0.0) -> Iterator[Array]:
        """`draw` moves the task's generator on. In random steps, whose outcomes are NaN, it takes
        another action, up to `disturb` times a gentle one."""
        simulator, rng = self.simulator, np.random.default_rng(0)
        simulator.reset(seed)
        if draw:
            simulator.unwrapped.np_random.random()
        while not simulator.needs_reset:
            simulator.set_state(self.state)
            is_other = disturb and rng.random() < 0.5
            other = self.neutral.action - disturb * self.neutral.gentle * rng.random()
            state, reward, _ = simulator.act(other if is_other else self.action)
            yield np.append(state, reward) * (np.nan if is_other else 1)

    def _cause(self, part: slice) -> str:
        outcomes = self.outcomes[:, part]
        changes = np.flatnonzero(_differ(outcomes, outcomes[0]))
        count = STEPS + changes[:1].sum()

        def differs(run: Iterator[Array]) -> bool:
            pairs = zip(run, outcomes[:count], strict=False)
            return any(_differ(outcome[part], usual) for outcome, usual in pairs)

        if differs(self._run()) or differs(self._run(draw=True)):
            return "is random"
        if differs(self._run(disturb=1)) or differs(self._run(disturb=1 / GENTLE)):
            return HIDDEN
        if len(changes):
            return f"changes with time, first at step {changes[0]} of an episode"
        if any(differs(self._run(seed)) for seed in range(1, RESETS)):
            return "depends on something that is drawn at reset, such as a goal, a mass or a wind"
        return ""


def require_no_effect_of_draws(
    simulator: Simulator, stats: ResetStatistics, action: Array, with_reward: bool
) -> None:
    """Coordinates that no action moves are left out, so their resets must not matter."""
    first, names = stats.resets[0], simulator.coordinates.names(len(stats.mean))
    usual, on_step, on_reward = simulator.step(first, action), [], []
    for i in np.setdiff1d(np.flatnonzero(np.ptp(stats.resets, axis=0)), stats.movable):
        for value in stats.resets[:, i].min(), stats.resets[:, i].max():
            step = simulator.step(np.where(np.arange(len(first)) == i, value, first), action)
            if _differ(step.state[stats.movable], usual.state[stats.movable]):
                on_step.append(names[i])
            if _differ(np.array([step.reward]), np.array([usual.reward])):
                on_reward.append(names[i])
    cause = "depends on {}, drawn at reset and moved by no action, as a goal is"
    if on_step:
        raise NoLinearModel(f"The step {cause.format(', '.join(dict.fromkeys(on_step)))}.")
    if with_reward and on_reward:
        raise not_a_cost(cause.format(", ".join(dict.fromkeys(on_reward))))


def _differ(outcomes: Array, usual: Array) -> Array:
    """Beyond rounding, in any entry. NaN differs from nothing."""
    return (np.abs(outcomes - usual) > 1e-9 * np.abs(usual).max()).any(axis=-1)
