"""The policy of a Stable-Baselines3 model, and its VecNormalize statistics.

The algorithm's own `load` would unpickle its noise and schedules, allocate its replay buffer and
reseed the global generators. So only the policy's network is built.
"""

import glob
import json
import pickle
import re
from base64 import b64decode
from collections.abc import Callable
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, Literal
from zipfile import ZipFile

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.stable_baselines3 import library
from pinklqr.policies import (
    SAME_TASK,
    OnObservations,
    Statistics,
    describe,
    entries,
    layout,
    network_inputs,
    shapes,
)

NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")
LAST_OBSERVATIONS = ("_last_obs", "_last_original_obs")
LAST_EPISODES, SHORTFALL = 10, 0.02  # of training, and of their gain over no policy
GIVE_STATISTICS = "Give their file with --vec-normalize, or vec_normalize= in Python"


class TrainedModel:
    """A copy of the policy as it is now, on the CPU and without optimisers."""

    digest = None

    def __init__(self, source: Any, vec_normalize: Any) -> None:
        saved = isinstance(source, Path)
        label = source.name if saved else "model"
        library(f"The policy {label}")
        data, weights = _read(source) if saved else (vars(source), source.policy.state_dict())
        if _is_recurrent(weights):
            raise ValueError(
                f"{label} is recurrent. In Python, give an object that carries its state from call "
                "to call, and clears it in reset()."
            )
        algorithm = _algorithm(data, label)
        self.network = _network(data, weights, label)
        self.has_own_statistics = vec_normalize is None
        if vec_normalize is None and not saved:
            vec_normalize = source.get_vec_normalize_env()
        if vec_normalize is None and saved and not _was_not_normalised(data):
            vec_normalize = _zoo_statistics(source)
        if vec_normalize is None and _was_normalised(data):
            raise ValueError(
                f"{label} was trained under VecNormalize, and needs its statistics. "
                f"{GIVE_STATISTICS}: False if only rewards were normalised."
            )
        if vec_normalize is None and saved and "train_freq" in data:
            for found in sorted(source.parent.glob("*[vV]ec*[nN]orm*.pkl"))[:1]:
                raise ValueError(
                    f"{label} may need the statistics in {found}. {GIVE_STATISTICS}: "
                    "False if it does not."
                )
        self.statistics, note = read_statistics(vec_normalize)
        self.name, self.clips_once = f"{label} ({algorithm}{note})", "train_freq" not in data
        self.label, self.last_returns = label, None
        if vec_normalize is None and saved and _may_have_been_normalised(data):
            episodes = list(data.get("ep_info_buffer") or ())[-LAST_EPISODES:]
            self.last_returns = np.array([episode["r"] for episode in episodes], float)

    def require_known_return(self, returns: Callable[[bool], Array]) -> None:
        """Where the file cannot tell whether it needs statistics, the policy must earn without them
        what it did at the end of its training, and that must take some skill."""
        if (stored := self.last_returns) is None:
            return

        def exceeds(other: Array, errors: float) -> bool:
            variance = sum(sample.var(ddof=1) / len(sample) for sample in (stored, other))
            return bool(stored.mean() - other.mean() > errors * np.sqrt(variance))

        if len(stored) < 3 or not exceeds(idle := returns(False), 3):
            cause = "Its file does not tell, and neither do the returns stored in it."
        elif exceeds(measured := returns(True), 2) and (
            stored.mean() - measured.mean() > SHORTFALL * (stored.mean() - idle.mean())
        ):
            cause = f"It returns {measured.mean():.4g} here, and {stored.mean():.4g} in training."
        else:
            self.last_returns = None
            return
        raise ValueError(
            f"{self.label} may have been trained under VecNormalize, and need its statistics. "
            f"{cause} {GIVE_STATISTICS}: False if it was not."
        )

    def on(self, observation_space: Any, action_space: Any) -> OnObservations:
        import torch

        network, space = self.network, observation_space
        wanted, own = layout(network.observation_space), network.action_space
        if wanted != layout(space) and wanted != {None: shapes(space)[1]}:
            raise ValueError(
                f"{self.name} takes observations of shape {describe(wanted)}, and the task's have "
                f"{describe(layout(space))}. {SAME_TASK}"
            )
        low, high = own.low.astype(float).ravel(), own.high.astype(float).ravel()
        if low.shape != action_space.shape or not np.allclose(
            [low, high], [action_space.low, action_space.high]
        ):
            raise ValueError(
                f"{self.name} acts in {own}, and the task in {action_space}. {SAME_TASK}"
            )
        inputs = network_inputs(space, wanted, self.statistics, self.has_own_statistics)
        stacks = dict(zip(wanted, inputs, strict=True))
        middle, half = ((high + low) / 2, (high - low) / 2) if network.squash_output else (0, 1)

        def act(batch: list[Any]) -> Array:
            # `predict` would set the mode of every layer again, and clip.
            given = {key: torch.from_numpy(stack(batch)) for key, stack in stacks.items()}
            with torch.inference_mode():
                actions = network._predict(given.get(None, given), deterministic=True)
            return middle + half * actions.numpy().astype(float)

        return act


def read_statistics(source: Any) -> tuple[Statistics, str]:
    """A copy of the statistics of a VecNormalize or its pickle, and words for the policy's name."""
    if source is None or source is False:
        return {}, ""
    library("A VecNormalize")
    from stable_baselines3.common.vec_env import VecNormalize

    label, remedy = "VecNormalize", "Give one, or the .pkl file that its `save` wrote."
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        if not path.is_file():
            raise ValueError(f"The statistics {path} are not a file. Check the path.")
        try:
            label, source = path.name, _unpickled(path.read_bytes())
        except Exception as error:  # a pickle can raise anything
            raise _unreadable(path, "VecNormalize", error) from None
    if not isinstance(source, VecNormalize):
        raise ValueError(f"Found {type(source).__name__} in place of a VecNormalize. {remedy}")
    moments = source.obs_rms if source.norm_obs else {}
    return {
        key: (rms.mean.copy(), np.sqrt(rms.var + source.epsilon), source.clip_obs)
        for key, rms in _by_key(moments).items()
    }, f", with {label}"


def _read(path: Path) -> tuple[dict[str, Any], Any]:
    """The saved attributes, of which most stay pickled, and the policy's weights."""
    import torch

    try:
        with ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
            weights = torch.load(BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        if not _is_recurrent(weights):  # which is refused, whether sb3-contrib is there or not
            for key in (*NEEDED, *LAST_OBSERVATIONS, "ep_info_buffer"):
                if ":serialized:" in (data.get(key) or ()):
                    data[key] = _unpickled(b64decode(data[key][":serialized:"]))
    except Exception as error:
        raise _unreadable(path, "Stable-Baselines3 model", error) from None
    return data, weights


def _is_recurrent(weights: Any) -> bool:
    return any(name.startswith("lstm_actor.") for name in weights)


def _unpickled(data: bytes) -> Any:
    """With Gymnasium's spaces in place of gym's, under which RL Zoo's agents were saved."""

    class WithoutGym(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module == "gym.utils.seeding":  # a space's generator, which a policy does not use
                return lambda *_: np.random.default_rng()
            return super().find_class(re.sub(r"^gym\.spaces", "gymnasium.spaces", module), name)

    return WithoutGym(BytesIO(data)).load()


def _unreadable(path: Path, what: str, error: Exception) -> ValueError:
    if isinstance(error, ImportError | AttributeError):
        return ValueError(
            f"{path} needs code that cannot be imported: {error}. Install it, or put it on "
            "PYTHONPATH."
        )
    return ValueError(f"{path} is not a readable {what}. Write it again with its `save`.")


def _algorithm(data: dict[str, Any], label: str) -> str:
    """A zip does not name it, but each has settings of its own."""
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.sac.policies import SACPolicy
    from stable_baselines3.td3.policies import TD3Policy

    policy = data["policy_class"]
    if not hasattr(data["action_space"], "low"):
        raise ValueError(f"{label} acts in {data['action_space']}. The actions must be a Box.")
    if issubclass(policy, SACPolicy):
        return "SAC"
    if any(kind.__name__ == "TQCPolicy" for kind in policy.__mro__):
        return "TQC"
    if issubclass(policy, TD3Policy):
        return "DDPG" if data["target_noise_clip"] == 0 and data["policy_delay"] == 1 else "TD3"
    if issubclass(policy, ActorCriticPolicy):
        return "PPO" if "clip_range" in data else "TRPO" if "cg_max_steps" in data else "A2C"
    raise ValueError(
        f"{label} has a {policy.__name__}, and is not of PPO, A2C, SAC, TQC, TD3 or DDPG. In "
        "Python, give a function: lambda x: model.predict(x, deterministic=True)[0]"
    )


def _network(data: dict[str, Any], weights: Any, label: str) -> Any:
    import torch

    options = data["policy_kwargs"] | {"optimizer_class": _nothing}
    # What the library's own `load` makes of files from before its release 2.0.
    options.pop("device", None)
    if isinstance(layers := options.get("net_arch"), list) and dict in map(type, layers[:1]):
        options["net_arch"] = layers[0]
    if "train_freq" not in data:  # on-policy algorithms pass it apart
        options["use_sde"] = data["use_sde"]
    spaces = data["observation_space"], data["action_space"]
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            network = data["policy_class"](*spaces, _nothing, **options)
        shared = {name: w for name, w in weights.items() if name.startswith("features_extractor.")}
        aliases = {side + name: w for name, w in shared.items() for side in ("pi_", "vf_")}
        network.load_state_dict(aliases | weights if "train_freq" not in data else weights)
    except (TypeError, RuntimeError, AssertionError) as error:
        raise ValueError(
            f"The network of {label} cannot be rebuilt from its settings. Use the release of "
            f"Stable-Baselines3 that saved it, or give a function. ({' '.join(str(error).split())})"
        ) from None
    return network.eval()


def _nothing(*_: Any, **__: Any) -> None:
    """For the learning rate and the optimiser, whose first use imports PyTorch's compiler."""


def _was_normalised(data: dict[str, Any]) -> bool:
    """Whether the last observations of training show a VecNormalize, which gives float32.

    On-policy algorithms keep an original observation only under one. Off-policy ones keep one
    anyway, so that it shows only by a changed type, or by a value out of bounds.
    """
    seen, original = (data.get(key) for key in LAST_OBSERVATIONS)
    on_policy, space = "train_freq" not in data, data["observation_space"]
    if original is None or seen is None:
        return on_policy and original is not None
    for key, last in _by_key(seen).items():
        raw, box = _by_key(original)[key], entries(space).get(key, space)
        if last.dtype == np.float32 and (
            on_policy or raw.dtype != last.dtype or (_within(raw, box) and not _within(last, box))
        ):
            return True
    return False


def _may_have_been_normalised(data: dict[str, Any]) -> bool:
    """Whether `_was_normalised` is blind: off-policy, trained, and on observations in float32."""
    seen = data.get("_last_obs")
    if "train_freq" not in data or seen is None:
        return False
    return any(last.dtype == np.float32 for last in _by_key(seen).values())


def _was_not_normalised(data: dict[str, Any]) -> bool:
    is_trained = data.get("_last_obs") is not None
    return is_trained and not (_was_normalised(data) or _may_have_been_normalised(data))


def _zoo_statistics(path: Path) -> Path | Literal[False] | None:
    """Their file in RL Zoo's folder, False if its settings have none, or None if it is no such."""
    is_checkpoint = path.stem == "best_model" or path.stem.startswith("rl_model_")
    folder = "*" if is_checkpoint else glob.escape(path.stem)
    if len(found := list(path.parent.glob(f"{folder}/vecnormalize.pkl"))) == 1:
        return found[0]
    settings = [file.read_bytes() for file in path.parent.glob(f"{folder}/config.yml")]
    is_zoo = len(settings) == 1 and b"n_timesteps" in settings[0]
    return False if is_zoo and b"normalize" not in settings[0] else None


def _within(values: Array, box: Any) -> bool:
    return bool(np.all((box.low <= values) & (values <= box.high)))


def _by_key(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {None: value}
