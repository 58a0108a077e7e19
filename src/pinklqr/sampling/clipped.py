"""The loop with saturating actions, stepped for many episodes and many σ side by side.

    a[t] = clip(clip(−K s[t]) + ε[t])        s[t+1] = G s[t] + H a[t] + w[t]

The inner clip is a bounded policy's, as in TD3. Without it the loop clips once, as PPO does.
Neither always fails more often, so a risk is the worse of the two.

An episode fails if a state or a constraint leaves its limits. Where saturation can make the loop
diverge and neither would stop that, it also fails by windup: in the last tenth of the episode the
action or the bounded policy is saturated, and the feedback −K s asks for five times its limit.

This is `rollout` fused into one product per step: 7× faster, and where `recommend` spends its time.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import cached_property
from itertools import pairwise, repeat
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.model.stabilisability import NEAR_CIRCLE
from pinklqr.model.stability import MARGIN
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.sampling.fixed_draws import CACHED_NUMBERS, Batch
from pinklqr.sampling.linear_environment import quadratic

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
        is_gaussian = isinstance(noise, AdditiveNoise) and not noise.is_constrained
        for steps, path in self._paths(noise, batch, np.arange(count), factor):
            failed |= self._failed(steps, path)
            if not is_gaussian:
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
