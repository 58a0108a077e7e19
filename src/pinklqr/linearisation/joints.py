"""The state of a MuJoCo model: each joint's position, then its rate, then any activations."""

from typing import Any

import mujoco
import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.linearisation.coordinates import DRY_FRICTION, Coordinates

TURNS = [" x turn", " y turn", " z turn"]
FREE, BALL = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_BALL)
SUFFIXES = {FREE: [" x", " y", " z", *TURNS], BALL: TURNS}


def physics(env: Any) -> tuple[Any, Any]:
    """MuJoCo's model and data, in Gymnasium's environments or in dm_control's."""
    if hasattr(getattr(env, "data", None), "qpos"):
        return env.model, env.data
    return env.physics.model.ptr, env.physics.data.ptr


class Joints(Coordinates):
    """MuJoCo's (qpos, qvel, act). In place of a unit quaternion stands the rotation vector of the
    `centre`, plus that of the turn from there. So no heading lies on the seam at ±π."""

    def __init__(self, env: Any) -> None:
        self.model = model = physics(env)[0]
        self.has_rotations, is_gymnasiums = model.nq > model.nv, model is getattr(env, "model", 0)
        is_plain = is_gymnasiums and not (self.has_rotations or model.na)
        super().__init__(_stacked if is_plain else self._get, self._set)
        self.resets = self.resets if is_gymnasiums else 512  # dm_control's take far longer
        self.has_dry_friction = bool(physics(env)[1].nf)
        self.identity = np.zeros(model.nq)
        self.identity[model.jnt_qposadr[model.jnt_type == FREE] + 3] = 1
        self.identity[model.jnt_qposadr[model.jnt_type == BALL]] = 1
        self.origin, self.offset = self.identity, np.zeros(model.nv)

    def _position(self, qpos: Array, origin: Array) -> Array:
        position = np.empty(self.model.nv)
        mujoco.mj_differentiatePos(self.model, position, 1.0, origin, qpos)
        return position

    def _qpos(self, state: Array) -> Array:
        qpos = self.origin.copy()
        mujoco.mj_integratePos(self.model, qpos, state[: self.model.nv] - self.offset, 1.0)
        return qpos

    def _get(self, env: Any) -> Array:
        data = physics(env)[1]
        position = self.offset + self._position(data.qpos, self.origin)
        return np.concatenate([position, data.qvel, data.act])

    def _set(self, env: Any, state: Array) -> None:
        (model, data), nv = physics(env), self.model.nv
        data.qpos, data.qvel, data.act = self._qpos(state), state[nv : 2 * nv], state[2 * nv :]
        data.qacc_warmstart = data.ctrl = 0  # so that a step does not depend on the one before
        mujoco.mj_forward(model, data)

    def absolute(self, state: Array) -> Array:
        return np.append(self._position(self._qpos(state), self.identity), state[self.model.nv :])

    def centre(self, absolute: Array, states: Array) -> Array:
        if not self.has_rotations:
            return states
        nv, configurations = self.model.nv, list(map(self._qpos, states))
        self.origin, self.offset = self.identity, np.zeros(nv)
        self.origin, self.offset = self._qpos(absolute), absolute[:nv].copy()
        states = states.copy()
        for state, qpos in zip(states, configurations, strict=True):
            state[:nv] = self.offset + self._position(qpos, self.origin)
        return states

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

    def ranges(self, state: Array) -> Array:
        model, ranges = self.model, np.outer([-1, 1], np.full(len(state), np.inf))
        for joint in np.flatnonzero(model.jnt_limited):
            first, (low, high) = model.jnt_dofadr[joint], model.jnt_range[joint]
            if model.jnt_type[joint] == BALL:  # the largest cube within its cone
                turns = state[first : first + 3]
                room = (high - np.linalg.norm(turns)) / np.sqrt(3)
                ranges[:, first : first + 3] = turns - room, turns + room
            else:
                ranges[:, first] = low, high
        limited = model.actuator_actlimited.astype(bool)
        last = model.actuator_actadr[limited] + model.actuator_actnum[limited] - 1
        ranges[:, 2 * model.nv + last] = model.actuator_actrange[limited].T
        return ranges

    def controls(self, env: Any) -> Array:
        model, ctrl = self.model, physics(env)[1].ctrl
        return np.where(model.actuator_ctrllimited, ctrl.clip(*model.actuator_ctrlrange.T), ctrl)

    def servos(self, env: Any) -> tuple[Array, Array]:
        """An actuator's force is gain · control + bias · (1, length, velocity)."""
        model, data = physics(env)
        gain, bias = model.actuator_gainprm[:, 0], model.actuator_biasprm
        gain = np.where(gain == 0, np.nan, gain)
        is_servo = (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE) & (bias[:, 1] != 0)
        is_servo &= model.actuator_dyntype != mujoco.mjtDyn.mjDYN_INTEGRATOR
        rest = -(bias[:, 0] + bias[:, 1] * data.actuator_length) / gain
        most = np.where(model.actuator_forcelimited, model.actuator_forcerange[:, 1], np.inf)
        for i in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT):
            if model.jnt_actfrclimited[joint := model.actuator_trnid[i, 0]]:
                at_joint = model.jnt_actfrcrange[joint, 1] / abs(model.actuator_gear[i, 0])
                most[i] = min(most[i], at_joint)
        return np.where(is_servo, rest, np.nan), np.abs(most / gain)

    def constrained(self, env: Any, controls: Array) -> Array:
        model, data = physics(env)
        data.ctrl = controls
        mujoco.mj_forward(model, data)
        return self._limited(
            data.actuator_force, data.qfrc_actuator[model.jnt_dofadr], data.ten_length
        )

    def constraint_ranges(self) -> Array:
        model = self.model
        return self._limited(model.actuator_forcerange, model.jnt_actfrcrange, model.tendon_range).T

    def _limited(self, actuators: Array, joints: Array, tendons: Array) -> Array:
        flags = (
            self.model.actuator_forcelimited,
            self.model.jnt_actfrclimited,
            self.model.tendon_limited,
        )
        return np.concatenate([actuators, joints, tendons])[np.concatenate(flags).astype(bool)]

    def in_contact(self, env: Any) -> bool:
        data = physics(env)[1]
        return bool(data.ncon and data.nefc > data.ne + data.nf + data.nl)

    def nonsmooth(self, env: Any) -> str:
        model, data = physics(env)
        if data.nefc > data.ne + data.nf:
            return "Contacts or joint stops act there, and a linear model cannot describe them."
        low, high = self.constraint_ranges()
        forces = self._limited(
            data.actuator_force, data.qfrc_actuator[model.jnt_dofadr], data.ten_length
        )
        if ((forces <= low) | (forces >= high)).any():
            return "An actuator is at its force limit there."
        return DRY_FRICTION if data.nf else ""


def _stacked(env: Any) -> Array:
    return np.concatenate((env.data.qpos, env.data.qvel))
