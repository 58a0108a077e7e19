"""Rollouts on the real task, in the coordinates of its linearised problem."""

import numpy as np
from numpy.random import Generator

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.envs.operating_point import OperatingPoint
from pinklqr.envs.simulator import Simulator
from pinklqr.model.problem import Problem
from pinklqr.sampling.linear_environment import final_cost, quadratic

COPIES = 32  # that step side by side, which spreads NumPy's overhead thin


def copies(simulator: Simulator, operating_point: OperatingPoint) -> list[Simulator]:
    """The simulators of a `RealEnvironment`."""
    state, action = np.array(operating_point.state), np.array(operating_point.action)
    return simulator.copies(COPIES, state, action)


class RealEnvironment:
    """Copies of a task that step side by side, as an `Environment` for rollouts.

    Observations and actions are deviations from the operating point, as in the problem. States
    that the problem adds to the plant's, such as a PD controller's memory, follow its G and H.
    """

    def __init__(
        self, simulators: list[Simulator], operating_point: OperatingPoint, problem: Problem
    ) -> None:
        if problem.process_cov.any():
            raise ValueError("The real environment has no process noise. Drop process_cov.")
        self.simulators, self.operating_point, self.problem = simulators, operating_point, problem
        self.steps, self.max_episodes = problem.steps, len(simulators)
        self.state, self.action = np.array(operating_point.state), np.array(operating_point.action)
        self.kept, self.weight = np.array(operating_point.kept), problem.joint_weight
        self.added_dynamics = np.hstack([problem.G, problem.H])[len(self.kept) :]
        low, high = (simulators[0].action_range - self.action)[:, None]
        self.action_limits = problem.box[..., problem.states :].clip(low, high)[..., None]

    def reset(self, rng: Generator, episodes: int) -> Array:
        problem, n = self.problem, len(self.kept)
        self.t = 0
        self.running, self.lengths = np.ones(episodes, dtype=bool), np.full(episodes, self.steps)
        self.full_states, self.rewards = np.tile(self.state, (episodes, 1)), np.zeros(episodes)
        starts = rng.standard_normal((episodes, n)) @ square_root(problem.s0_cov[:n, :n]).T
        self.full_states[:, self.kept] += problem.s0_mean[:n] + starts
        for i, seed in enumerate(rng.integers(2**62, size=episodes).tolist()):
            simulator = self.simulators[i]
            start = simulator.reset(seed)
            if self.operating_point.from_resets:
                self.full_states[i] = start
            else:
                simulator.set_state(self.full_states[i])
            simulator.needs_reset = True
        plant = self._plant_states()
        self.observations = np.concatenate([plant, problem.G[n:, :n] @ plant])
        return self.observations

    def step(self, actions: Array) -> tuple[Array, Array]:
        actions.clip(*self.action_limits[:, self.t], out=actions)
        z, applied = np.concatenate([self.observations, actions]), actions.T + self.action
        was_running, read = self.running.copy(), self.simulators[0].coordinates.get
        self.t += 1
        for i in was_running.nonzero()[0].tolist():
            simulator = self.simulators[i]
            _, self.rewards[i], terminated, _, _ = simulator.env.step(applied[i])
            self.full_states[i] = read(simulator.unwrapped)
            if terminated:
                self.running[i], self.lengths[i] = False, self.t
        self.observations = np.concatenate([self._plant_states(), self.added_dynamics @ z])
        peak = self.operating_point.peak_reward
        costs = quadratic(self.weight, z) if peak is None else peak - self.rewards
        if self.t == self.steps:
            costs += final_cost(self.problem, self.observations)
        return self.observations, costs * was_running

    def _plant_states(self) -> Array:
        """The modelled coordinates as deviations from the operating point, (n, episodes)."""
        return (self.full_states - self.state).T[self.kept]
