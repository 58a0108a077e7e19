"""A simulator near one point z = (s, a), over the coordinates that can move."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.envs.simulator import Simulator, Transition

DIFFERENCES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # as shares of the scale
SAMPLES = 200


@dataclass(frozen=True, eq=False)
class Linearisation:
    """`whole` is the simulator's state, of which `kept` are modelled. `scale` is a usual z."""

    simulator: Simulator
    whole: Array
    action: Array
    kept: Indices
    scale: Array

    @property
    def state(self) -> Array:
        return self.whole[self.kept]

    @cached_property
    def ranges(self) -> Array:
        """The joints' (low, high) as departures, (2, n)."""
        return self.simulator.coordinates.ranges(len(self.whole))[:, self.kept] - self.state

    def moved(self, dz: Array, base: Array | None = None) -> Self:
        """`base` is a whole state that supplies the coordinates that are left out."""
        n, whole = len(self.kept), (self.whole if base is None else base).copy()
        whole[self.kept] = self.state + dz[:n]
        return replace(self, whole=whole, action=self.action + dz[n:])

    def step(self, dz: Array, base: Array | None = None) -> Transition:
        """From z + dz. The next state is given as a departure from the point."""
        at = self.moved(dz, base)
        following = self.simulator.step(at.whole, at.action)
        return following._replace(state=following.state[self.kept] - self.state)

    def differences(self, share: float) -> Array:
        """[G H], (n, n+m), by central differences of this share of the scale."""
        nudges = np.diag(share * self.scale)
        columns = [self.step(dz).state - self.step(-dz).state for dz in nudges]
        return np.transpose(columns) / (2 * share * self.scale)

    @cached_property
    def jacobian(self) -> Array:
        units = self.scale / self.scale[: len(self.kept), None]
        return steadiest(lambda share: self.differences(share) * units, DIFFERENCES)[0] / units

    def samples(self, size: float = 1.0) -> Array:
        """Departures dz of this share of the scale, (SAMPLES, n+m)."""
        return (
            size
            * self.scale
            * np.random.default_rng(0).uniform(-1.7, 1.7, (SAMPLES, len(self.scale)))
        )

    def model_error(self, departures: Array, bases: Array | None = None) -> tuple[float, bool]:
        """How far the linear step misses from these dz, as a share of the change that it predicts,
        and whether anything touched."""
        n, real, touched = len(self.kept), [], False
        for i, dz in enumerate(departures):
            real.append(self.step(dz, None if bases is None else bases[i]).state)
            touched |= self.simulator.coordinates.touches(self.simulator.core)
        predicted, before = departures @ self.jacobian.T, departures[:, :n]
        size = np.sqrt(np.mean(predicted**2 + before**2, axis=0))
        size = np.where(size > 1e-6 * np.max(size / self.scale[:n]) * self.scale[:n], size, np.inf)
        missed, change = (np.linalg.norm(d / size) for d in (real - predicted, predicted - before))
        # A step that changes next to nothing is judged against the state itself.
        least = 1e-3 * np.linalg.norm(before / size)
        return float(np.nan_to_num(missed / (max(change, least) or 1.0), nan=np.inf)), touched


def steadiest(estimate: Callable[[float], Array], steps: tuple[float, ...]) -> tuple[Array, float]:
    """A derivative at the step where it changes least, between curvature and rounding, and that
    change. Richardson's extrapolation takes out the curvature. An entry below its change is 0."""
    found = np.array([estimate(step) for step in steps])
    changes = np.diff(found, axis=0)
    sizes = np.nan_to_num(np.abs(changes).reshape(len(changes), -1).max(axis=1), nan=np.inf)
    i = int(sizes.argmin())
    best = found[i + 1] + changes[i] / ((steps[i] / steps[i + 1]) ** 2 - 1)
    return np.where(np.abs(best) > np.abs(changes[i]), best, 0.0), float(sizes[i])
