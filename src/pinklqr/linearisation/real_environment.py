"""Rollouts on the real task, in the coordinates of its linearised problem."""

import warnings
from collections.abc import Callable
from itertools import compress
from typing import Any, NoReturn

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array, spectral_radius, square_root
from pinklqr.envs.copies import frozen_statistics
from pinklqr.envs.environments import flattening
from pinklqr.linearisation.operating_point import OperatingPoint, require_within
from pinklqr.linearisation.simulator import NoLinearModel, Simulator, start_too_far
from pinklqr.model.lqr import lqr_gain
from pinklqr.model.problem import Problem
from pinklqr.noise import Noise, WhiteNoise
from pinklqr.sampling.rollout import LimitedEnvironment, final_cost, quadratic
from pinklqr.sampling.simulation import Runs, Seed, blocks, generator, replay, simulate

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


# The last word on a linear model: whole episodes of the task, under its gain and some noise.

LONGEST, STEPS, EPISODES = 2000, 4000, (4, 32)  # of an episode; in all; the fewest and the most
MAX_DEPARTURE, MAX_COST_ERROR = 0.5, 0.2  # of real paths from the model's, and of their cost
CLEARANCE = 10  # standard deviations between the gentle noise and any limit
UNFORESEEN = 0.7  # an end that is less far towards every limit is not explained by them
UNSEEN_STEP, UNSEEN_STATE, MOST_DELAY = 0.3, 0.05, 10


class Recording(RealEnvironment):
    """It also keeps what `Runs` do not: the observation after each step, the states at which the
    task ended episodes, and the first thing that was not smooth."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.seen: list[list[Array]] = []
        self.ends: list[tuple[Array, str]] = []
        self.nonsmooth, self.watch = "", self._note
        space = getattr(self.simulators[0].env, "observation_space", None)
        self.flatten = flattening(space)[0] if getattr(space, "is_np_flattenable", 0) else None

    def reset(self, rng: np.random.Generator, episodes: int) -> Array:
        self.first = len(self.seen)
        self.seen += ([] for _ in range(episodes))
        return super().reset(rng, episodes)

    def _note(self, episode: int, observation: Any) -> None:
        simulator = self.simulators[episode]
        if self.flatten:
            self.seen[self.first + episode].append(np.array(self.flatten(observation), dtype=float))
        nonsmooth = simulator.coordinates.nonsmooth(simulator.unwrapped)
        self.nonsmooth = self.nonsmooth or nonsmooth
        if not self.running[episode] and self.t < self.steps:
            self.ends.append(((self.full_states[episode] - self.state)[self.kept], nonsmooth))


def require_agreement(env: Recording, gentle: Array, sees_state: bool) -> None:
    """Refuses a model whose paths, ends or observations are not those of the task.

    `gentle` is the size of an action for which one linear step is known to hold.
    """
    problem, K = env.problem, holding_gain(env.problem)
    episodes = int(np.clip(STEPS // problem.steps, *EPISODES))
    runs, modelled = real_and_modelled(env, K, _gentle_noise(problem, K, gentle), episodes, 0)
    if disagreement := _disagreement(problem, runs, modelled):
        _refuse(env, disagreement)
    _require_present_state(env, runs, sees_state)
    # Noise that grows until it saturates, to find ends that lie along no axis.
    growing = WhiteNoise(1.0, schedule=np.geomspace(0.01, 1, 9))
    replay(problem.system, K, growing, None, episodes, 1, 0, env)
    _require_foreseen_ends(env)


class _Twin(LimitedEnvironment):
    """The linear model, clipped and limited, with the starts and sensor noise of `real` runs."""

    def __init__(self, problem: Problem, real: Runs) -> None:
        super().__init__(problem.system)
        self.starts, self.max_episodes = np.nan_to_num(real.states[:, 0]).T, len(real.states)
        self.sensor_noise = real.sensor_noise

    def reset(self, rng: np.random.Generator, episodes: int) -> Array:
        states = super().reset(rng, episodes)
        self.running[:], self.lengths[:], states[: len(self.starts)] = True, self.steps, self.starts
        return self._sensed(states)

    def step(self, actions: Array) -> tuple[Array, Array]:
        states, costs = super().step(actions)
        return self._sensed(states), costs

    def _sensed(self, states: Array) -> Array:
        if self.sensor_noise.size and self.t < self.steps:
            states[-self.sensor_noise.shape[-1] :] = np.nan_to_num(self.sensor_noise[:, self.t].T)
        return states


@np.errstate(over="ignore", invalid="ignore")
def real_and_modelled(
    env: RealEnvironment, K: ArrayLike, noise: Noise, episodes: int, seed: Seed
) -> tuple[Runs, Runs]:
    """Episodes of the task, and those of its model from the same starts under the same draws."""
    problem = env.problem
    draws = [
        noise.draw(problem, generator(seed, index, 0), block.stop - block.start)
        for index, block in blocks(problem.system, noise, episodes, env)
    ]
    stored = np.concatenate(draws)
    with frozen_statistics(env.simulators[0].env):
        real = replay(problem.system, K, noise, stored, episodes, seed, None, env)
    twin = _Twin(problem, real)
    return real, replay(problem.system, K, noise, stored, episodes, seed, None, twin)


def cost_error(problem: Problem, real: Runs, modelled: Runs, kept: Any = slice(None)) -> float:
    """How far the real paths' quadratic cost is from the model's, as a share of it, while both run.

    If a mode doubles within the episode, the tenth of the `kept` episodes that differ most is left
    out: at the edge of failing, any difference grows.
    """
    z = np.array([np.dstack([runs.states, runs.actions])[kept] for runs in (real, modelled)])
    steps = np.vecdot(z @ problem.joint_weight, z)
    costs = np.where(np.isfinite(steps).all(axis=0), steps, 0).sum(axis=-1)
    can_fall = bool(spectral_radius(problem.G) > 2 ** (1 / problem.steps))
    usual = np.argsort(np.abs(costs[0] - costs[1]))[: len(z[0]) - can_fall * len(z[0]) // 10]
    measured, predicted = costs[:, usual].sum(axis=1)
    return float(abs(measured - predicted) / (predicted or 1))


def holding_gain(problem: Problem) -> Array:
    """The LQR gain or, if no gain makes every mode decay, one that holds the others."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return lqr_gain(problem)
        except ValueError:
            return lqr_gain(problem.but(Q=1, R=1, N=None, discount=0.99))


def _gentle_noise(problem: Problem, K: Array, gentle: Array) -> WhiteNoise:
    noise = WhiteNoise(gentle / problem.action_scale / 3)
    runs = simulate(problem.but(s0_mean=0, s0_cov=0), K, noise, 16)
    z = np.dstack([runs.states, runs.actions]).reshape(-1, sum(problem.H.shape))
    room = np.abs(problem.box[:, 0]).min(axis=0)
    if problem.constraint_matrix.size:
        z = np.hstack([z, z @ problem.constraint_matrix.T])
        room = np.append(room, np.abs(problem.constraint_limits).min(axis=0))
    return noise.scaled(1 / max(1, CLEARANCE * np.max(z.std(axis=0) / room)))


def _disagreement(problem: Problem, runs: Runs, modelled: Runs) -> str:
    """In words, if any. Each coordinate of a path counts in units of its own RMS."""
    e, s, half = runs.states - modelled.states, runs.states, problem.steps // 2 + 1
    for when, steps in ("Early", slice(1, half)), ("Late", slice(half, None)):
        if (known := np.isfinite(e[:, steps, 0])).any():
            real, missed = s[:, steps][known], e[:, steps][known]
            size = np.sqrt(np.mean([real**2, (real - missed) ** 2], axis=1).max(axis=0))
            size = np.maximum(size, 1e-3 * size.max())  # what hardly moves cannot miss by much
            if not (miss := np.sqrt(np.mean((missed / size) ** 2))) <= MAX_DEPARTURE:
                return f"{when} in whole episodes, the task departs from its model by {miss:.0%}."
    if not (miss := cost_error(problem, runs, modelled)) <= MAX_COST_ERROR:
        return f"In whole episodes, the task's cost is {miss:.0%} off its model's."
    return ""


def _refuse(env: Recording, disagreement: str) -> NoReturn:
    point = env.operating_point
    moved_alike = (env.full_states != env.state).all(axis=0) & ~np.ptp(
        env.full_states, axis=0
    ).astype(bool)
    if clocks := set(compress(point.names, moved_alike)) & set(point.left_out):
        raise NoLinearModel(f"{disagreement} {min(clocks)} changes with time, whatever the action.")
    cause = f"{disagreement} {env.nonsmooth or 'It is not linear as far as they go.'}"
    raise start_too_far(cause, None if point.from_resets else env.problem.s0_cov.max())


def _require_present_state(env: Recording, runs: Runs, sees_state: bool) -> None:
    """Near the equilibrium, the state must be a linear function of the observation.

    If the user has said what the gain sees, a part may be missing, but none may come late.
    """
    lengths = [
        min(len(seen), length - 1) for seen, length in zip(env.seen, runs.lengths, strict=True)
    ]
    most = min(MOST_DELAY, max(lengths) // 4)

    def stacked(paths: Any, delay: int) -> Array:
        """Each episode has its own mean, since an observation may be taken from its goal."""
        parts = [
            np.array(p[most - delay : n - delay])
            for p, n in zip(paths, lengths, strict=True)
            if n > most
        ]
        return np.concatenate([part - part.mean(axis=0) for part in parts])

    if max(lengths) < 2:
        return
    observations = stacked(env.seen, 0)
    observations /= np.maximum(observations.std(axis=0), 1e-100)
    states = np.array([stacked(runs.states[:, 1:], delay) for delay in range(most + 1)])
    unseen = (states - observations @ (np.linalg.pinv(observations, 1e-9) @ states)).std(axis=1)
    size, step = states[0].std(axis=0), np.nanstd(np.diff(runs.states, axis=1), axis=(0, 1))
    matters = (size > 1e-6 * size.max()) & (step > 0)
    blurred = matters & (unseen[0] > UNSEEN_STEP * step)
    if not blurred.any():
        return
    delay = int(np.argmin((unseen[:, blurred] / step[blurred]).sum(axis=1)))
    if delay and (unseen[delay, blurred] < unseen[0, blurred] / 10).any():
        raise NoLinearModel(
            f"The observation is delayed: it tells the state of {delay} step{'s' * (delay > 1)} "
            "before, and the model's gain acts on the present one."
        )
    if sees_state and (hidden := blurred & (unseen[0] > UNSEEN_STATE * size)).any():
        names = ", ".join(env.operating_point.names[i] for i in env.kept[hidden])
        raise NoLinearModel(
            f"The observation does not tell {names}: that is left out, noisy or filtered, and the "
            "model's gain acts on it. `outputs` says what a gain sees."
        )


def _require_foreseen_ends(env: Recording) -> None:
    problem = env.problem
    for state, nonsmooth in env.ends:
        constrained = problem.constraint_matrix[:, : len(state)] @ state
        shares = np.hstack([state / problem.state_limits, constrained / problem.constraint_limits])
        if shares.max() < UNFORESEEN:
            guess = "Perhaps the end depends on a product of states, or on the action."
            raise NoLinearModel(
                "Episodes end well inside any limit that was found, so the model cannot tell "
                f"their risk. {nonsmooth or guess}"
            )
