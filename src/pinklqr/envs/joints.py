"""The state of a MuJoCo model: each joint's position, then its rate, then any activations."""

from typing import Any

import mujoco
import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.coordinates import Coordinates

TURNS = [" x turn", " y turn", " z turn"]
FREE, BALL = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_BALL)
SUFFIXES = {FREE: [" x", " y", " z", *TURNS], BALL: TURNS}


class Joints(Coordinates):
    """MuJoCo's (qpos, qvel, act), with a rotation vector in place of each unit quaternion."""

    def __init__(self, model: Any) -> None:
        super().__init__(self._get if model.nq > model.nv or model.na else _stacked, self._set)
        self.model, self.origin = model, np.zeros(model.nq)
        self.origin[model.jnt_qposadr[model.jnt_type == FREE] + 3] = 1
        self.origin[model.jnt_qposadr[model.jnt_type == BALL]] = 1

    def _get(self, env: Any) -> Array:
        position = np.empty(self.model.nv)
        mujoco.mj_differentiatePos(self.model, position, 1.0, self.origin, env.data.qpos)
        return np.concatenate([position, env.data.qvel, env.data.act])

    def _set(self, env: Any, state: Array) -> None:
        data, nv = env.data, self.model.nv
        data.qpos, data.qvel, data.act = self.origin, state[nv : 2 * nv], state[2 * nv :]
        mujoco.mj_integratePos(env.model, data.qpos, state[:nv], 1.0)
        data.qacc_warmstart = data.ctrl = 0  # so that a step does not depend on the one before
        mujoco.mj_forward(env.model, data)

    def names(self, size: int) -> list[str]:
        joints = map(self.model.joint, range(self.model.njnt))
        positions = [
            f"{joint.name or f'joint {joint.id}'}{suffix}"
            for joint in joints
            for suffix in SUFFIXES.get(int(joint.type[0]), [""])
        ]
        activations = [f"activation {i + 1}" for i in range(self.model.na)]
        return [*positions, *(f"{name} rate" for name in positions), *activations]

    def action_names(self, size: int) -> list[str]:
        names = [self.model.actuator(i).name for i in range(self.model.nu)]
        return names if len(names) == size and all(names) else super().action_names(size)

    def ranges(self, size: int) -> Array:
        model, ranges = self.model, super().ranges(size)
        limited = model.jnt_limited.astype(bool) & ~np.isin(model.jnt_type, list(SUFFIXES))
        ranges[:, model.jnt_dofadr[limited]] = model.jnt_range[limited].T
        return ranges

    def in_contact(self, env: Any) -> bool:
        return bool(env.data.ncon or env.data.nl)


def _stacked(env: Any) -> Array:
    return np.concatenate((env.data.qpos, env.data.qvel))
