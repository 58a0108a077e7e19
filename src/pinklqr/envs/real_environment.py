"""Rollouts on the real task, in the coordinates of its linearised problem."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.envs.operating_point import OperatingPoint, require_within
from pinklqr.envs.simulator import Simulator
from pinklqr.model.problem import Problem
from pinklqr.sampling.linear_environment import final_cost, quadratic

COPIES = 32  # that step side by side, which spreads NumPy's overhead thin


def copies(simulator: Simulator, operating_point: OperatingPoint) -> list[Simulator]:
    """The simulators of a `RealEnvironment`."""
    state, action = np.array(operating_point.state), np.array(operating_point.action)
    simulator.coordinates.centre(state, state[None])
    return simulator.copies(COPIES, state, action)


class RealEnvironment:
    """Copies of a task that step side by side, as an `Environment` for rollouts.

    Observations and actions are deviations from the operating point, as in the problem. States
    that its system adds to the plant's follow its G and H: a PD controller's memory,
    pending actions and sensor noise. An episode ends where the task ends it, for whatever reason,
    at one of the problem's limits, or at a contact where the operating point has none.
    """

    watch: Callable[[int, Any], None] | None = None  # gets each episode's index and observation
    has_bounded_policy = False  # in any step so far

    def __init__(
        self, simulators: list[Simulator], operating_point: OperatingPoint, problem: Problem
    ) -> None:
        if problem.process_cov.any():
            raise ValueError("The real environment has no process noise. Drop process_cov.")
        require_within(problem.horizon, operating_point.name, operating_point.most_steps)
        self.simulators, self.operating_point, self.problem = simulators, operating_point, problem
        self.steps, self.max_episodes = problem.steps, len(simulators)
        self.state, self.action = np.array(operating_point.state), np.array(operating_point.action)
        self.kept, self.system = np.array(operating_point.kept), (system := problem.system)
        self.weight = system.joint_weight
        self.added_dynamics = np.hstack([system.G, system.H])[len(self.kept) :]
        self.sensor_root = system.to_sensor_noise @ system.process_root
        low, high = (simulators[0].action_range - self.action)[:, None]
        state_limits, action_limits = np.split(system.box, [problem.states], axis=2)
        self.action_limits = action_limits.clip(low, high)[..., None]
        # A state that is clamped reaches its limit, and never passes it.
        self.state_limits = (1 - 1e-9) * state_limits[..., None]
        self.has_state_limits = np.isfinite(self.state_limits).any()

    def reset(self, rng: Generator, episodes: int) -> Array:
        system, n = self.system, len(self.kept)
        self.t, (self.sensor_rng,) = 0, rng.spawn(1)
        self.running, self.lengths = np.ones(episodes, dtype=bool), np.full(episodes, self.steps)
        self.full_states, self.rewards = np.tile(self.state, (episodes, 1)), np.zeros(episodes)
        starts = rng.standard_normal((episodes, n)) @ square_root(system.s0_cov[:n, :n]).T
        self.full_states[:, self.kept] += system.s0_mean[:n] + starts
        for i, seed in enumerate(rng.integers(2**62, size=episodes).tolist()):
            simulator = self.simulators[i]
            start = simulator.reset(seed)
            if self.operating_point.from_resets:
                self.full_states[i] = start
            else:
                simulator.set_state(self.full_states[i])
            simulator.needs_reset = True
        plant = self._plant_states()
        self.observations = np.concatenate([plant, system.G[n:, :n] @ plant])
        if self.sensor_root.size:
            noise = self._sensor_noise()
            self.observations += noise + system.G @ noise  # PD control also stores it
        self._end_outside_limits()
        return self.observations

    def bounded(self, actions: Array) -> Array:
        if self.problem.clips_once:
            return actions
        clipped = actions.clip(*self.action_limits[:, self.t])
        self.has_bounded_policy |= bool(((clipped != actions) & self.running).any())
        return clipped

    def step(self, actions: Array) -> tuple[Array, Array]:
        actions.clip(*self.action_limits[:, self.t], out=actions)
        z, first = np.concatenate([self.observations, actions]), self.simulators[0]
        if self.problem.constraint_matrix.size:
            self._end(self.system.broken_constraints(z))
        arriving = self.system.to_applied @ z
        applied = (arriving.T + self.action).astype(first.dtype, copy=False)
        if first.dtype is not float:  # rounding must not take it out of the action space
            applied = applied.clip(*first.action_range.astype(first.dtype))
        was_running, read = self.running.copy(), first.coordinates.get
        touches = self.operating_point.contacts_end and first.coordinates.in_contact
        self.t += 1
        for i in was_running.nonzero()[0].tolist():
            simulator = self.simulators[i]
            seen, self.rewards[i], terminated, truncated, _ = simulator.env.step(applied[i])
            self.full_states[i] = read(simulator.unwrapped)
            if terminated or truncated or (touches and touches(simulator.unwrapped)):
                self.running[i], self.lengths[i] = False, self.t
            if self.watch:
                self.watch(i, seen)
        self.observations = np.concatenate([self._plant_states(), self.added_dynamics @ z])
        if self.sensor_root.size:
            self.observations += self._sensor_noise()
        self._end_outside_limits()
        peak = self.operating_point.peak_reward
        costs = quadratic(self.weight, z) if peak is None else peak - self.rewards
        if peak is not None and self.problem.has_late_actions:
            # The reward charged the action that arrived.
            as_rewarded = np.concatenate([z[: self.system.states], arriving])
            costs += quadratic(self.weight, z) - quadratic(self.weight, as_rewarded)
        if self.t == self.steps:
            costs += final_cost(self.system, self.observations)
        return self.observations, costs * was_running

    def _sensor_noise(self) -> Array:
        """v, in its place in the state, (states, episodes)."""
        shape = self.sensor_root.shape[1], len(self.running)
        v = self.sensor_root @ self.sensor_rng.standard_normal(shape)
        return self.system.to_sensor_noise.T @ v

    def _end_outside_limits(self) -> None:
        if self.has_state_limits and self.t < self.steps:
            low, high = self.state_limits[:, self.t]
            own = self.observations[: self.problem.states]
            self._end(((own < low) | (own > high)).any(axis=0))

    def _end(self, which: NDArray[np.bool_]) -> None:
        self.lengths[which & self.running] = self.t
        self.running &= ~which

    def _plant_states(self) -> Array:
        """The modelled coordinates as deviations from the operating point, (n, episodes)."""
        return (self.full_states - self.state).T[self.kept]
