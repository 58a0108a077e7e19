"""Episodes of one task under one policy, in blocks that give the same numbers wherever they run."""

import os
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_count
from pinklqr._numerics.display import progress
from pinklqr._numerics.processes import end_with, uninterrupted
from pinklqr.envs import silently
from pinklqr.envs.copies import (
    frozen_statistics,
    has_drifted,
    is_box2d,
    own_state,
    pickled_if_possible,
)
from pinklqr.envs.environments import (
    LONGEST,
    action_range,
    as_environment,
    episode_steps,
    half_range,
    name_of,
)
from pinklqr.measuring.episodes import Act, Episode, GymEnvironment
from pinklqr.noise import AdditiveNoise, EpisodeSpec, WhiteNoise
from pinklqr.policies.policy import Policy
from pinklqr.sampling.rollout import NoiseDraws
from pinklqr.sampling.simulation import Seed, generator

BLOCK = 8  # episodes that step side by side, so that a network is called on a batch
PROBE_STEPS = 25  # that a copy must repeat
WORTH_PROCESSES = 2.0  # seconds of work
NO_NOISE, PROBE_NOISE = WhiteNoise(0.0), WhiteNoise(0.3)


class Block(NamedTuple):
    """Its resets and normal draws follow from `seed` and `number` alone, so that all noises meet
    the same ones (common random numbers)."""

    noise: AdditiveNoise
    seed: Seed
    number: int
    episodes: int = BLOCK
    with_policy: bool = True
    clips_once: bool = False


class Probe(NamedTuple):
    """A few episodes, and all that the policy would have done in them."""

    observations: Array
    returns: Array
    actions: Array

    @classmethod
    def of(cls, episodes: Sequence[Episode], actions: Array) -> Probe:
        returns = np.array([episode.total_reward for episode in episodes])
        return cls(np.vstack([episode.observations for episode in episodes]), returns, actions)

    def agrees_with(self, other: Probe) -> bool:
        same_task = all(map(np.array_equal, self[:2], other[:2], strict=False))
        return same_task and np.allclose(self.actions, other.actions, rtol=1e-4, atol=1e-5)


class Sampler:
    """A task with a policy, or with none.

    Copies, here or in other processes, are used only if they repeat short episodes of the
    original, and if it keeps no count of its own. Otherwise the original runs every episode, one
    after the other, and is refused if it changes as they go by.
    """

    def __init__(
        self,
        env: Any,
        policy: Any = None,
        horizon: int | None = None,
        cores: int | None = None,
        of: Any = None,
    ) -> None:
        """`of` names the entries of the observation that count towards coverage, by default all."""
        self.env = env = as_environment(env)
        self.name, self.policy = name_of(env), None if policy is None else Policy(policy)
        self.cores = cores if cores is None else as_count("cores", cores, 1, 1024)
        if not np.isfinite(bounds := action_range(env)).all() or not np.ptp(bounds, axis=0).all():
            raise ValueError(
                f"{self.name} needs a finite range for each action, since σ is a share of it; "
                f"found {env.action_space}. Give its action space bounds."
            )
        self.of = None if of is None else [str(name) for name in np.array(of, object, ndmin=1)]
        self.act = self.policy.on(env.observation_space, _box(bounds)) if self.policy else None
        self.copies, self.horizon = [env], horizon
        self.memory = self.policy.memory if self.policy else None
        self.clips_once = bool(self.policy and self.policy.clips_once)
        wanted = 0 if horizon is None else as_count("horizon", horizon, 1, limits.TASK_STEPS) + 1
        steps = min(filter(None, [wanted, episode_steps(env)]), default=0)
        limits.require("The time limit", steps, limits.TASK_STEPS + 1, "Give a shorter horizon.")
        with frozen_statistics(env):
            self.recipe = pickled_if_possible(env)
            if self.memory:
                longest = min(steps or LONGEST, LONGEST)
                self.memory.try_out(lambda: self._whole_episodes(longest, 1).observations.tobytes())
            self.probe, state = self._probe([env]), own_state(env)
            self.episode = self._episode(wanted, steps)
            self._probe([env])
            if own_state(env) != state or not self._can_copy():
                self.recipe = b""
            self.reference = self.probe if self.recipe else self._repeated()
            self.is_repeatable = bool(self.recipe) or self._repeated().agrees_with(self.reference)
        self.origin = self.probe.observations.mean(axis=0)
        self.seconds, self.blocks_done, self.steps_taken, self.episodes_done = 0.0, 0, 0, 0
        self.report: Callable[[int], None] = lambda episodes_done: None
        self.policy_saturated = False
        if self.policy:
            self.policy.require_known_return(self._returns)

    @property
    def policy_name(self) -> str:
        return self.policy.name if self.policy else "none"

    @property
    def covered(self) -> str:
        return f"observations {', '.join(self.of or ())}".strip()

    @property
    def setting(self) -> str:
        agent = f"under {self.policy.name}" if self.policy else "without a policy"
        return f"{self.name}, measured {agent}, T = {self.episode.steps - 1}"

    @contextmanager
    def progress(self, episodes: int) -> Iterator[None]:
        """One bar over all the runs within, which will take about so many episodes."""
        with progress("episodes", self.episodes_done + episodes) as self.report:
            yield

    def run(self, blocks: Sequence[Block]) -> Iterator[Episode]:
        """The blocks' episodes, in order."""
        for episode in chain.from_iterable(self._run_blocks(blocks)):
            self.episodes_done += 1
            self.steps_taken += len(episode.observations)
            self.policy_saturated |= episode.policy_saturated
            self.report(self.episodes_done)
            yield episode

    def require_unchanged(self, returns: Sequence[Array]) -> None:
        """Raise ValueError if the task has changed while it gave these `returns`, each in order.

        One that repeats itself has changed if it now repeats something else. Of one that does not,
        early and late returns must agree.
        """
        tries: list[Probe] = []
        while (
            self.is_repeatable and len(tries) < 3
        ):  # the first may still feel the episode before it
            tries.append(self._repeated())
            if tries[-1].agrees_with(self.reference):
                return
        if not ((tries and tries[1].agrees_with(tries[2])) or any(map(has_drifted, returns))):
            return
        raise ValueError(
            f"{self.name}{' or its policy' * bool(self.policy)} changes from one episode to the "
            "next, as under a curriculum, so there is no one answer. Hold it at one stage. A "
            "policy with a memory needs a reset()."
        )

    def _repeated(self) -> Probe:
        with frozen_statistics(self.env):
            if self.recipe:
                return self._probe([self._used(self.copies[0])])
            return self._whole_episodes(self.episode.steps, 2)

    def _whole_episodes(self, steps: int, count: int) -> Probe:
        episodes = self._episodes_of([self._used(self.env)], self.act, PROBE_NOISE, steps, count)
        return Probe.of(episodes, np.zeros(0))

    def _used(self, env: Any) -> Any:
        """That one or, of Box2D, whose worlds feel all earlier episodes, a new copy."""
        return pickle.loads(self.recipe) if self.recipe and is_box2d(env.unwrapped) else env

    def _returns(self, with_policy: bool) -> Array:
        blocks = [Block(NO_NOISE, 0, number, BLOCK, with_policy) for number in range(4)]
        return np.array([episode.total_reward for episode in self.run(blocks)])

    def _environment(
        self, envs: Sequence[Any], act: Act | None, steps: int, clips_once: bool = False
    ) -> GymEnvironment:
        memory = self.memory
        start_episode = memory.start_episode if act and memory and memory.matters else None
        return GymEnvironment(
            envs, act, steps, start_episode, clips_once or self.clips_once, self.of
        )

    def _episodes_of(
        self, envs: Sequence[Any], act: Act | None, noise: AdditiveNoise, steps: int, count: int
    ) -> list[Episode]:
        """Fixed episodes, of at most so many steps."""
        rng, scale = generator(0, 0, 0), half_range(action_range(envs[0]))
        draws = noise.draw(EpisodeSpec(max(steps, 2), scale), rng, count)
        return self._environment(envs, act, steps).episodes(NoiseDraws(noise, draws), rng)

    def _run_blocks(self, blocks: Sequence[Block]) -> Iterator[list[Episode]]:
        """Other processes take over once that is worth their start."""
        for done, block in enumerate(blocks):
            each = self.seconds / self.blocks_done if self.blocks_done else self.block_seconds
            ahead = each * (len(blocks) - done)
            if self.recipe and self.cores != 1 and max(ahead, self.seconds) > WORTH_PROCESSES:
                yield from self._in_processes(blocks[done:])
                return
            began, episodes = monotonic(), self.run_block(block)
            self.seconds += monotonic() - began
            self.blocks_done += 1
            yield episodes

    def run_block(self, block: Block) -> list[Episode]:
        if self.recipe and (len(self.copies) < BLOCK or is_box2d(self.env.unwrapped)):
            self.copies = [pickle.loads(self.recipe) for _ in range(BLOCK)]
        noise_rng, reset_rng = (generator(block.seed, block.number, stream) for stream in (0, 1))
        draws = block.noise.draw(self.episode, noise_rng, BLOCK)[: block.episodes]
        act = self.act if block.with_policy else None
        with frozen_statistics(self.env):
            environment = self._environment(self.copies, act, self.episode.steps, block.clips_once)
            episodes = environment.episodes(NoiseDraws(block.noise, draws), reset_rng)
        if self.memory and self.memory.has_just_shown():
            return self.run_block(block)
        if not (self.is_cut or all(e.terminated or e.truncated for e in episodes)):
            raise ValueError(
                f"An episode of {self.name} ran past {self.episode.steps} steps, which was taken "
                "for its time limit. Give the horizon."
            )
        return episodes

    def _episode(self, wanted: int, steps: int) -> EpisodeSpec:
        """Its `steps`, which are the fewer of those `wanted` and the time limit's, or those after
        which the task truncates episodes by itself. Zero stands for none."""
        longest = min(steps or LONGEST, LONGEST)
        began = monotonic()
        (first,) = self._episodes_of([self.env], self.act, NO_NOISE, longest, 1)
        # A first guess. A policy is much quicker on a block than on one episode after another.
        self.block_seconds = (monotonic() - began) * (1 if self.policy else BLOCK)
        self.noise_free_steps = length = len(first.observations)
        self.no_reward = min(float(np.median(first.rewards)), 0)
        if not (steps or first.truncated):
            ends = f"ran for {LONGEST:,} steps without ending"
            what = "declares no time limit" if first.terminated else ends
            raise ValueError(f"{self.name} {what}. Give the horizon.")
        if not steps:
            steps = length
        elif first.truncated and length < steps:  # it may also have been for the state's sake
            others = self._episodes_of([self.env], self.act, PROBE_NOISE, steps, 3)
            steps = length if all(len(e.observations) == length for e in others) else steps
        self.is_cut = steps == wanted
        return EpisodeSpec(max(steps, 2), half_range(action_range(self.env)))

    def _probe(self, envs: Sequence[Any]) -> Probe:
        """The policy is asked but not followed: a gait would magnify a network's rounding, which
        depends on the size of the batch."""
        asked, middle = [np.zeros(0)], action_range(self.env).mean(axis=0)

        def ask(observations: list[Any]) -> Array:
            asked.extend(actions := act(observations))
            return middle + 0 * actions  # which keeps a NaN

        act: Any = self.act
        episodes = self._episodes_of(envs, ask if act else None, PROBE_NOISE, PROBE_STEPS, 2)
        return Probe.of(episodes, np.sort(np.concatenate(asked)))

    def _can_copy(self) -> bool:
        """Two copies side by side must give what the original gave in turn. They do not if they
        share a simulator, or ignore their seeds."""
        with suppress(Exception):
            copies = [pickle.loads(self.recipe) for _ in range(2)]
            return self._probe(copies).agrees_with(self.probe)
        return False

    def _in_processes(self, blocks: Sequence[Block]) -> Iterator[list[Episode]]:
        from multiprocessing import current_process

        from loky import cpu_count, get_reusable_executor

        workers, policy = self.cores or cpu_count(), pickled_if_possible(self.policy)
        if workers == 1 or not policy or current_process().daemon:  # which may start none
            yield from map(self.run_block, blocks)
            return
        self.seconds = np.inf  # they stay for the next call
        start = self.recipe, policy, self.horizon, self.of, pickle.dumps(self.probe), os.getpid()
        pool = get_reusable_executor(
            workers, initializer=_start, initargs=start, env=limits.ONE_THREAD
        )
        try:
            with uninterrupted():
                pool.submit(int)  # starts the workers
            for block, episodes in zip(blocks, pool.map(_run_in_worker, blocks), strict=True):
                yield episodes or self.run_block(block)
        except Exception, KeyboardInterrupt:
            pool.shutdown(kill_workers=True)
            raise


def _box(bounds: Array) -> Any:
    from gymnasium.spaces import Box

    return Box(*bounds, dtype=np.float64)


_worker: list[Sampler] = []  # a worker process's own, if it repeats the parent's


def _start(
    env: bytes, policy: bytes, horizon: int | None, of: Any, probe: bytes, parent: int
) -> None:
    end_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    with suppress(Exception), silently():
        sampler = Sampler(pickle.loads(env), pickle.loads(policy), horizon, 1, of)
        if sampler.probe.agrees_with(pickle.loads(probe)):
            _worker.append(sampler)


def _run_in_worker(block: Block) -> list[Episode] | None:
    return _worker[0].run_block(block) if _worker else None
