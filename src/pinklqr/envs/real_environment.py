"""The real environment as a world for rollouts."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.envs.simulator import Simulator
from pinklqr.model.problem import Problem
from pinklqr.sampling.environment import quadratic

COPIES = 32  # that step side by side, which spreads NumPy's overhead thin


@dataclass(frozen=True)
class OperatingPoint:
    """What ties a problem to its task: the simulator's whole `state` at the equilibrium, the
    `action` there, and which coordinates are `kept`. The cost is `peak_reward` less the reward, or
    without one the problem's own. Episodes start `from_resets`, or from the problem's start."""

    name: str
    state: list[float]
    action: list[float]
    names: list[str]
    kept: list[int]
    peak_reward: float | None
    from_resets: bool
    model_error: float
    saturation_fails: bool = False

    @property
    def left_out(self) -> list[str]:
        return [name for i, name in enumerate(self.names) if i not in self.kept]

    @property
    def summary(self) -> str:
        cost = "the given Q and R" if self.peak_reward is None else "its reward"
        left_out = f", without {', '.join(self.left_out)}" if self.left_out else ""
        strict = ", with saturation counted as failure" * self.saturation_fails
        return f"{self.name}, cost from {cost}{left_out}{strict}"


def copies(simulator: Simulator, operating_point: OperatingPoint) -> list[Simulator]:
    return simulator.copies(
        COPIES, np.array(operating_point.state), np.array(operating_point.action)
    )


class RealEnvironment:
    """States and actions are departures from the equilibrium, as in the problem."""

    def __init__(
        self, simulators: list[Simulator], operating_point: OperatingPoint, problem: Problem
    ) -> None:
        if problem.process_cov.any():
            raise ValueError("The real environment has no process noise. Drop process_cov.")
        self.simulators, self.operating_point, self.problem = simulators, operating_point, problem
        self.most_episodes, self.weight = len(simulators), problem.joint_weight
        self.point, self.action = np.array(operating_point.state), np.array(operating_point.action)
        low, high = (simulators[0].action_range - self.action)[:, None]
        self.box = problem.box[..., problem.states :].clip(low, high)[..., None]
        self.kept = np.array(operating_point.kept)

    def reset(self, rng: Generator, episodes: int) -> Array:
        problem, own = self.problem, len(self.kept)
        self.t, self.running = 0, np.ones(episodes, dtype=bool)
        self.whole, self.rewards = np.tile(self.point, (episodes, 1)), np.zeros(episodes)
        starts = rng.standard_normal((episodes, own)) @ square_root(problem.s0_cov[:own, :own]).T
        self.whole[:, self.kept] += problem.s0_mean[:own] + starts
        self.alive = []
        for i, seed in enumerate(rng.integers(2**62, size=episodes).tolist()):
            simulator = self.simulators[i]
            start = simulator.reset(seed)
            if self.operating_point.from_resets:
                self.whole[i] = start
            else:
                simulator.place(self.whole[i])
            simulator.needs_reset = True
            self.alive.append((i, simulator.env.step, simulator.core))
        self.now = np.zeros((len(self.weight), episodes))  # s above a
        self._read()
        self.now[own : problem.states] = problem.G[own:, :own] @ self.now[:own]
        return self.now[: problem.states]

    def step(self, actions: Array) -> tuple[Array, Array]:
        n, own, peak = self.problem.states, len(self.kept), self.operating_point.peak_reward
        self.now[n:] = actions.clip(*self.box[:, self.t], out=actions)
        self.t += 1
        was_running, applied = self.running.copy(), list(actions.T + self.action)
        get, whole, rewards = self.simulators[0].coordinates.get, self.whole, self.rewards
        for one in self.alive[:]:
            i, step, core = one
            _, rewards[i], ended, _, _ = step(applied[i])
            whole[i] = get(core)
            if ended:
                self.running[i] = False
                self.alive.remove(one)
        cost = quadratic(self.weight, self.now) if peak is None else peak - rewards
        if own < n:  # the controller's memory
            self.now[own:n] = self.problem.G[own:] @ self.now[:n]
        self._read()
        return self.now[:n], cost * was_running

    def _read(self) -> None:
        self.now[: len(self.kept)] = (self.whole - self.point).T[self.kept]
