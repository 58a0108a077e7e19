"""What every noise model offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from pinklqr.core.arrays import Array, as_array, as_number, as_vector
from pinklqr.core.covariance import Covariance, Dense, require_dense
from pinklqr.core.problem import Problem

PerAction = float | Sequence[float] | Array


@dataclass(frozen=True, eq=False)
class Noise(ABC):
    """An exploration scheme: what is added to the action. It is proportional to `sigma`."""

    # The field that sets the noise's character, with the range that studies sweep by default.
    shape_range: ClassVar[dict[str, tuple[float, float]]] = {}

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
    def check(self, problem: Problem) -> None:
        """Raise ValueError if the model does not fit this problem."""

    @abstractmethod
    def draw(self, problem: Problem, rng: Generator, episodes: int) -> Array:
        """All the randomness of the noise, with one entry per episode along the first axis."""

    @abstractmethod
    def draw_size(self, problem: Problem) -> int:
        """About how many numbers `draw` handles per episode."""

    @abstractmethod
    def perturbation(self, draws: Array, t: int, outputs: Array) -> Array:
        """ε[t], (m, episodes), given the draws and the policy's inputs (p, episodes)."""

    def _store(self, **values: Any) -> None:
        """Replace fields by their checked form, once, at construction."""
        for name, value in values.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True, eq=False)
class AdditiveNoise(Noise):
    """ε_j[t] = action_scale_j · σ_j · schedule(t) · z_j[t], with z_j independent of all else.

    A model supplies z: `unit_covariance`, `unit_draw` and `unit_steady_state`. The factors in
    `schedule` are spread evenly from t = 0 to T and joined by straight lines.
    """

    schedule: Sequence[float] | Array | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._store(sigma=per_action("sigma", vars(self)["sigma"], low=0))
        if self.schedule is not None:
            factors = as_array("schedule", self.schedule)
            if factors.ndim != 1 or (factors < 0).any():
                raise ValueError("schedule must be a list of factors, none of them negative.")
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

    def unit_mixture(self, steps: int) -> Iterator[tuple[float, Covariance]]:
        """z as a mixture of Gaussians: each one's probability and covariance."""
        yield 1.0, self.unit_covariance(steps)

    def mixture_size(self, steps: int) -> int:
        return 1

    def amplitude(self, problem: Problem) -> Array:
        """action_scale · σ, (m,)."""
        return problem.action_scale * as_vector("sigma", self.scale, problem.actions, "action")

    def covariance_over(self, problem: Problem) -> Covariance:
        """The covariance of ε over an episode, as a batch of one."""
        return self.shape_covariance(problem).scaled(self.amplitude(problem)[None])

    def shape_covariance(self, problem: Problem) -> Covariance:
        """The covariance of schedule · z, in which σ and action_scale play no part."""
        return self._scheduled(self.unit_covariance(problem.steps))

    def episode_matrix(self, problem: Problem, unit: Covariance) -> Array:
        """E[ε_j[t] ε_j[u]], (T+1, T+1, m), for one covariance of z."""
        return self._scheduled(unit).matrix()[0] * self.amplitude(problem) ** 2

    def steady_state(self, problem: Problem, lags: int) -> Array:
        """The long-run average of E[ε_j[t] ε_j[t−k]], (≤ lags, m)."""
        if self.schedule is not None:
            raise ValueError("Noise that follows a schedule has no steady state. Drop schedule.")
        return self.unit_steady_state(lags) * self.amplitude(problem) ** 2

    def check(self, problem: Problem) -> None:
        for name, value in vars(self).items():
            if isinstance(value, tuple) and name != "schedule":
                as_vector(name, value, problem.actions, "action")
        if self.schedule is not None:
            own = [v for k, v in vars(self).items() if k not in ("sigma", "schedule")]
            channels = problem.actions if any(isinstance(v, tuple) for v in own) else 1
            require_dense(problem.steps, "noise with a schedule", channels)

    def draw(self, problem: Problem, rng: Generator, episodes: int) -> Array:
        """ε, (episodes, T+1, m)."""
        factors = self._factors(problem.steps)[:, None] * self.amplitude(problem)
        samples = self.unit_draw(rng, episodes, problem.steps, problem.actions)
        samples *= factors
        return samples

    def draw_size(self, problem: Problem) -> int:
        return problem.steps * problem.actions

    def perturbation(self, draws: Array, t: int, outputs: Array) -> Array:
        return draws[:, t].T

    def _factors(self, steps: int) -> Array:
        factors = (1.0,) if self.schedule is None else self.schedule
        return np.interp(np.linspace(0, len(factors) - 1, steps), range(len(factors)), factors)

    def _scheduled(self, covariance: Covariance) -> Covariance:
        if self.schedule is None:
            return covariance
        factors = self._factors(covariance.values.shape[1])
        return Dense(covariance.matrix() * np.outer(factors, factors)[..., None])


def per_action(name: str, value: PerAction, low: float = -np.inf) -> float | tuple[float, ...]:
    """One number, or a tuple with one per action."""
    if isinstance(value, float) or as_array(name, value).ndim == 0:
        return as_number(name, value, low)
    return tuple(as_number(name, entry, low) for entry in as_array(name, value))


def as_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    return bool(value)
