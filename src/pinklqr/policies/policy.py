"""A policy for any task: a function, a trained network, or linear weights."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array, as_array, as_flag, as_vector
from pinklqr.envs.copies import PolicyMemory
from pinklqr.io.arrays import load, read_matrix
from pinklqr.io.tables import TABLES
from pinklqr.policies import SAME_TASK, OnObservations, digest, entries, flattened, shapes
from pinklqr.policies.onnx import OnnxPolicy
from pinklqr.policies.trained_model import TrainedModel, read_statistics

LINEAR_DEFAULTS = {"mean": 0.0, "std": 1.0, "bias": 0.0}
SMALLEST_STD = 1e-7  # below it, ARS takes an entry for constant and leaves it out


class Policy:
    """A deterministic policy for a task with continuous actions, in the task's own units.

    A `.zip` or `.pkl` file holds pickles, and loading one runs code. Name only those you trust.

    Parameters
    ----------
    source : function, model, path, mapping or matrix
        A function of the observation; a PPO, A2C, SAC, TD3 or DDPG model of Stable-Baselines3, or
        its `.zip`; an `.onnx` file; or linear weights. These are a mapping, `.npz` or `.mat` with
        `weights` and optionally `mean`, `std` and `bias`, or the matrix, `.npy` or `.csv` alone:
        action = weights (flattened observation − mean) / std + bias. A function with a memory meets
        each episode afresh: its `reset()` is called or, if it has none, it is copied as it is now.
    vec_normalize : VecNormalize, path or False
        The statistics that a model or an ONNX file was trained with, by default a model's own.
        False says that its observations were not normalised.
    batched : bool
        Whether the function takes observations stacked along a first axis, and not one at a time.

    Examples
    --------
    >>> pl.Policy({"weights": [[0.0, 50.0]]})
    Policy(linear weights)
    """

    def __init__(self, source: Any, vec_normalize: Any = None, batched: bool = False) -> None:
        self._actor: Any = _actor(source, vec_normalize, as_flag("batched", batched))
        self.name: str = self._actor.name
        self.digest: str | None = self._actor.digest
        # Whether its algorithm adds noise before it clips, if that is known.
        self.clips_once: bool | None = getattr(self._actor, "clips_once", None)
        self.memory: PolicyMemory | None = getattr(self._actor, "memory", None)

    def on(self, observation_space: Any, action_space: Any) -> OnObservations:
        """The function from a list of k observations of this task to its (k, m) actions."""
        return self._actor.on(observation_space, action_space)

    def require_known_return(self, returns: Callable[[bool], Array]) -> None:
        """Raise ValueError if a saved model may lack its statistics, going by its `returns` on the
        task and, for False, those of no policy."""
        if isinstance(self._actor, TrainedModel):
            self._actor.require_known_return(returns)

    def __repr__(self) -> str:
        return f"Policy({self.name})"


def _actor(source: Any, vec_normalize: Any, batched: bool) -> Any:
    is_function = callable(source)
    if batched and not is_function:
        raise ValueError("batched=True is only for a function. Drop it.")
    kind = None
    if isinstance(source, str | PathLike):
        source = Path(source).expanduser()
        kind = source.suffix.lower()
        if not source.is_file():
            raise ValueError(f"The policy {source} is not a file. Give its path, with the suffix.")
    if kind == ".zip" or (_inherits(source, "stable_baselines3") and hasattr(source, "policy")):
        return TrainedModel(source, vec_normalize)
    if kind == ".onnx":
        return OnnxPolicy(source, *read_statistics(vec_normalize))
    if vec_normalize is not None and vec_normalize is not False:
        raise ValueError(
            "VecNormalize statistics go only with a Stable-Baselines3 model or an ONNX file, as "
            "the source itself. Drop them."
        )
    if isinstance(source, Policy):
        return source._actor
    if is_function:
        return Function(source, batched)
    if kind is not None:
        return Linear(_read_weights(source), f"linear weights of {source.name}")
    if isinstance(source, Mapping | list | tuple | np.ndarray):
        return Linear(source, "linear weights")
    raise ValueError(
        "A policy is a function, a Stable-Baselines3 model, a path or linear weights; "
        f"found {type(source).__name__}."
    )


class Function:
    """The user's function. What it returns is checked at each call."""

    digest = None

    def __init__(self, function: Callable[[Any], Any], batched: bool) -> None:
        if _inherits(function, "torch"):
            raise ValueError(
                "A torch module takes tensors. Give a Stable-Baselines3 model whole, or a "
                "function: lambda x: net(torch.tensor(x, dtype=torch.float32)).detach().numpy()"
            )
        self.memory, self.batched = PolicyMemory(function), batched
        self.name = f"function {getattr(function, '__name__', type(function).__name__)}"

    def on(self, observation_space: Any, action_space: Any) -> OnObservations:
        keys, (m,) = entries(observation_space), action_space.shape

        def one_by_one(batch: list[Any]) -> Array:
            return np.array([self._checked(self.memory.current(one), m) for one in batch])

        def at_once(batch: list[Any]) -> Array:
            stacks = {key: np.array([one[key] for one in batch]) for key in keys}
            return self._checked(self.memory.current(stacks or np.array(batch)), len(batch), m)

        return at_once if self.batched else one_by_one

    def _checked(self, returned: Any, *shape: int) -> Array:
        try:
            actions = np.asarray(returned)
            found = f"shape {actions.shape}"
        except TypeError, ValueError, RuntimeError:  # ragged, or a tensor with a gradient
            actions = np.array(None)
        if actions.dtype.kind not in "fiu":
            found = type(returned).__name__
        elif (
            actions.shape in (shape, (1, *shape))
            or (*actions.shape, 1) == shape
            or (actions.size,) == shape
        ):
            return actions.astype(float).reshape(shape)  # a copy: it may reuse its array
        raise ValueError(
            f"The policy's {self.name} returned {found}. Return only the actions, as a NumPy "
            f"array of shape {shape}."
        )


class Linear:
    """action = weights (flattened observation − mean) / std + bias."""

    def __init__(self, source: Any, name: str) -> None:
        given = dict(source) if isinstance(source, Mapping) else {"weights": source}
        if given.keys() - LINEAR_DEFAULTS.keys() != {"weights"}:
            raise ValueError(
                f"The {name} must have the key weights, and no others but mean, std and bias; "
                f"found {', '.join(map(str, given)) or 'none'}."
            )
        given = LINEAR_DEFAULTS | given  # in one order, for the digest
        with suppress(TypeError, ValueError):  # as_array says what is wrong
            given["std"] = np.where(np.isposinf(given["std"]), 0, given["std"])
        self.arrays = {key: as_array(f"`{key}` in the {name}", given[key]) for key in given}
        if (self.arrays["std"] < 0).any():
            raise ValueError(f"`std` in the {name} is negative. Give standard deviations.")
        self.name, self.digest = name, digest(*self.arrays.values())

    def on(self, observation_space: Any, action_space: Any) -> OnObservations:
        (m,), (n,) = action_space.shape, shapes(observation_space)[1]
        weights = self.arrays["weights"]
        if weights.ndim < 2 and 1 in (m, n) and weights.size == m * n:  # as .mat and .csv give it
            weights = weights.reshape(m, n)
        if weights.shape != (m, n):
            raise ValueError(
                f"The {self.name} have shape {weights.shape}, and the task needs {(m, n)}: actions "
                f"by observations. {'Transpose them.' if weights.shape == (n, m) else SAME_TASK}"
            )
        mean, std, bias = (
            as_vector(f"`{key}` in the {self.name}", self.arrays[key], size, per)
            for key, size, per in [
                ("mean", n, "entry of the observation"),
                ("std", n, "entry of the observation"),
                ("bias", m, "action"),
            ]
        )
        gain = weights / np.where(std < SMALLEST_STD, np.inf, std)
        flatten = flattened(observation_space)
        # Unlike a matrix product, this rounds each action alike whatever else is in the batch.
        return lambda batch: np.vecdot((flatten(batch) - mean)[:, None], gain) + bias


def _read_weights(path: Path) -> Any:
    kind = path.suffix.lower()
    if kind in (".npz", ".npy", ".mat"):
        return load(path)
    if kind not in TABLES:
        raise ValueError(
            f"The policy {path} must be a Stable-Baselines3 .zip, an .onnx file, or linear weights "
            "in .npz, .mat, .npy or .csv. Save it as one."
        )
    try:
        return read_matrix("weights", str(path), decimal=".")
    except ValueError:  # its remedies are keys of a study file
        raise ValueError(
            f"{path} is not a plain table of numbers. Save the weights with np.savetxt or np.save."
        ) from None


def _inherits(value: Any, package: str) -> bool:
    """Whether its class derives from one of this package, which is not imported to ask."""
    return any(base.__module__.split(".")[0] == package for base in type(value).__mro__)
