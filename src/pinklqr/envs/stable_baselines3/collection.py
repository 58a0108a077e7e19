"""How a model of Stable-Baselines3 chooses actions while it collects.

SAC and PPO sample a = mean + std · z[t], where only collection colors z. Gradient steps, `predict`
and evaluation keep the library's own independent samples. The model gets a few methods of its own
for this, and leaves them out of what it saves.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.noise.process import Process

STATE = ("_z_process", "_z_reached", "_fixed_std")


def seeded_globally() -> np.random.Generator:
    return np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32))  # noqa: NPY002


def restart(process: Process, done: Any = None) -> None:
    """From NumPy's global generator, as the library's own noises draw and its `seed` expects."""
    if done is None or np.any(done):
        process.rng = seeded_globally()
        process.reset(done)


def color_sampling(model: Any, process: Process, std: Array | None = None) -> None:
    """z comes from the `process`. If PPO is given a fixed `std`, that is std · z already."""
    own = [_sample_action, _store_transition] if hasattr(model, "actor") else [collect_rollouts]
    use_own_methods(model, **{method.__name__: method for method in own})
    vars(model).update(_z_process=process, _z_reached=None, _fixed_std=std)
    _hold_std(model)


def act_deterministically(model: Any) -> None:
    """Off-policy collection then takes the policy's own action and the `action_noise`, and nothing
    else: neither SAC's sample, nor uniform actions before `learning_starts`."""
    use_own_methods(model, _sample_action=_deterministic_action)


def use_own_methods(model: Any, **methods: Callable[..., Any]) -> None:
    """In place of any that it was given before."""
    for name in _our_attributes(model):
        vars(model).pop(name, None)
    if methods:
        methods["_excluded_save_params"] = _excluded_save_params
    vars(model).update({name: MethodType(method, model) for name, method in methods.items()})


def _our_attributes(model: Any) -> list[str]:
    methods = [name for name, value in vars(model).items() if isinstance(value, MethodType)]
    return [*(name for name in methods if getattr(model, name).__module__ == __name__), *STATE]


def _hold_std(model: Any) -> None:
    """PPO's likelihoods must be those of the σ that it collects with."""
    if model._fixed_std is not None:
        log_std = model.policy.log_std.data
        log_std.copy_(log_std.new_tensor(np.log(model._fixed_std)))


# Each of these stands in for one of the model's methods.


def _deterministic_action(model: Any, learning_starts: int, *arguments: Any, **keys: Any) -> Any:
    def predict(observation: Any, deterministic: bool) -> Any:
        return type(model).predict(model, observation, deterministic=True)

    with _replaced(model, "predict", predict):
        return type(model)._sample_action(model, 0, *arguments, **keys)


def _excluded_save_params(model: Any) -> list[str]:
    return [*type(model)._excluded_save_params(model), *_our_attributes(model)]


def collect_rollouts(model: Any, *arguments: Any, **keys: Any) -> Any:
    """PPO collects with its policy's `forward`. A second call within a step is a callback's."""

    def forward(*inputs: Any, **options: Any) -> Any:
        if model._last_obs is model._z_reached:
            return type(model.policy).forward(model.policy, *inputs, **options)
        model._z_reached = model._last_obs
        restart(model._z_process, model._last_episode_starts)
        with _sampling(model, model.policy.action_dist, squashed=False):
            return type(model.policy).forward(model.policy, *inputs, **options)

    _hold_std(model)
    with _replaced(model.policy, "forward", forward):
        return type(model).collect_rollouts(model, *arguments, **keys)


def _sample_action(model: Any, *arguments: Any, **keys: Any) -> Any:
    """SAC chooses each action of an episode here."""
    if model._last_obs is not model._z_reached:  # `learn` has reset the environments
        restart(model._z_process)
    with _sampling(model, model.actor.action_dist, squashed=True):
        return type(model)._sample_action(model, *arguments, **keys)


def _store_transition(model: Any, *transition: Any) -> None:
    """And here it hears of the ends of episodes."""
    type(model)._store_transition(model, *transition)
    *_, dones, _ = transition
    restart(model._z_process, dones)
    model._z_reached = model._last_obs


def _sampling(model: Any, distribution: Any, squashed: bool) -> Any:
    """A context in which the policy's distribution samples with the process's next values."""
    z = model._z_process.sample()

    def sample() -> Any:
        normal = distribution.distribution
        std = normal.stddev if model._fixed_std is None else 1
        action = normal.mean + std * normal.mean.new_tensor(z)
        return action.tanh() if squashed else action

    return _replaced(distribution, "sample", sample)


@contextmanager
def _replaced(owner: Any, method: str, replacement: Callable[..., Any]) -> Iterator[None]:
    vars(owner)[method] = replacement
    try:
        yield
    finally:
        del vars(owner)[method]
