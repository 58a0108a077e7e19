"""Whether a task's step is a function of its state and action alone, and how long episodes are.

The same state is set before every step of an episode, so whatever then differs is not the state.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr.envs.actuation import GENTLE, Neutral
from pinklqr.envs.environments import episode_steps
from pinklqr.envs.refusal import NoLinearModel, not_a_cost
from pinklqr.envs.reset_statistics import ResetStatistics
from pinklqr.envs.sampler import LONGEST
from pinklqr.envs.simulator import Simulator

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
