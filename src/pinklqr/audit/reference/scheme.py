"""Each kind of noise from its definition. Colored noise is drawn by `colorednoise` itself."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from pinklqr.audit.reference.primitive import mixing
from pinklqr.audit.reference.problem import Array, StoredProblem


@dataclass(frozen=True)
class Scheme:
    """The noise that a file's JSON settings describe, over an episode of `steps` samples."""

    settings: dict[str, Any]
    steps: int

    def __getitem__(self, key: str) -> Any:
        return self.settings[key]

    def but(self, **changes: Any) -> Self:
        return type(self)(self.settings | changes, self.steps)

    def scaled(self, factor: float) -> Self:
        return self.but(sigma=(np.array(self["sigma"]) * factor).tolist())

    @property
    def is_additive(self) -> bool:
        return bool(self["kind"] != "parameter")

    @property
    def is_constrained(self) -> bool:
        return "normals" in self.settings.get("guide", ())

    def mixing(self, plant: StoredProblem) -> Array | None:
        """From the channels to the actions, (steps, m, channels), if there is a guide."""
        if self.is_constrained:
            raise NotImplementedError("the audit has no formula for noise under constraints")
        return mixing(self["guide"], plant.action_scale) if "guide" in self.settings else None

    def between(self, plant: StoredProblem, t: Array, u: Array, action: int) -> Array:
        """E[ε[t] ε[u]] on one action, for u ≤ t."""
        channels, mixed = self.covariance(t, u) * self.std(plant) ** 2, self.mixing(plant)
        if mixed is None:
            return channels[..., action]
        return np.sum(mixed[t, action] * channels * mixed[u, action], axis=-1)

    @property
    def is_buffered(self) -> bool:
        return self["kind"] in ("colored", "sinusoids")

    @property
    def is_gaussian(self) -> bool:
        """A buffer that runs on gives a mixture."""
        return self.is_additive and not (self.settings.get("run_on") and self.steps % self.length)

    @property
    def length(self) -> int:
        return int(self.settings.get("length", self.steps))

    @property
    def hold(self) -> int:
        return int(min(self.settings.get("resample_every", self.steps), self.steps))

    @property
    def reach(self) -> float:
        """The lag from which samples are independent."""
        if "autocovariance" in self.settings:
            return len(self["autocovariance"])
        return self.length if self.is_buffered else 1 if self["kind"] == "white" else np.inf

    def std(self, plant: StoredProblem) -> Array:
        """The factor on each channel's noise, or on each entry of Δ (m, p)."""
        sigma, scale = np.array(self["sigma"]), plant.action_scale
        if "guide" in self.settings:
            return sigma * np.ones(len(self["guide"]["mean"][0]))
        if self.is_additive:
            return sigma * scale
        return (sigma.T * scale).T.reshape(len(scale), -1) * plant.mask

    def covariance(self, t: Array, u: Array) -> Array:
        """E[z[t] z[u]] at σ = 1 for u ≤ t, with a last axis of one channel, or one per action."""
        if "covariance" in self.settings:
            found = self._table[t, u][..., None]
        else:
            found = self._episode_lags[t - u]
        if self["kind"] == "ou" and not self["stationary"]:
            found = found * np.cumsum(self._decay ** (2.0 * np.arange(self.steps)))[u][..., None]
        if self.is_buffered:
            found = found * (1 - self._chance_of_new_draw(t, u))[..., None]
        if "schedule" in self.settings:
            found = found * (self.schedule[t] * self.schedule[u])[..., None]
        return found

    def matrix(self, steps: int) -> Array:
        """The covariance of the first steps, (channels, steps, steps)."""
        t = np.arange(steps)
        return self.covariance(np.maximum.outer(t, t), np.minimum.outer(t, t)).T

    def long_run_lags(self, count: int) -> Array:
        """The average of E[z[t] z[t−k]] over unending time, (count, channels)."""
        if self.is_buffered:
            return self._lags(count) * (1 - np.arange(count) / self.length)[:, None]
        return (self.but(stationary=True) if self["kind"] == "ou" else self)._lags(count)

    def power_spectrum(self, beta: float) -> Array:
        """E|DFT|² / length of one draw of the Timmer–König generator, per frequency."""
        frequency = np.fft.rfftfreq(self.length)
        lowest = frequency[frequency >= max(self["fmin"], 1 / self.length)][0]
        reference = lowest if beta >= 0 else frequency[-1]
        amplitude = (np.maximum(frequency, lowest) / reference) ** (-beta / 2)
        counted = amplitude[1:].copy()
        counted[-1] *= (1 + self.length % 2) / 2
        return amplitude**2 * self.length / (2 * np.sum(counted**2))

    def draw(self, plant: StoredProblem, rng: Generator, episodes: int) -> Array:
        """ε (episodes, steps, m), or for parameter noise Δ (episodes, draws, m, p)."""
        std, mixed = self.std(plant), self.mixing(plant)
        m = len(std)
        if not self.is_additive:
            return std * rng.standard_normal((episodes, -(-self.steps // self.hold), *std.shape))
        if self.is_buffered:
            z = np.stack([self._buffered(j, rng, episodes) for j in range(m)], axis=-1)
        else:
            z = rng.standard_normal((episodes, self.steps, m))
        if self["kind"] == "gaussian":
            z = self._root @ z * std
        if self["kind"] == "ou":
            x = rng.standard_normal((episodes, m)) * np.sqrt(self._lags(1)) * self["stationary"]
            for t in range(self.steps):
                x = z[:, t] = x - self["theta"] * x * self["dt"] + np.sqrt(self["dt"]) * z[:, t]
        z = z if self["kind"] == "gaussian" else z * std * self.schedule[:, None]
        return z if mixed is None else np.einsum("tic,etc->eti", mixed, z)

    def numbers_per_draw(self, plant: StoredProblem) -> int:
        if not self.is_additive:
            return plant.mask.size * -(-self.steps // self.hold)
        return len(plant.R) * (self.steps + 2 * self.settings.get("length", 0))

    def _buffered(self, action: int, rng: Generator, episodes: int) -> Array:
        from colorednoise import powerlaw_psd_gaussian

        # An episode starts wherever some earlier number of episodes has left the buffer.
        earlier = rng.integers(self.length, size=(episodes, 1)) * self["run_on"]
        where = earlier * self.steps % self.length + np.arange(self.steps)
        shape = episodes, int(where.max()) // self.length + 1, self.length
        if self["kind"] == "sinusoids":
            powers, angles = self._sinusoids(np.arange(self.length))
            size = np.sqrt(powers[:, action % powers.shape[1]])
            a, b = rng.standard_normal((2, *shape[:2], len(size))) * size
            stream = a @ np.cos(angles) + b @ np.sin(angles)
        else:
            beta = np.take(self["beta"], action, mode="wrap")
            variance = np.fft.irfft(self.power_spectrum(beta), self.length)[0]
            stream = powerlaw_psd_gaussian(beta, shape, self["fmin"], rng)
            stream /= np.sqrt(variance) ** self["unit_variance"]
        return np.take_along_axis(stream.reshape(episodes, -1), where, 1)

    def _sinusoids(self, steps: Array) -> tuple[Array, Array]:
        """The power (sinusoids, channels) of those that have any, and their phase per step."""
        power = np.array(self["power"])
        present = np.flatnonzero(power.any(axis=1))
        return power[present], 2 * np.pi * np.outer(present, steps) / self.length

    def _chance_of_new_draw(self, t: Array, u: Array) -> Array:
        spacing = gcd(self.steps, self.length) if self["run_on"] else self.length
        return np.minimum((t // spacing - u // spacing) * spacing / self.length, 1)

    def _lags(self, count: int) -> Array:
        """r(k) for k < count, within one draw, (count, channels)."""
        k = np.arange(count)
        if self["kind"] == "colored":
            columns = []
            for beta in np.ravel(self["beta"]):
                r = np.fft.irfft(self.power_spectrum(beta), self.length)
                columns.append(r[:count] / (r[0] if self["unit_variance"] else 1))
        elif self["kind"] == "sinusoids":
            powers, angles = self._sinusoids(k)
            columns = list(powers.T @ np.cos(angles))
        elif self["kind"] == "ou":
            steady = 1 / (1 - self._decay**2) if self["stationary"] else 1
            columns = [self["dt"] * steady * self._decay**k]
        elif "spectrum" in self.settings:
            # 2 ∫ S(f) cos(2πfk) df over each straight piece, by parts.
            S, w = np.array(self["spectrum"]), 2 * np.pi * np.maximum(k, 1)
            f = np.linspace(0, 0.5, len(S))
            pieces = zip(np.diff(S) / np.diff(f), f, f[1:], strict=False)
            r = sum(slope * (np.cos(w * b) - np.cos(w * a)) for slope, a, b in pieces) * 2 / w**2
            columns = [np.where(k, r, 2 * np.trapezoid(S, f))]
        elif self["kind"] in ("white", "gaussian"):
            columns = [np.array(self.settings.get("autocovariance", [1.0]))[:count]]
        else:
            raise NotImplementedError(f"the audit has no formula for {self['kind']} noise")
        return np.transpose([np.pad(r, (0, count - len(r))) for r in columns])

    @property
    def _decay(self) -> float:
        return float(1 - self["theta"] * self["dt"])

    @cached_property
    def _episode_lags(self) -> Array:
        return self._lags(self.steps)

    @cached_property
    def _table(self) -> Array:
        return np.array(self["covariance"])

    @cached_property
    def _root(self) -> Array:
        values, vectors = np.linalg.eigh(self.matrix(self.steps)[0])
        return vectors * np.sqrt(np.maximum(values, 0))

    @cached_property
    def schedule(self) -> Array:
        factors = self.settings.get("schedule", [1.0])
        return np.interp(np.linspace(0, 1, self.steps), np.linspace(0, 1, len(factors)), factors)
