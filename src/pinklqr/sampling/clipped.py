"""The risk of failure (termination or windup) and the cost under saturation, by Monte Carlo."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, repeat
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array, Indices, square_root
from pinklqr._numerics.display import tracked
from pinklqr.model.lqr import NEAR_CIRCLE
from pinklqr.model.risk import Risk
from pinklqr.model.stability import MARGIN
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.sampling.rollout import quadratic
from pinklqr.sampling.simulation import generator

# Common random numbers: one sample of episodes for every gain and σ, so that a comparison
# between them, or a search over σ, is free of sampling noise.

SEED = 2**31 - 1  # not one that users pick, so that their own simulation is a fresh check
BATCH_SIZES = (1000, 250, 125, 25, 5, 1)  # episodes; each divides every size of a sample
BATCH_NUMBERS = 2**26  # in one batch
KEPT_NUMBERS = 2**27  # in the batches that stay in memory; later ones are drawn again
CACHED_NUMBERS = 2**16  # that fit the processor's cache


class Batch(NamedTuple):
    """`starts` (n, episodes), and `inputs` (T+1, rows, episodes): ε[t] above the noisy w[t].

    Each row of the inputs is in its own `units`, (rows,), so that single precision holds it.
    Parameter noise has separate `draws`, and ε = 0 among the inputs.
    """

    starts: Array
    inputs: NDArray[np.float32]
    units: Array
    draws: Array | None


class FixedDraws:
    """The starts, exploration noise and process noise of numbered episodes, in batches."""

    def __init__(self, system: LinearSystem, noise: Noise) -> None:
        self.system, self.noise = system, noise
        self._rows = system.actions + len(self.system.noisy_states)
        # In units of single precision, of which a parameter's draw takes two.
        parameters = 0 if isinstance(noise, AdditiveNoise) else 2 * noise.draw_size(system)
        per_episode = int(system.steps * self._rows + parameters)
        self.size = _batch_size(BATCH_NUMBERS, per_episode)
        self._kept: dict[int, Batch] = {}
        self._max_kept = max(1, KEPT_NUMBERS // (self.size * per_episode))

    def batches(self, first: int, stop: int) -> Iterator[Batch]:
        """The batches that hold the episodes from `first` up to `stop`."""
        for index in range(first // self.size, -(-stop // self.size)):
            batch = self._kept.get(index) or self._draw(index)
            if index < self._max_kept:
                self._kept[index] = batch
            yield batch

    def _draw(self, index: int) -> Batch:
        system, noise, (n, m) = self.system, self.noise, self.system.H.shape
        noise_rng, rng = generator(SEED, index, 0), generator(SEED, index, 1)
        normal = rng.standard_normal((n, self.size))
        starts = system.s0_mean[:, None] + square_root(system.s0_cov) @ normal
        inputs = np.zeros((system.steps, self._rows, self.size), np.float32)
        noisy = system.noisy_states
        process_std = np.sqrt(np.diag(system.process_cov)[noisy])
        units = np.hstack([noise.scale.max() * system.action_scale, process_std])
        units = np.where(units > 0, units, 1.0)
        if self._rows > m:
            root = (system.process_root[noisy] / units[m:, None]).astype(np.float32)
            inputs[:, m:] = root @ rng.standard_normal(inputs[:, m:].shape, np.float32)
        if not isinstance(noise, AdditiveNoise):
            return Batch(starts, inputs, units, noise.draw(system, noise_rng, self.size))
        chunk = _batch_size(4 * CACHED_NUMBERS, noise.draw_size(system))
        for first in range(0, self.size, chunk):
            samples = noise.draw(system, noise_rng, min(chunk, self.size - first))
            inputs[:, :m, first : first + chunk] = (samples / units[:m]).transpose(1, 2, 0)
        return Batch(starts, inputs, units, None)


def _batch_size(numbers: int, per_episode: int) -> int:
    """The largest batch of episodes that takes at most so many `numbers`."""
    return next((size for size in BATCH_SIZES if size * per_episode <= numbers), 1)


# The loop with saturating actions, stepped for many episodes and many σ side by side.
#
#     a[t] = clip(clip(−K s[t]) + ε[t])        s[t+1] = G s[t] + H a[t] + w[t]
#
# The inner clip is a bounded policy's, as in TD3. Without it the loop clips once, as PPO does.
# Neither always fails more often, so a risk is the worse of the two.
#
# An episode fails if a state or a constraint leaves its limits. Where saturation can make the loop
# diverge and neither would stop that, it also fails by windup: in the last tenth of the episode the
# action or the bounded policy is saturated, and the feedback −K s asks for five times its limit.
#
# This is `rollout` fused into one product per step: 7× faster, and where `recommend` spends its
# time.

WINDUP = 5  # times its limit; the linear loop does not come near that while clipping is bearable

Flags = NDArray[np.bool_]


class Outcomes(NamedTuple):
    """Whether each episode `failed`, its `costs` to the horizon, and per step how many episodes had
    each entry of (s, a) `at_limits`, (T+1, n+m)."""

    failed: Flags
    costs: Array
    at_limits: Array

    @classmethod
    def joined(cls, batches: Iterable[Self]) -> Self:
        failed, costs, at_limits = zip(*batches, strict=True)
        return cls(np.concatenate(failed), np.concatenate(costs), np.sum(at_limits, axis=0))


class ClippedLoop:
    """The `system` under the user's `gain`, which acts on its state as `K`, (m, n)."""

    def __init__(self, system: LinearSystem, K: ArrayLike) -> None:
        self.system, self.gain, self.K = system, K, system.state_gain(K)
        self.bounds_policy = system.bounds_policy

    def variants(self, noise: Noise) -> list[Self]:
        """The loops for which a risk must hold. Parameter noise acts inside the policy's bound."""
        once = copy(self)
        once.bounds_policy = False
        return [self, once] if self.bounds_policy and isinstance(noise, AdditiveNoise) else [once]

    @cached_property
    def box(self) -> Array:
        """The low and high limits of (s, a), (2, T+1, ·, 1)."""
        return self.system.box[..., None]

    @cached_property
    def can_diverge(self) -> bool:
        """Whether saturation lets a mode diverge that no state limit or constraint would stop.

        That takes an unstable mode, or three that do not decay: saturated linear feedback can
        stabilise two integrators from anywhere, but not three (Fuller, 1969).
        """
        system, (n, m), finite = self.system, self.system.H.shape, np.isfinite(self.box[..., 0])
        saturable, bounded = finite[..., -m:].any(axis=(0, 1)), finite[:, -1, :-m].all(axis=0)
        if not saturable.any() or bounded.sum() == n:
            return False
        values, modes = np.linalg.eig(system.G - system.H[:, ~saturable] @ self.K[~saturable])
        undamped = np.abs(values) > 1 - NEAR_CIRCLE
        growing = undamped if undamped.sum() > 2 else np.abs(values) > 1 + MARGIN
        rows = system.constraint_matrix[np.isfinite(system.constraint_limits).all(axis=0)]
        # A saturated action does not grow with the state, and each constraint has its own units.
        on_state = rows[:, :n] - rows[:, n:][:, ~saturable] @ self.K[~saturable]
        stopped = np.abs(on_state @ modes) > 1e-9 * np.linalg.norm(rows, axis=1, keepdims=True)
        stopped = np.vstack([stopped, np.abs(system.to_states[bounded] @ modes) >= 1e-9])
        return not stopped[:, growing].any(axis=0).all()

    @property
    def can_fail(self) -> bool:
        return self.system.saturation_fails or self.system.can_terminate or self.can_diverge

    @np.errstate(over="ignore", invalid="ignore")
    def fails(self, noise: Noise, batch: Batch, episodes: Indices, factors: Array | float) -> Flags:
        """Whether each of these episodes of the batch fails, at its factor on σ."""
        failed = np.zeros(len(episodes), dtype=bool)
        for steps, path in self._paths(noise, batch, episodes, factors):
            failed |= self._failed(steps, path)
            if failed.all():
                break
        return failed

    @np.errstate(over="ignore", invalid="ignore")
    def outcomes(self, noise: Noise, batch: Batch, count: int, factor: float) -> Outcomes:
        """The batch's first `count` episodes at this factor on σ. `at_limits` is left at zero for
        Gaussian noise, whose chances are known exactly."""
        system, weight = self.system, self.system.joint_weight
        failed, costs = np.zeros(count, dtype=bool), np.zeros(count)
        at_limits = np.zeros(self.box.shape[1:3])
        for steps, path in self._paths(noise, batch, np.arange(count), factor):
            failed |= self._failed(steps, path)
            if not noise.is_gaussian:
                low, high = self.box[:, steps]
                limited = np.delete(path[:-1], np.s_[len(system.to_states) : system.states], axis=1)
                inside = (low < limited) & (limited < high) | np.isinf(low) & np.isinf(high)
                at_limits[steps] = count - inside.sum(axis=2)
            elif failed.all():
                break
            per_step = np.einsum("tie,tie->te", path[:-1], weight @ path[:-1])
            costs += system.step_weights[steps] @ per_step
        costs += quadratic(system.final_weight, path[-1, : system.states])
        return Outcomes(failed, costs, at_limits)

    def _failed(self, steps: slice, path: Array) -> Flags:
        """Which episodes fail within these steps: by termination, saturation or windup."""
        n, own = self.system.states, len(self.system.to_states)
        (state_low, state_high), (low, high) = np.split(self.box[:, steps], [own], axis=2)
        states, limited = path[:-1, :n], path[:-1, :own]
        if self.system.state_limits.ndim == 2:  # constant limits need only the extremes
            least, most = np.fmin.reduce(limited), np.fmax.reduce(limited)
            outside = (least < state_low[0]) | (most > state_high[0])
        else:
            outside = ((limited < state_low) | (limited > state_high)).any(axis=0)
        failed = outside.any(axis=0)
        if len(self.system.constraint_matrix):
            failed |= self.system.broken_constraints(path[:-1]).any(axis=0)
        if self.system.saturation_fails:
            for actions in [path[:-1, n:], -self.K @ states][: 1 + self.bounds_policy]:
                failed |= ((actions <= low) | (actions >= high)).any(axis=(0, 1))
        late = max(int(0.9 * self.system.steps) - steps.start, 0)
        if self.can_diverge and late < len(states):
            feedback, actions = -self.K @ states[late:], path[late:-1, n:]
            for sign, limit in ((-1, low[late:]), (1, high[late:])):
                wound_up = sign * (feedback - limit) > (WINDUP - 1) * np.abs(limit)
                failed |= (wound_up & (self.bounds_policy | (actions == limit))).any(axis=(0, 1))
            failed |= ~np.isfinite(states[-1]).all(axis=0)
        return failed

    def _paths(
        self, noise: Noise, batch: Batch, episodes: Indices, factors: Array | float
    ) -> Iterator[tuple[slice, Array]]:
        """Yields a few steps at a time, with (s, a) at those and the next, (·, n+m, episodes).

        A step turns the feedback in z = (s, −K s, w, ε) into the action, and takes one product:

            [s′; −K s′] = [I; −K] (G s + H a + w)
        """
        system, (n, m) = self.system, self.system.H.shape
        onto_states = np.eye(n)[:, system.noisy_states] * batch.units[m:]
        transition = np.hstack([system.G, system.H, onto_states])
        transition = np.vstack([transition, -self.K @ transition])
        rows = transition.shape[1] + m
        count = int(np.clip(CACHED_NUMBERS // (rows * len(episodes)), 4, 256))
        z = np.empty((count + 1, rows, len(episodes)))
        views = [
            (now[:-m], now[n : n + m], now[-m:], following[: n + m])
            for now, following in pairwise(z)
        ]
        draws = None if batch.draws is None else batch.draws[episodes]
        # NumPy compares arrays of one shape faster than it broadcasts.
        limits = self.box[:, 0, -m:].repeat(len(episodes), axis=2)
        constant = repeat(tuple(limits)) if system.action_limits.ndim == 2 else None
        is_whole = np.array_equal(episodes, np.arange(batch.starts.shape[1]))
        scale, bounds_policy = batch.units[:m, None] * factors, self.bounds_policy

        z[0, :n] = batch.starts[:, episodes]
        z[0, n : n + m] = -self.K @ z[0, :n]
        for first in range(0, system.steps, count):
            steps = slice(first, min(first + count, system.steps))
            inputs = batch.inputs[steps] if is_whole else batch.inputs[steps].take(episodes, axis=2)
            z[: len(inputs), n + m : -m] = inputs[:, m:]
            np.multiply(inputs[:, :m], scale, out=z[: len(inputs), -m:])
            sides = constant or zip(*self.box[:, steps, -m:], strict=True)
            chunk = zip(range(first, steps.stop), views, sides, strict=False)
            for t, (now, action, epsilon, following), (low, high) in chunk:
                if draws is not None:
                    epsilon = factors * noise.perturbation(draws, t, system.outputs @ now[:n])
                if bounds_policy:
                    np.minimum(np.maximum(action, low, out=action), high, out=action)
                action += epsilon
                np.minimum(np.maximum(action, low, out=action), high, out=action)
                np.dot(transition, now, out=following)
            yield steps, z[: len(inputs) + 1, : n + m]
            z[0, : n + m] = z[len(inputs), : n + m]


# A confidence bound is taken after each of these numbers of episodes, and the least is reported.
# Each is too low with this chance, so the least has a confidence of 99.7% (Bonferroni).
SAMPLE_SIZES, ALPHA = (1000, 4000, 16_000), 0.001
ENOUGH_FAILURES = 500  # the bound is then within 15% of the estimate
WORK, MOST_WORK = 2e8, 2e10  # numbers simulated: for a larger sample, and for the smallest
NOTICEABLE = 0.03  # a share of the cost by which clipping moves it
FEWEST_SURVIVORS = 30  # for their mean cost
COST_EPISODES = 250  # where nothing can fail, and only the cost is wanted
RESOLUTION = 0.01  # of the search for σ


def upper_confidence_bound(failures: ArrayLike, episodes: int) -> Array:
    """Clopper–Pearson: the chance p at which P(Binomial(episodes, p) ≤ failures) = ALPHA."""
    from scipy.special import betaincinv

    k = np.asarray(failures, dtype=float)
    return np.where(k < episodes, betaincinv(k + 1, np.maximum(episodes - k, 1e-9), 1 - ALPHA), 1)


def sample_sizes(system: LinearSystem, noise: Noise) -> list[int]:
    """The `SAMPLE_SIZES` that are affordable for this problem, which may be none."""
    work = system.steps * sum(system.H.shape) + noise.draw_size(system)
    first, *larger = SAMPLE_SIZES
    return [first] * (first * work <= MOST_WORK) + [size for size in larger if size * work <= WORK]


def sampled_risk(
    loop: ClippedLoop, draws: FixedDraws, factor: float, sizes: list[int], exact_cost: float | None
) -> Risk:
    """The risk at this factor on σ, from samples of growing `sizes` until enough episodes fail.

    Failures and cost are each the worse among the loop's variants. The chances per step are counted
    only for noise that is not Gaussian. Where the linear loop's `exact_cost` is known, the same
    episodes without saturation serve as a control variate.
    """
    parts: dict[ClippedLoop, list[Outcomes]] = {one: [] for one in loop.variants(draws.noise)}
    bounds, done = [], 0
    for size in sizes if loop.can_fail else [COST_EPISODES]:
        for variant, outcomes in parts.items():
            outcomes += _outcomes(variant, draws, factor, done, size)
        samples, done = list(map(Outcomes.joined, parts.values())), size
        failures = max(int(sample.failed.sum()) for sample in samples)
        bounds.append(float(upper_confidence_bound(failures, size)) * loop.can_fail)
        if failures >= ENOUGH_FAILURES:
            break
    outside, clipped = np.split(samples[0].at_limits / done, [-loop.system.actions], axis=1)
    risk = Risk(outside, clipped, min(bounds), False, failures, done)
    if done - failures < FEWEST_SURVIVORS or not np.isfinite(loop.system.action_limits).any():
        return risk
    linear = ClippedLoop(loop.system.without_limits(), loop.gain)
    unclipped = Outcomes.joined(_outcomes(linear, draws, factor, 0, done)).costs
    controls = np.zeros(done) if exact_cost is None else unclipped - exact_cost
    cost, error = max(_mean_of_survivors(costs, ~failed, controls) for failed, costs, _ in samples)
    return replace(
        risk,
        clipped_cost=cost,
        clipped_cost_error=error,
        linear_cost=float(unclipped.mean()) if exact_cost is None else exact_cost,
        clipping_matters=not all(
            np.isclose(costs[~failed].mean(), unclipped[~failed].mean(), rtol=NOTICEABLE, atol=0)
            for failed, costs, _ in samples
        ),
    )


def _outcomes(
    loop: ClippedLoop, draws: FixedDraws, factor: float, first: int, stop: int
) -> Iterator[Outcomes]:
    for batch in tracked(draws.batches(first, stop), "clipped episodes"):
        yield loop.outcomes(draws.noise, batch, min(draws.size, stop), factor)


@np.errstate(all="ignore")
def _mean_of_survivors(costs: Array, survived: Flags, controls: Array) -> tuple[float, float]:
    """E[cost | no failure] and its standard error, less its regression on controls of mean zero."""
    mean = costs[survived].mean()
    influence = np.where(survived, costs - mean, 0) / survived.mean()
    centred = controls - controls.mean()
    slope = np.nan_to_num(influence @ centred / (centred @ centred), posinf=0, neginf=0)
    error = np.std(influence - slope * centred, ddof=2) / np.sqrt(len(costs))
    return float(mean - slope * controls.mean()), float(error)


def largest_sampled_factor(
    loop: ClippedLoop, draws: FixedDraws, most: float, risk: float, episodes: int
) -> float:
    """The largest factor on σ, up to `most`, whose confidence bound keeps to the risk, or zero.

    Each variant of the loop in turn may lower it, until all pass at one factor.
    """
    counts = np.arange(int(risk * episodes) + 1)
    allowed = int(np.sum(upper_confidence_bound(counts, episodes) <= risk)) - 1
    variants = loop.variants(draws.noise)
    factor, unchecked = most * (allowed >= 0), variants.copy()
    while factor and unchecked:
        variant = unchecked.pop(0)
        if (lower := _largest_factor(variant, draws, factor, allowed, episodes)) < factor:
            factor, unchecked = lower, [other for other in variants if other is not variant]
    return factor


def _largest_factor(
    loop: ClippedLoop, draws: FixedDraws, most: float, allowed: int, episodes: int
) -> float:
    """The largest factor, up to `most`, at which no more episodes fail than are `allowed`.

    The bracket (low, high) is cut at many points at once. An episode that survives some σ nearly
    always survives a smaller one, so only the `undecided` episodes, which fail at `high` and not
    at `low`, are run again. The answer is then checked on all episodes.
    """

    def failing(factor: float) -> list[Indices]:
        """For each batch, the episodes that fail."""
        whole, batches = np.arange(draws.size), draws.batches(0, episodes)
        return [np.flatnonzero(loop.fails(draws.noise, batch, whole, factor)) for batch in batches]

    def failure_table(batch: Batch, rows: Indices, factors: Array) -> Flags:
        """Whether each episode fails at each factor, of which the two ends are known."""
        table, inner = np.zeros((len(rows), len(factors)), dtype=bool), factors[1:-1]
        table[:, -1] = True
        if len(rows):
            pairs = rows.repeat(len(inner)), np.tile(inner, len(rows))
            table[:, 1:-1] = loop.fails(draws.noise, batch, *pairs).reshape(len(rows), -1)
        return table

    undecided, low, high, certain = failing(most), 0.0, most, 0
    if sum(map(len, undecided)) <= allowed:
        return most
    while high - low > RESOLUTION * high and high > 1e-6 * most:
        points = int(np.clip(episodes // sum(map(len, undecided)), 2, 32))
        factors = np.hstack([low, np.linspace(low or high / 2, high, points + 2)[1:]])
        batches = zip(draws.batches(0, episodes), undecided, strict=True)
        tables = [failure_table(batch, rows, factors) for batch, rows in batches]
        failures = certain + np.vstack(tables).sum(axis=0)
        unsafe = int(np.argmax(failures > allowed))
        low, high = factors[unsafe - 1 : unsafe + 1]
        between = [table[:, unsafe] & ~table[:, unsafe - 1] for table in tables]
        undecided = [rows[kept] for rows, kept in zip(undecided, between, strict=True)]
        certain = failures[unsafe] - sum(map(len, undecided))
    step = RESOLUTION * low
    while low > 0 and sum(map(len, failing(low))) > allowed:
        low, step = low - step, 2 * step
    return float(max(low, 0))
