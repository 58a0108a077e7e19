"""The interface of a noise, and what all additive noises share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import cycle, islice
from math import gcd, isqrt
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import (
    Array,
    Indices,
    as_array,
    as_count,
    as_flag,
    as_number,
    as_vector,
)
from pinklqr._numerics.display import briefly
from pinklqr.noise.covariance import Covariance, Mixture, Term
from pinklqr.noise.episode import EpisodeLike
from pinklqr.noise.guide import Guide
from pinklqr.noise.primitive import MovementPrimitive

PerAction = float | Sequence[float] | Array

LARGEST = 1e150  # the square of a σ must be finite
WIDEST = 1e6  # of the factors of a random scale


@dataclass(frozen=True, eq=False, repr=False)
class Noise(ABC):
    """An exploration scheme: the ε[t] that is added to the action, proportional to `sigma`.

    To use one, `draw` a batch of episodes and then ask for the `perturbation` at each step.
    """

    # The field that sets the noise's character, with the range that studies sweep by default.
    shape_range: ClassVar[dict[str, tuple[float, float]]] = {}

    def __repr__(self) -> str:
        """σ, the field in `shape_range`, and any other that differs from its default."""
        always = {*self.shape_range, "sigma"}
        defaults: Any = {
            f.name: f.default for f in sorted(fields(self), key=lambda f: bool(f.kw_only))
        }
        changed = {k for k, v in defaults.items() if not np.array_equal(getattr(self, k), v)}
        return briefly(self, *(name for name in defaults if name in always | changed))

    @property
    def scale(self) -> Array:
        """`sigma` as an array. Each model declares that field, to place it among its arguments."""
        return np.asarray(vars(self)["sigma"], dtype=float)

    @property
    def is_gaussian(self) -> bool:
        """Whether it leaves states and actions Gaussian, given the offset into a buffer."""
        return False

    def with_fields(self, **values: Any) -> Self:
        """A copy with these arguments changed. Every noise model has it."""
        return replace(self, **values)

    def scaled(self, factor: float) -> Self:
        """A copy with σ times `factor`. Every noise model has it."""
        return self.with_fields(sigma=self.scale * factor)

    def at_unit_variance(self) -> Self | None:
        """The variant whose variance is exactly σ², if the model has one and this is not it."""
        return None

    @abstractmethod
    def label(self) -> str:
        """A few words that name it in a message, without σ."""

    @abstractmethod
    def check(self, episode: EpisodeLike) -> None:
        """Raise ValueError if the model does not fit such an episode."""

    @abstractmethod
    def draw(self, episode: EpisodeLike, rng: Generator, episodes: int) -> Array:
        """All the randomness of the noise, with one entry per episode along the first axis."""

    @abstractmethod
    def draw_size(self, episode: EpisodeLike) -> int:
        """About how many numbers `draw` handles per episode."""

    @abstractmethod
    def perturbation(self, draws: Array, t: int, outputs: Array) -> Array:
        """ε[t], (m, episodes), given the draws and the policy's inputs (p, episodes)."""

    def _store(self, **values: Any) -> None:
        """Replace fields by their checked form, once, at construction."""
        for name, value in values.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True, eq=False, repr=False)
class AdditiveNoise(Noise):
    """ε[t] = mixing[t] (action_scale · σ · z[t]), where the channels of z are independent.

    A model supplies z: `unit_covariance`, `unit_draw` and `unit_steady_state`. The mixing is the
    `schedule`, whose factors are spaced evenly from t = 0 to T and interpolated linearly. With a
    `guide`, z has a channel for each of its outputs, and the guide also maps them to actions.

    With a `random_scale`, each episode's ε is also multiplied by one log-uniform factor f.
    """

    schedule: Sequence[float] | Array | None = field(default=None, kw_only=True)
    random_scale: Sequence[float] | Array | None = field(default=None, kw_only=True)
    guide: Guide | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._store(sigma=per_action("sigma", vars(self)["sigma"], low=0))
        if self.schedule is not None:
            factors = as_array("schedule", self.schedule)
            if factors.ndim != 1 or (factors < 0).any():
                raise ValueError("schedule must be a list of factors, none of them negative.")
            as_number("Each factor of the schedule", factors.max(), 0, LARGEST)
            self._store(schedule=tuple(factors.tolist()))
        if self.random_scale is not None:
            ends = as_array("random_scale", self.random_scale)
            if ends.shape != (2,) or not 1 / WIDEST <= ends[0] < ends[1] <= WIDEST:
                raise ValueError(
                    f"random_scale must be two factors (low, high), with {1 / WIDEST:g} ≤ low < "
                    f"high ≤ {WIDEST:g}, such as (0.1, 1). A fixed factor belongs in sigma."
                )
            self._store(random_scale=tuple(ends.tolist()))

    @abstractmethod
    def unit_covariance(self, steps: int) -> Covariance:
        """The covariance of z over an episode, as a batch of one."""

    @abstractmethod
    def unit_draw(self, rng: Generator, episodes: int, steps: int, channels: int) -> Array:
        """Samples of z, (episodes, steps, channels)."""

    @abstractmethod
    def unit_steady_state(self, lags: int) -> Array:
        """E[z[t] z[t−k]] in the steady state, averaged over t: (≤ lags, channels), zero beyond."""

    def unit_mixture(self, steps: int) -> Mixture:
        """z as a mixture of Gaussians, by default of one."""
        return Mixture(self.unit_covariance(steps), np.ones(steps), np.arange(0), np.ones(1))

    @property
    def is_constrained(self) -> bool:
        """Whether a guide's constraints make ε nonlinear in z."""
        return bool(self.guide and self.guide.primitive.constraints)

    @property
    def is_gaussian(self) -> bool:
        return not self.is_constrained and self.random_scale is None

    def scale_moment(self, power: int) -> float:
        """E[fᵖ] = (highᵖ − lowᵖ) / (p ln(high / low)), or 1 without a `random_scale`."""
        if self.random_scale is None:
            return 1.0
        low, high = self.random_scale
        width = power * np.log1p((high - low) / low)
        return float(low**power * np.expm1(width) / width)

    @property
    def rms_scale(self) -> Array:
        """σ √E[f²], the root mean square of σ over episodes."""
        return self.scale * self.scale_moment(2) ** 0.5

    def channels(self, episode: EpisodeLike) -> int:
        return self.guide.primitive.outputs if self.guide else len(episode.action_scale)

    def amplitude(self, episode: EpisodeLike) -> Array:
        """action_scale · σ, (channels,). A guide applies action_scale itself."""
        sigma = self._per_channel("sigma", self.scale, episode)
        return sigma if self.guide else episode.action_scale * sigma

    def mixing(self, episode: EpisodeLike) -> Array | None:
        """What multiplies z at each step: factors (T+1,), matrices (T+1, m, channels) or None."""
        if self.guide is None:
            return None if self.schedule is None else self._schedule_over(episode.steps)
        mixing = self.guide.onto_actions(episode) @ self.guide.primitive.gain
        return mixing * self._schedule_over(episode.steps)[:, None, None]

    def covariance_over(self, episode: EpisodeLike) -> Covariance:
        """The covariance of ε over an episode, as a batch of one."""
        unit = self.unit_covariance(episode.steps)
        return self._scaled_and_mixed(unit, episode, self.scale_moment(2) ** 0.5)

    def mixture_over(self, episode: EpisodeLike) -> Mixture:
        """ε over an episode at f = 1, as a mixture of Gaussians."""
        unit = self.unit_mixture(episode.steps)
        return unit._replace(within=self._scaled_and_mixed(unit.within, episode))

    def steady_state(self, episode: EpisodeLike, lags: int) -> Array:
        """E[ε_j[t] ε_j[t−k]] in the steady state, averaged over t: (≤ lags, m), zero beyond."""
        if self.mixing(episode) is not None:
            raise ValueError(
                "Noise that follows a schedule or a guide has no steady state. Drop it."
            )
        return self.unit_steady_state(lags) * self.amplitude(episode) ** 2 * self.scale_moment(2)

    def check(self, episode: EpisodeLike) -> None:
        for name, value in vars(self).items():
            if isinstance(value, tuple) and name not in ("schedule", "random_scale"):
                self._per_channel(name, value, episode)
        if self.guide:
            self.guide.onto_actions(episode)

    def draw(self, episode: EpisodeLike, rng: Generator, episodes: int) -> Array:
        """ε, (episodes, T+1, m)."""
        if self.guide and self.is_constrained:
            moved = self.guide.primitive.departures(self.channel_draw(episode, rng, episodes))
            return moved @ self.guide.onto_actions(episode).T
        samples, mixing = self._unmixed_draw(episode, rng, episodes), self.mixing(episode)
        if mixing is None:
            return samples
        if mixing.ndim == 3:
            return np.einsum("tij,etj->eti", mixing, samples)
        return samples * mixing[:, None]

    def channel_draw(self, episode: EpisodeLike, rng: Generator, episodes: int) -> Array:
        """The noise before any guide, (episodes, T+1, channels)."""
        schedule = self._schedule_over(episode.steps)[:, None]
        return self._unmixed_draw(episode, rng, episodes) * schedule

    def _unmixed_draw(self, episode: EpisodeLike, rng: Generator, episodes: int) -> Array:
        samples = self.unit_draw(rng, episodes, episode.steps, self.channels(episode))
        samples *= self.amplitude(episode).astype(samples.dtype)
        if self.random_scale is not None:
            samples *= self.factors(rng, episodes)[:, None, None]
        return samples

    def factors(self, rng: Generator, episodes: int) -> Array:
        """f, (episodes,)."""
        if self.random_scale is None:
            return np.ones(episodes)
        low, high = np.log(self.random_scale)
        return np.exp(rng.uniform(low, high, episodes))

    def draw_size(self, episode: EpisodeLike) -> int:
        return episode.steps * self.channels(episode)

    def perturbation(self, draws: Array, t: int, outputs: Array) -> Array:
        return draws[:, t].T

    def _per_channel(self, name: str, value: ArrayLike, episode: EpisodeLike) -> Array:
        return as_vector(name, value, self.channels(episode), "output" if self.guide else "action")

    def _schedule_over(self, steps: int) -> Array:
        factors = [1.0] if self.schedule is None else self.schedule
        return np.interp(np.linspace(0, len(factors) - 1, steps), range(len(factors)), factors)

    def _scaled_and_mixed(self, unit: Covariance, episode: EpisodeLike, f: float = 1) -> Covariance:
        scaled, mixing = unit.scaled(f * self.amplitude(episode)[None]), self.mixing(episode)
        return scaled if mixing is None else scaled.mixed(mixing)


def GuidedNoise[Driver: AdditiveNoise](
    primitive: MovementPrimitive, tracking_gain: ArrayLike, noise: Driver
) -> Driver:
    """`noise` as the primitive's exploratory action ξ, with a channel for each of its d outputs:

        ε[t] = B (β/γ) P[t, t] ξ[t]        B = `tracking_gain`, (m, d)

    It keeps the fields of `noise`. If the primitive has constraints, results are estimates.

    Parameters
    ----------
    primitive : MovementPrimitive
        With T+1 steps.
    tracking_gain : (m, d) array
    noise : additive noise model

    Returns
    -------
    noise model

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> primitive = pl.MovementPrimitive.from_demonstrations([[0, 1, 2], [0, -1, 2]], steps=31)
    >>> round(pl.noise_power(cart, [1, 2], pl.GuidedNoise(primitive, 10, pl.ColoredNoise())), 3)
    7.981
    """
    if (
        not isinstance(noise, AdditiveNoise)
        or noise.guide
        or not isinstance(primitive, MovementPrimitive)
    ):
        raise ValueError("GuidedNoise takes a MovementPrimitive, a gain, and an additive noise.")
    return noise.with_fields(guide=Guide(primitive, as_array("tracking_gain", tracking_gain)))


def per_action(name: str, value: PerAction, low: float = -np.inf) -> float | tuple[float, ...]:
    """One number, or a tuple with one per action."""
    if isinstance(value, float) or as_array(name, value).ndim == 0:
        return as_number(name, value, low, LARGEST)
    return tuple(as_number(name, entry, low, LARGEST) for entry in as_array(name, value))


# Noise that fills a buffer of L samples from a spectrum S, by an inverse DFT:
#
#     z[t] = Σ_f √S[f] c[f] exp(2πi f t / L) / √L        c[f] ~ CN(0, 1), c[−f] = c[f]*
#     r[k] = E[z[t] z[t−k]] = Σ_f S[f] cos(2π f k / L) / L
#
# When the buffer runs out it is refilled by an independent draw.

LONG_DRAW = 2**15  # from this length a transform no longer fits the processor's cache
SHORT_DRAW = 128  # up to this length the inverse transform is faster as a matrix product


class BufferedNoise(AdditiveNoise):
    """`length` is L, by default T+1. With `run_on` the buffer persists across episodes, so that an
    episode starts at a random offset into it. Otherwise each episode starts a fresh one."""

    length: int | None
    run_on: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(run_on=as_flag("run_on", self.run_on))
        if self.length is not None:
            self._store(length=as_count("length", self.length, 2, limits.NOISE_LENGTH))

    @abstractmethod
    def spectrum(self, length: int) -> Array:
        """S[f] = E|DFT(z)[f]|² / L at f / L cycles per step, (L//2 + 1, channels)."""

    @abstractmethod
    def _split_channels(self) -> list[Self]:
        """A model for each column of the spectrum, to hold one long transform at a time."""

    def unit_covariance(self, steps: int) -> Covariance:
        """r[k] times the probability that t and t − k lie in the same draw. With offsets that are
        multiples of g, that is 1 − k/L + (t mod g)/L − ((t−k) mod g)/L."""
        length, spacing = self.length or steps, self._offset_spacing(steps)
        lags = self._autocovariance(length, steps)[None]
        if spacing >= steps:  # no episode outlasts the draw that it starts in
            return Covariance(lags, steps)
        t = np.arange(steps)[None]
        phase = t % spacing / length
        terms = Term(by_lag=1 - t / length), Term(later=phase), Term(earlier=-phase)
        return Covariance(lags, steps, terms if spacing > 1 else terms[:1])

    def unit_mixture(self, steps: int) -> Mixture:
        """One Gaussian per offset. As the offset grows, samples pass in turn to the next draw."""
        length, t = self.length or steps, np.arange(steps)
        offsets = np.arange(0, length, self._offset_spacing(steps))
        passes_at = length - t % length
        flips = np.argsort(passes_at, kind="stable")
        counts = np.bincount(np.searchsorted(passes_at[flips], offsets, side="right"))
        within = Covariance(self._autocovariance(length, steps)[None], steps)
        signs = (-1.0) ** (t // length)
        return Mixture(within, signs, flips[: len(counts) - 1], counts / len(offsets))

    def unit_steady_state(self, lags: int) -> Array:
        if self.length is None:
            raise ValueError("This noise has a steady state only with a stated length. Set it.")
        lags = min(lags, self.length)
        same_draw = 1 - np.arange(lags) / self.length
        return self._autocovariance(self.length, lags) * same_draw[:, None]

    def unit_draw(self, rng: Generator, episodes: int, steps: int, channels: int) -> Array:
        length, spacing = self.length or steps, self._offset_spacing(steps)
        (offset_rng,) = rng.spawn(1)
        offsets = spacing * offset_rng.integers(length // spacing, size=(episodes, 1, 1))
        if episodes > 1 or length <= LONG_DRAW:
            return self._draw_at(offsets, rng, steps, channels)
        models = islice(cycle(self._split_channels()), channels)
        return np.dstack([model._draw_at(offsets, rng, steps, 1) for model in models])

    def draw_size(self, episode: EpisodeLike) -> int:
        length = self.length or episode.steps
        return self.channels(episode) * length * self._draws_per_episode(episode.steps)

    def _draw_at(self, offsets: Indices, rng: Generator, steps: int, channels: int) -> Array:
        """z, (episodes, steps, channels), of episodes that start at these offsets."""
        episodes, length = len(offsets), self.length or steps
        normals = rng.standard_normal((episodes, channels, self._draws_per_episode(steps), length))
        amplitude = np.sqrt(self.spectrum(length)).T[:, None]
        if length <= SHORT_DRAW:
            maps = cycle(_synthesise(np.eye(length), amplitude))
            z = np.stack([normals[:, j].reshape(-1, length) @ next(maps) for j in range(channels)])
            z = z.reshape(channels, episodes, -1).swapaxes(0, 1)
        else:
            z = _synthesise(normals, amplitude).reshape(episodes, channels, -1)
        if offsets.any():
            z = np.take_along_axis(z, offsets + np.arange(steps), axis=-1)
        # A view of a much longer draw would keep all of it in memory.
        return (z if z.shape[-1] == steps else z[..., :steps].copy()).mT

    def _offset_spacing(self, steps: int) -> int:
        """g: episodes start at its multiples in the buffer, at each equally often."""
        length = self.length or steps
        return gcd(steps, length) if self.run_on else length

    def _draws_per_episode(self, steps: int) -> int:
        """Enough for an episode that starts at the last offset."""
        length = self.length or steps
        return -(-(length - self._offset_spacing(steps) + steps) // length)

    def _autocovariance(self, length: int, lags: int) -> Array:
        """r[k] within one draw, (at most `length` lags, channels)."""
        models = self._split_channels()
        r = np.empty((min(lags, length), len(models)))
        for channel, model in enumerate(models):
            r[:, channel] = _irfft(model.spectrum(length)[:, 0], length)[:lags]
        return r


def _synthesise(normals: Array, amplitude: Array) -> Array:
    """z, (..., L), from L standard normals for the coefficients c, and the `amplitude` √S."""
    length = normals.shape[-1]
    bins = length // 2 + 1
    # All bins are complex but the first and, for an even length, the last.
    paired = slice(1, (length + 1) // 2)
    scale = amplitude.astype(normals.dtype)
    scale[..., paired] /= np.sqrt(2)
    shape = np.broadcast_shapes(normals[..., :bins].shape, scale.shape)
    coefficients = np.zeros(shape, np.result_type(normals, 1j))
    np.multiply(normals[..., :bins], scale, out=coefficients.real)
    np.multiply(normals[..., bins:], scale[..., paired], out=coefficients.imag[..., paired])
    return np.fft.irfft(coefficients, length, norm="ortho")


def _irfft(spectrum: Array, length: int) -> Array:
    """np.fft.irfft of a real spectrum, a long one by a Cooley–Tukey step with length = a·b.

    A round horizon often gives a length with a large prime factor, such as 10⁶ + 1 = 101 · 9,901.
    There a cost takes 2.5 times as long with NumPy's transform alone, and 1.7 times with SciPy's.
    """
    divisors = range(1, isqrt(length) + 1) if length > LONG_DRAW else [1]
    a = max(divisor for divisor in divisors if length % divisor == 0)
    if a == 1:
        return np.fft.irfft(spectrum, length)
    b = length // a
    two_sided = np.concatenate([spectrum, spectrum[(length - 1) // 2 : 0 : -1]])
    inner = np.fft.rfft(two_sided.reshape(b, a).T)
    inner *= np.exp(-2j * np.pi / length * np.outer(range(a), range(b // 2 + 1)))
    half = np.fft.fft(inner, axis=0).real / length
    return np.hstack([half, half[::-1, (b - 1) // 2 : 0 : -1]]).ravel()  # r[L − k] = r[k]
