"""Each kind of noise from its definition.

Additive noise is ε[t] = B[t] (std ∘ z[t]), where the channels of z are independent and have σ = 1.
B is the identity unless a guide mixes the channels. A schedule multiplies z[t], and a random scale
multiplies a whole episode by f, with ln f uniform. By kind, z is:

    white       independent samples of N(0, 1)
    gaussian    given by its covariance, its autocovariance or its spectrum
    ou          z[t] = (1 − θ dt) z[t−1] + √dt N(0, 1)
    colored     a buffer of `length` samples from `colorednoise`, drawn again when it is used up
    sinusoids   such a buffer of Σ_k √power_k (a_k cos + b_k sin)(2πkt / length), a, b ~ N(0, 1)

Parameter noise makes the gain K + Δ, with Δ ~ N(0, std²) drawn again every `hold` steps.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, gcd
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from pinklqr.audit.reference.problem import Array, StoredProblem


@dataclass(frozen=True)
class StoredNoise:
    """The noise that a file's JSON settings describe, over an episode of `steps` samples."""

    settings: dict[str, Any]
    steps: int

    def __getitem__(self, key: str) -> Any:
        return self.settings[key]

    def __contains__(self, key: str) -> bool:
        return key in self.settings

    def but(self, **changes: Any) -> Self:
        return type(self)(self.settings | changes, self.steps)

    def scaled(self, factor: float) -> Self:
        return self.but(sigma=(np.array(self["sigma"]) * factor).tolist())

    @property
    def is_additive(self) -> bool:
        return bool(self["kind"] != "parameter")

    @property
    def is_buffered(self) -> bool:
        return self["kind"] in ("colored", "sinusoids")

    @property
    def is_gaussian(self) -> bool:
        """A buffer that persists across episodes gives a mixture, and so does a random scale."""
        has_offsets = self.settings.get("run_on") and self.steps % self.length
        return self.is_additive and not (has_offsets or "random_scale" in self)

    @cached_property
    def rms_factor(self) -> float:
        """√E[f²], by quadrature over ln f."""
        if "random_scale" not in self:
            return 1.0
        nodes, weights = np.polynomial.legendre.leggauss(60)
        f = np.exp(np.interp(nodes, [-1, 1], np.log(self["random_scale"])))
        return float(np.sqrt(weights @ f**2 / 2))

    @property
    def is_constrained(self) -> bool:
        return "normals" in self.settings.get("guide", ())

    @property
    def length(self) -> int:
        return int(self.settings.get("length", self.steps))

    @property
    def hold(self) -> int:
        return int(min(self.settings.get("resample_every", self.steps), self.steps))

    @property
    def correlated_lags(self) -> float:
        """The lag from which samples are independent."""
        if "autocovariance" in self:
            return len(self["autocovariance"])
        return self.length if self.is_buffered else 1 if self["kind"] == "white" else np.inf

    @cached_property
    def schedule(self) -> Array:
        factors = self.settings.get("schedule", [1.0])
        return np.interp(np.linspace(0, 1, self.steps), np.linspace(0, 1, len(factors)), factors)

    def std(self, problem: StoredProblem) -> Array:
        """The factor on each channel of z, or on each entry of Δ (m, p)."""
        sigma, scale = self.rms_factor * np.array(self["sigma"]), problem.action_scale
        if "guide" in self:
            return sigma * np.ones(len(self["guide"]["mean"][0]))
        if self.is_additive:
            return sigma * scale
        return (sigma.T * scale).T.reshape(len(scale), -1) * problem.mask

    def mixing(self, problem: StoredProblem) -> Array | None:
        """B, (steps, m, channels), if there is a guide."""
        if self.is_constrained:
            raise NotImplementedError("the audit has no formula for noise under constraints")
        return mixing(self["guide"], problem.action_scale) if "guide" in self else None

    def covariance(self, t: Array, u: Array) -> Array:
        """E[z[t] z[u]], with a last axis of channels, which has length 1 if all are alike."""
        t, u = np.maximum(t, u), np.minimum(t, u)
        if "covariance" in self:
            covariance = self._given_covariance[t, u][..., None]
        else:
            covariance = self._episode_autocovariance[t - u]
        if self["kind"] == "ou" and not self["stationary"]:  # its variance builds up from zero
            growth = np.cumsum(self._decay ** (2.0 * np.arange(self.steps)))
            covariance = covariance * growth[u][..., None]
        if self.is_buffered:
            covariance = covariance * (1 - self._chance_of_new_draw(t, u))[..., None]
        if "schedule" in self:
            covariance = covariance * (self.schedule[t] * self.schedule[u])[..., None]
        return covariance

    def covariance_matrix(self) -> Array:
        """Of z over the episode, (channels, steps, steps)."""
        t = np.arange(self.steps)
        return self.covariance(t[:, None], t).T

    def action_covariance(self, problem: StoredProblem, t: Array, u: Array, action: int) -> Array:
        """E[ε[t] ε[u]] on one action."""
        channels, B = self.covariance(t, u) * self.std(problem) ** 2, self.mixing(problem)
        if B is None:
            return channels[..., action]
        return np.sum(B[t, action] * channels * B[u, action], axis=-1)

    def steady_state_autocovariance(self, lags: int) -> Array:
        """The average of E[z[t] z[t−k]] over unending time for k < lags, (lags, channels)."""
        if self.is_buffered:
            return self._autocovariance(lags) * (1 - np.arange(lags) / self.length)[:, None]
        return (self.but(stationary=True) if self["kind"] == "ou" else self)._autocovariance(lags)

    def power_spectrum(self, beta: float) -> Array:
        """E|DFT|² / length of one draw of the Timmer–König generator, per frequency."""
        frequency = np.fft.rfftfreq(self.length)
        lowest = frequency[frequency >= max(self["fmin"], 1 / self.length)][0]
        strongest = lowest if beta >= 0 else frequency[-1]
        amplitude = (np.maximum(frequency, lowest) / strongest) ** (-beta / 2)
        # The generator's normalisation leaves out the zero frequency, and halves Nyquist's.
        counted = amplitude[1:].copy()
        counted[-1] *= (1 + self.length % 2) / 2
        return amplitude**2 * self.length / (2 * np.sum(counted**2))

    def draw(self, problem: StoredProblem, rng: Generator, episodes: int) -> Array:
        """ε (episodes, steps, m), or for parameter noise Δ (episodes, draws, m, p)."""
        std, B = self.std(problem), self.mixing(problem)
        if not self.is_additive:
            return std * rng.standard_normal((episodes, ceil(self.steps / self.hold), *std.shape))
        if self.is_buffered:
            z = np.stack([self._draw_buffered(j, rng, episodes) for j in range(len(std))], axis=-1)
        else:
            z = rng.standard_normal((episodes, self.steps, len(std)))
        if self["kind"] == "ou":
            x = rng.standard_normal(z[:, 0].shape) * np.sqrt(self._autocovariance(1))
            x, theta, dt = x * self["stationary"], self["theta"], self["dt"]
            for t in range(self.steps):
                x = z[:, t] = x - theta * x * dt + np.sqrt(dt) * z[:, t]
        z = self._root @ z * std if self["kind"] == "gaussian" else z * std * self.schedule[:, None]
        if "random_scale" in self:
            low, high = self["random_scale"]
            z = z * low * (high / low) ** rng.random((episodes, 1, 1)) / self.rms_factor
        return z if B is None else np.einsum("tic,etc->eti", B, z)

    def numbers_per_draw(self, problem: StoredProblem) -> int:
        if not self.is_additive:
            return problem.mask.size * ceil(self.steps / self.hold)
        return len(problem.R) * (self.steps + 2 * self.settings.get("length", 0))

    def _draw_buffered(self, channel: int, rng: Generator, episodes: int) -> Array:
        from colorednoise import powerlaw_psd_gaussian

        # An episode starts wherever some number of earlier episodes has left the buffer.
        earlier = rng.integers(self.length, size=(episodes, 1)) * self["run_on"]
        first = earlier * self.steps % self.length
        shape = episodes, int(first.max() + self.steps - 1) // self.length + 1, self.length
        if self["kind"] == "sinusoids":
            powers, phases = self._sinusoids(np.arange(self.length))
            amplitudes = np.sqrt(powers[:, channel % powers.shape[1]])
            a, b = rng.standard_normal((2, *shape[:2], len(amplitudes))) * amplitudes
            buffers = a @ np.cos(phases) + b @ np.sin(phases)
        else:
            beta = np.take(self["beta"], channel, mode="wrap")
            buffers = powerlaw_psd_gaussian(beta, shape, self["fmin"], rng)
            if self["unit_variance"]:
                buffers /= np.sqrt(np.fft.irfft(self.power_spectrum(beta), self.length)[0])
        windows = sliding_window_view(buffers.reshape(episodes, -1), self.steps, axis=1)
        return windows[np.arange(episodes), first[:, 0]]

    def _sinusoids(self, t: Array) -> tuple[Array, Array]:
        """The power (sinusoids, channels) of those that have any, and their phases at t."""
        power = np.array(self["power"])
        present = np.flatnonzero(power.any(axis=1))
        return power[present], 2 * np.pi * np.outer(present, t) / self.length

    def _chance_of_new_draw(self, t: Array, u: Array) -> Array:
        """Between the steps u ≤ t. A buffer can end only at multiples of `spacing`."""
        spacing = gcd(self.steps, self.length) if self["run_on"] else self.length
        return np.minimum((t // spacing - u // spacing) * spacing / self.length, 1)

    def _autocovariance(self, lags: int) -> Array:
        """r(k) within one draw for k < lags, (lags, channels)."""
        k = np.arange(lags)
        if self["kind"] == "colored":
            spectra = [self.power_spectrum(beta) for beta in np.ravel(self["beta"])]
            r = np.fft.irfft(spectra, self.length)
            r = r / r[:, :1] if self["unit_variance"] else r
        elif self["kind"] == "sinusoids":
            powers, phases = self._sinusoids(k)
            r = powers.T @ np.cos(phases)
        elif self["kind"] == "ou":
            r = self["dt"] * self._decay**k / (1 - self._decay**2 if self["stationary"] else 1)
        elif "spectrum" in self:
            # 2 ∫ S(f) cos(2πfk) df over each straight piece of S, by parts.
            S, w = np.array(self["spectrum"]), 2 * np.pi * np.maximum(k, 1)
            f = np.linspace(0, 0.5, len(S))
            pieces = zip(np.diff(S) / np.diff(f), f, f[1:], strict=False)
            integral = sum(slope * (np.cos(w * b) - np.cos(w * a)) for slope, a, b in pieces) / w**2
            r = 2 * np.where(k, integral, np.trapezoid(S, f))
        elif self["kind"] in ("white", "gaussian"):
            r = np.array(self.settings.get("autocovariance", [1.0]))
        else:
            raise NotImplementedError(f"the audit has no formula for {self['kind']} noise")
        r = np.atleast_2d(r)[:, :lags].T
        return np.pad(r, ((0, lags - len(r)), (0, 0)))

    @property
    def _decay(self) -> float:
        return float(1 - self["theta"] * self["dt"])

    @cached_property
    def _episode_autocovariance(self) -> Array:
        return self._autocovariance(self.steps)

    @cached_property
    def _given_covariance(self) -> Array:
        return np.array(self["covariance"])

    @cached_property
    def _root(self) -> Array:
        values, vectors = np.linalg.eigh(self.covariance_matrix()[0])
        return vectors * np.sqrt(np.maximum(values, 0))


# A kernelised movement primitive by its dense formulas.
#
# With the demonstrations' mean μ and covariance Σ, the kernel 𝐊, the weights (λ, β) and γ = λ + β,
# an exploratory action ξ at step t commands the path
#
#     η = 𝐊 (𝐊 + γΣ)⁻¹ μ + (β/γ) P[:, t] ξ        P = 𝐊 − 𝐊 (𝐊 + γΣ)⁻¹ 𝐊 = 𝐊 (𝐊 + γΣ)⁻¹ γΣ


def posterior(guide: dict[str, Any]) -> tuple[Array, Array]:
    """The path for ξ = 0 without constraints (steps, d), and (β/γ) P, (steps, d, steps, d)."""
    from scipy.linalg import block_diag

    mean, beta, gamma = np.array(guide["mean"]), guide["weights"][1], sum(guide["weights"])
    time, d = np.linspace(0, 1, len(mean)), mean.shape[1]
    kernel = np.kron(np.exp(-guide["rate"] * np.subtract.outer(time, time) ** 2), np.eye(d))
    regulariser = gamma * (block_diag(*guide["cov"]) + 1e-12 * np.eye(mean.size))
    smoother = np.linalg.solve(kernel + regulariser, kernel).T
    P = beta / gamma * smoother @ regulariser
    return (smoother @ mean.ravel()).reshape(mean.shape), P.reshape(mean.shape * 2)


def mixing(guide: dict[str, Any], action_scale: Array) -> Array:
    """From ξ[t] to ε[t] without constraints: the tracking gain times (β/γ) P[t, t], (T+1, m, d)."""
    tracking_gain = np.reshape(guide["tracking_gain"], (len(action_scale), -1))
    return action_scale[:, None] * tracking_gain @ np.einsum("titj->tij", posterior(guide)[1])


def commanded_paths(guide: dict[str, Any], steps: Array, xis: Array) -> Array:
    """For each step and its ξ, the path nearest to η in the metric P⁻¹ with A path ≤ bounds.

    That is η − PAᵀν, where the multipliers ν ≥ 0 minimise ½ νᵀAPAᵀν − νᵀ(Aη − bounds).
    """
    from scipy.optimize import nnls

    (nominal, P), bounds = posterior(guide), np.array(guide["bounds"], dtype=float).ravel()
    A = np.kron(np.eye(len(nominal)), guide["normals"])[~np.isnan(bounds)]
    bounds, P_flat = bounds[~np.isnan(bounds)], P.reshape(nominal.size, -1)
    dual = A @ P_flat @ A.T
    root = np.linalg.cholesky(dual + 1e-10 * np.diag(np.diag(dual)) + 1e-14 * np.eye(len(A)))
    paths = []
    for t, xi in zip(steps, xis, strict=True):
        eta = (nominal + P[:, :, t] @ xi).ravel()
        nu, _ = nnls(root.T, np.linalg.solve(root, A @ eta - bounds), maxiter=50 * len(A))
        paths.append(eta - P_flat @ A.T @ nu)
    return np.reshape(paths, (-1, *nominal.shape))
