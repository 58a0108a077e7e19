"""A robot in a MuJoCo model file as an environment, with no class to write."""

import hashlib
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.spaces import Box

from pinklqr._numerics.arrays import Array, as_count
from pinklqr.envs import quietly

STEPS = 1000


def mjcf_env(file: str | PathLike[str], keyframe: str | None = None, frame_skip: int = 1) -> Any:
    """An MJCF model as a task that starts at a keyframe, with a time limit of 1,000 steps.

    Its actions are the controls, it observes its whole state, and it pays no reward.

    Parameters
    ----------
    file : path
    keyframe : str
        By default the first, or the model's own pose if it has none.
    frame_skip : int
        Steps of the simulator for which an action is held.

    Returns
    -------
    gymnasium.Env

    Examples
    --------
    >>> task = pl.GymTask(pl.mjcf_env("arm.xml", "home", 10), Q=1, R=1)  # doctest: +SKIP
    """
    return gymnasium.wrappers.TimeLimit(MjcfEnv(file, keyframe, frame_skip), STEPS)


class MjcfEnv(gymnasium.Env[Array, Array]):
    def __init__(self, file: str | PathLike[str], keyframe: str | None, frame_skip: int) -> None:
        if not (path := Path(file).expanduser()).is_file():
            raise ValueError(f"The model {file} is not a file. Give its path, with the suffix.")
        try:
            with quietly(with_mujoco=True):
                self.model = model = mujoco.MjModel.from_xml_path(str(path))
        except ValueError as error:
            raise ValueError(f"MuJoCo cannot read {file}: {' '.join(str(error).split())}") from None
        names = [model.key(i).name for i in range(model.nkey)]
        if keyframe is not None and keyframe not in names:
            raise ValueError(
                f"{file} has no keyframe {keyframe!r}. It has {', '.join(names) or 'none'}."
            )
        if not model.nu:
            raise ValueError(f"{file} has no actuator, and so no action.")
        self.data, self.key = mujoco.MjData(model), 0 if keyframe is None else names.index(keyframe)
        self.frame_skip = as_count("frame_skip", frame_skip, 1, 10_000)
        self.metadata = {"name": path.name, "render_modes": []}
        unbounded = np.array([-np.inf, np.inf])
        low, high = np.where(
            model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, unbounded
        ).T
        self.action_space = Box(low, high, dtype=np.float64)
        self.observation_space = Box(-np.inf, np.inf, self._observation().shape, np.float64)

    @property
    def digest(self) -> str:
        """Of the compiled model, and so of every file that it includes."""
        compiled = np.zeros(mujoco.mj_sizeModel(self.model), np.uint8)
        mujoco.mj_saveModel(self.model, None, compiled)
        return hashlib.sha256(compiled.data).hexdigest()

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        if self.model.nkey:
            mujoco.mj_resetDataKeyframe(self.model, self.data, self.key)
        mujoco.mj_forward(self.model, self.data)
        return self._observation(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self.data.ctrl = action
        mujoco.mj_step(self.model, self.data, self.frame_skip)
        return self._observation(), 0.0, False, False, {}

    def _observation(self) -> Array:
        return np.concatenate([self.data.qpos, self.data.qvel, self.data.act])
