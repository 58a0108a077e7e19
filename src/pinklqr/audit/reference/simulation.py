"""Episodes, simulated one step after another, with no states added to the plant's."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Actuator, Array, StoredProblem

BATCH_NUMBERS = 2**22


class Episodes(NamedTuple):
    costs: Array  # (episodes,)
    paths: Array  # of (s, a), (episodes, T+1, n+m), with no steps unless they were kept
    sensor_noise: Array  # v on those paths, (episodes, T+1, sensors)


def action(K: Array, noise: StoredNoise, draws: Array, t: int, y: Array) -> Array:
    """a = −Ky + ε[t], or −(K + Δ)y under parameter noise, for the measured y (episodes, p)."""
    if noise.is_additive:
        return draws[:, t] - (K @ y.T).T
    return -np.einsum("eij,ej->ei", K + draws[:, t // noise.hold], y)


def simulate(
    problem: StoredProblem,
    K: Array,
    noise: StoredNoise,
    episodes: int,
    seed: list[int],
    keep_paths: bool = False,
    clip: bool = False,
) -> Episodes:
    """The starts, w and v depend on the seed alone, and not on the exploration noise."""
    start_rng, noise_rng, process_rng, sensor_rng = np.random.default_rng(seed).spawn(4)
    (n, m), steps = problem.H.shape, problem.steps
    low, high = problem.limits()[..., n:]
    dynamics, is_disturbed = np.hstack([problem.G, problem.H]), problem.process_cov.any()

    def batch(count: int) -> Episodes:
        s = problem.s0_mean + _normal(start_rng, problem.s0_cov, count)
        w = _normal(process_rng, problem.process_cov, count, steps)
        v = _normal(sensor_rng, problem.sensor_cov, count, steps)
        s, actuator = problem.with_stored_noise(s, v[:, 0]), Actuator(problem)
        draws = noise.draw(problem, noise_rng, count)
        # The episodes lie side by side in memory, which suits NumPy for a few states.
        draws, z = np.moveaxis(np.moveaxis(draws, 0, -1).copy(), -1, 0), np.empty((n + m, count))
        costs, paths = np.zeros(count), np.empty((steps if keep_paths else 0, n + m, count))
        for t in range(steps):
            a = action(K, noise, draws, t, problem.measured(s, v[:, t]))
            if clip and problem.bounds_policy and noise.is_additive:
                a = np.clip(problem.feedback(K, s, v[:, t]), low[t], high[t]) + draws[:, t]
            z[:n], z[n:] = s.T, (np.clip(a, low[t], high[t]) if clip else a).T
            if keep_paths:
                paths[t] = z
            costs += problem.discount**t * np.einsum("ie,ie->e", problem.stage_weight @ z, z)
            if problem.has_late_actions:
                z[n:] = actuator(z[n:].T.copy()).T
            s = (dynamics @ z).T + w[:, t] if is_disturbed else (dynamics @ z).T
            s = problem.with_stored_noise(s, v[:, t])
        costs += problem.discount**steps * np.vecdot(s @ problem.Q_final, s)
        return Episodes(costs, np.moveaxis(paths, -1, 0), v[:, : len(paths)].copy())

    kept = steps * (n * is_disturbed + problem.sensors + (n + m) * keep_paths)
    size = max(1, BATCH_NUMBERS // (n + m + kept + noise.numbers_per_draw(problem)))
    batches = [batch(min(size, episodes - done)) for done in range(0, episodes, size)]
    return Episodes(*map(np.concatenate, zip(*batches, strict=True)))


def path_numbers(problem: StoredProblem) -> int:
    """How many numbers s, a and v take over one episode."""
    return problem.steps * (sum(problem.H.shape) + problem.sensors)


def _normal(rng: np.random.Generator, covariance: Array, *shape: int) -> Array:
    """Samples of N(0, covariance), by a root of the correlation matrix, which has no units."""
    if not covariance.any():
        return np.broadcast_to(0.0, (*shape, len(covariance)))
    std = np.sqrt(np.diag(covariance)) + (np.diag(covariance) == 0)
    values, vectors = np.linalg.eigh(covariance / np.outer(std, std))
    root = std[:, None] * vectors * np.sqrt(np.where(values > 1e-14, values, 0))
    return rng.standard_normal((*shape, len(root))) @ root.T


# Every sinusoid on every action, fed through the loop one step after another.

MOST_PRODUCTS = 10**11


def sinusoid_responses(
    problem: StoredProblem, K: Array, length: int, weight: Array
) -> tuple[Array, Array]:
    """The time average of E[zᵀ weight z] for z = (s, a), and the cost, each (frequencies, m).

    The noise is a cos(2πft) + b sin(2πft) on one action, with a, b ~ N(0, 1) and f = k / length.
    An expected square is then that of the cosine's response plus that of the sine's.
    """
    (n, m), frequencies = problem.H.shape, np.fft.rfftfreq(length)
    traces, costs = np.zeros((2, len(frequencies), m))
    if 3 * problem.steps * length * m * (n + m + 20) ** 2 > MOST_PRODUCTS:
        return traces * np.nan, costs * np.nan

    def expected_square(vectors: Array, matrix: Array) -> Array:
        return np.vecdot(vectors @ matrix, vectors).reshape(2, -1, m).sum(axis=0)

    s = np.zeros((2 * costs.size, n))  # a row per wave, frequency and action
    scale, actuator = np.diag(problem.action_scale), Actuator(problem)
    K = K @ problem.outputs  # sensor noise is no part of what a sinusoid drives
    for t in range(problem.steps):
        waves = np.array([wave(2 * np.pi * frequencies * t) for wave in (np.cos, np.sin)])
        a = np.multiply.outer(waves, scale).reshape(-1, m) - s @ K.T
        z = np.hstack([s, a])
        traces += expected_square(z, weight) / problem.steps
        costs += problem.discount**t * expected_square(z, problem.stage_weight)
        s = s @ problem.G.T + actuator(a) @ problem.H.T
    return traces, costs + problem.discount**problem.steps * expected_square(s, problem.Q_final)


# Episodes of a task, one after the other in a plain loop.

Act = Callable[[list[Any]], Array]


class TaskEpisode(NamedTuple):
    total_reward: float
    terminated: bool
    observations: Array  # flattened, (length, n)


def task_episode(env: Any, policy: Act | None, seed: int, noise: Array) -> TaskEpisode:
    """Under a = clip(clip(π(o)) + ε), for at most as many steps as the `noise` ε has."""
    from gymnasium.spaces import flatten

    space, (observation, _), total, seen = env.action_space, env.reset(seed=seed), 0.0, []
    for epsilon in noise:
        seen.append(np.array(flatten(env.observation_space, observation), dtype=float))
        action = policy([observation])[0] if policy else (space.low + space.high) / 2
        action = (action.clip(space.low, space.high) + epsilon).clip(space.low, space.high)
        observation, reward, terminated, truncated, _ = env.step(action.astype(space.dtype))
        total += float(reward)
        if terminated or truncated:
            break
    return TaskEpisode(total, bool(terminated), np.array(seen))


def fresh_episodes(
    env: Any, policy: Act | None, noise: StoredNoise, count: int, seed: list[int]
) -> list[TaskEpisode]:
    """σ is a share of half the action range."""
    rng, space = np.random.default_rng(seed), env.action_space
    scale: Any = SimpleNamespace(action_scale=(space.high - space.low) / 2)
    draws = noise.draw(scale, rng, count)
    return [task_episode(env, policy, int(rng.integers(10**9)), epsilon) for epsilon in draws]
