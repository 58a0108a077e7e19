"""Colored sampling for SAC and PPO: a = mean + std · z[t], where only collection colors z.

Gradient steps, `predict` and evaluation keep the library's own independent samples. The model gets
a few methods of its own for this, and leaves them out of what it saves.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from types import MethodType
from typing import Any

import numpy as np


def color_sampling(model: Any, noises: Sequence[Any]) -> None:
    """z comes from `noises`, an `ActionNoise` for each environment."""
    own = [_sample_action, _store_transition] if hasattr(model, "actor") else [collect_rollouts]
    methods = {
        method.__name__: MethodType(method, model) for method in [*own, _excluded_save_params]
    }
    vars(model).update(methods, _z_noises=noises, _z_reached=None)


# Each of these stands in for the model's method of that name.


def _excluded_save_params(model: Any) -> list[str]:
    methods = [name for name, value in vars(model).items() if isinstance(value, MethodType)]
    ours = [name for name in methods if getattr(model, name).__module__ == __name__]
    return [*type(model)._excluded_save_params(model), *ours, "_z_noises", "_z_reached"]


def collect_rollouts(model: Any, *arguments: Any, **keys: Any) -> Any:
    """PPO collects with its policy's `forward`. A second call within a step is a callback's."""

    def forward(*inputs: Any, **options: Any) -> Any:
        if model._last_obs is model._z_reached:
            return type(model.policy).forward(model.policy, *inputs, **options)
        model._z_reached = model._last_obs
        _restart(model._z_noises, model._last_episode_starts)
        with _sampling(model.policy.action_dist, model._z_noises, squashed=False):
            return type(model.policy).forward(model.policy, *inputs, **options)

    with _replaced(model.policy, "forward", forward):
        return type(model).collect_rollouts(model, *arguments, **keys)


def _sample_action(model: Any, *arguments: Any, **keys: Any) -> Any:
    """SAC chooses each action of an episode here."""
    if model._last_obs is not model._z_reached:  # `learn` has reset the environments
        _restart(model._z_noises, [True] * model.n_envs)
    with _sampling(model.actor.action_dist, model._z_noises, squashed=True):
        return type(model)._sample_action(model, *arguments, **keys)


def _store_transition(model: Any, *transition: Any) -> None:
    """And here it hears of the ends of episodes."""
    type(model)._store_transition(model, *transition)
    *_, dones, _ = transition
    _restart(model._z_noises, dones)
    model._z_reached = model._last_obs


def _restart(noises: Sequence[Any], which: Any) -> None:
    for noise in compress(noises, which):
        noise.reset()


def _sampling(distribution: Any, noises: Sequence[Any], squashed: bool) -> Any:
    """A context in which the policy's distribution samples with the noises' next values."""
    z = np.array([noise() for noise in noises])

    def sample() -> Any:
        normal = distribution.distribution
        action = normal.mean + normal.stddev * normal.mean.new_tensor(z)
        return action.tanh() if squashed else action

    return _replaced(distribution, "sample", sample)


@contextmanager
def _replaced(owner: Any, method: str, replacement: Callable[..., Any]) -> Iterator[None]:
    vars(owner)[method] = replacement
    try:
        yield
    finally:
        del vars(owner)[method]
