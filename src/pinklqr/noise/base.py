"""What every noise model offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_array, as_number, as_vector
from pinklqr._numerics.brief import briefly
from pinklqr.noise.covariance import Covariance, Mixture
from pinklqr.noise.episode import EpisodeLike
from pinklqr.noise.guide import Guide
from pinklqr.noise.primitive import MovementPrimitive

PerAction = float | Sequence[float] | Array

LARGEST = 1e150  # the square of a σ must be finite


@dataclass(frozen=True, eq=False, repr=False)
class Noise(ABC):
    """An exploration scheme: what is added to the action. It is proportional to `sigma`."""

    # The field that sets the noise's character, with the range that studies sweep by default.
    shape_range: ClassVar[dict[str, tuple[float, float]]] = {}

    def __repr__(self) -> str:
        """Its shape and σ, and whatever else is not as by default."""
        always = {*self.shape_range, "sigma"}
        defaults: Any = {
            f.name: f.default for f in sorted(fields(self), key=lambda f: bool(f.kw_only))
        }
        changed = {k for k, v in defaults.items() if not np.array_equal(getattr(self, k), v)}
        return briefly(self, *(name for name in defaults if name in always | changed))

    @property
    def scale(self) -> Array:
        """`sigma`, which every model declares among its own fields."""
        return np.asarray(vars(self)["sigma"], dtype=float)

    def with_fields(self, **values: Any) -> Self:
        return replace(self, **values)

    def scaled(self, factor: float) -> Self:
        return self.with_fields(sigma=self.scale * factor)

    def at_unit_variance(self) -> Self | None:
        """The variant whose variance is exactly σ², if the model has one and this is not it."""
        return None

    @abstractmethod
    def label(self) -> str:
        """A few words for a legend, without σ."""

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
    """ε[t] = mixing[t] (action_scale · σ · z[t]), with each z_j independent of all else.

    A model supplies z: `unit_covariance`, `unit_draw` and `unit_steady_state`. The mixing is by
    default the `schedule`, whose factors are spread evenly from t = 0 to T and joined by lines.
    With a `guide`, z has a channel for each of its outputs, and the guide mixes them into actions.
    """

    schedule: Sequence[float] | Array | None = field(default=None, kw_only=True)
    guide: Guide | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._store(sigma=per_action("sigma", vars(self)["sigma"], low=0))
        if self.schedule is not None:
            factors = as_array("schedule", self.schedule)
            if factors.ndim != 1 or (factors < 0).any():
                raise ValueError("schedule must be a list of factors, none of them negative.")
            as_number("Each factor of the schedule", factors.max(), 0, LARGEST)
            self._store(schedule=tuple(factors.tolist()))

    @abstractmethod
    def unit_covariance(self, steps: int) -> Covariance:
        """The covariance of z over an episode, as a batch of one."""

    @abstractmethod
    def unit_draw(self, rng: Generator, episodes: int, steps: int, actions: int) -> Array:
        """Samples of z, (episodes, steps, actions)."""

    @abstractmethod
    def unit_steady_state(self, lags: int) -> Array:
        """The long-run average of E[z[t] z[t−k]], (≤ lags, channels); any lag left off is zero."""

    def unit_mixture(self, steps: int) -> Mixture:
        """z as a mixture of Gaussians, by default of one."""
        return Mixture(self.unit_covariance(steps), np.ones(steps), np.arange(0), np.ones(1))

    def mixing(self, episode: EpisodeLike) -> Array | None:
        """What z is multiplied by at each step: factors (T+1,), or matrices (T+1, m, channels)."""
        if self.guide is None:
            return None if self.schedule is None else self._factors(episode)
        mixing = self.guide.onto_actions(episode) @ self.guide.primitive.gain
        return mixing * self._factors(episode)[:, None, None]

    def _factors(self, episode: EpisodeLike) -> Array:
        if self.schedule is None:
            return np.ones(episode.steps)
        knots = range(len(self.schedule))
        return np.interp(np.linspace(0, knots[-1], episode.steps), knots, self.schedule)

    def amplitude(self, episode: EpisodeLike) -> Array:
        """action_scale · σ, (channels,). A guide applies action_scale itself."""
        sigma = as_vector("sigma", self.scale, *self.channels(episode))
        return sigma if self.guide else episode.action_scale * sigma

    def channels(self, episode: EpisodeLike) -> tuple[int, str]:
        """How many there are, and what each belongs to."""
        return (
            (self.guide.primitive.outputs, "output")
            if self.guide
            else (len(episode.action_scale), "action")
        )

    @property
    def is_constrained(self) -> bool:
        return bool(self.guide and self.guide.primitive.constraints)

    def covariance_over(self, episode: EpisodeLike) -> Covariance:
        """The covariance of ε over an episode, as a batch of one."""
        return self._applied(episode, self.unit_covariance(episode.steps))

    def mixture_over(self, episode: EpisodeLike) -> Mixture:
        unit = self.unit_mixture(episode.steps)
        return unit._replace(within=self._applied(episode, unit.within))

    def _applied(self, episode: EpisodeLike, unit: Covariance) -> Covariance:
        scaled, mixing = unit.scaled(self.amplitude(episode)[None]), self.mixing(episode)
        return scaled if mixing is None else scaled.mixed(mixing)

    def steady_state(self, episode: EpisodeLike, lags: int) -> Array:
        """The long-run average of E[ε_j[t] ε_j[t−k]], (≤ lags, m)."""
        if self.mixing(episode) is not None:
            raise ValueError(
                "Noise that follows a schedule or a guide has no steady state. Drop it."
            )
        return self.unit_steady_state(lags) * self.amplitude(episode) ** 2

    def check(self, episode: EpisodeLike) -> None:
        for name, value in vars(self).items():
            if isinstance(value, tuple) and name != "schedule":
                as_vector(name, value, *self.channels(episode))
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
        return self._unmixed_draw(episode, rng, episodes) * self._factors(episode)[:, None]

    def _unmixed_draw(self, episode: EpisodeLike, rng: Generator, episodes: int) -> Array:
        samples = self.unit_draw(rng, episodes, episode.steps, self.channels(episode)[0])
        samples *= self.amplitude(episode)
        return samples

    def draw_size(self, episode: EpisodeLike) -> int:
        return episode.steps * self.channels(episode)[0]

    def perturbation(self, draws: Array, t: int, outputs: Array) -> Array:
        return draws[:, t].T


Driver = TypeVar("Driver", bound=AdditiveNoise)


def GuidedNoise(primitive: MovementPrimitive, tracking_gain: ArrayLike, noise: Driver) -> Driver:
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


def as_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    return bool(value)
