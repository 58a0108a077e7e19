"""What every noise model offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from pinklqr._numerics.arrays import Array, as_array, as_number, as_vector
from pinklqr.model.problem import Problem
from pinklqr.noise.covariance import Covariance, Mixture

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
    """ε[t] = mixing[t] (action_scale · σ · z[t]), with each z_j independent of all else.

    A model supplies z: `unit_covariance`, `unit_draw` and `unit_steady_state`. The mixing is by
    default the `schedule`, whose factors are spread evenly from t = 0 to T and joined by lines.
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

    def unit_mixture(self, steps: int) -> Mixture:
        """z as a mixture of Gaussians, by default of one."""
        return Mixture(self.unit_covariance(steps), np.ones(steps), np.arange(0), np.ones(1))

    def mixing(self, problem: Problem) -> Array | None:
        """What z is multiplied by at each step: factors (T+1,), or matrices (T+1, m, m)."""
        if self.schedule is None:
            return None
        knots = range(len(self.schedule))
        return np.interp(np.linspace(0, knots[-1], problem.steps), knots, self.schedule)

    def amplitude(self, problem: Problem) -> Array:
        """action_scale · σ, (m,)."""
        return problem.action_scale * as_vector("sigma", self.scale, problem.actions, "action")

    def covariance_over(self, problem: Problem) -> Covariance:
        """The covariance of ε over an episode, as a batch of one."""
        return self._applied(problem, self.unit_covariance(problem.steps))

    def mixture_over(self, problem: Problem) -> Mixture:
        unit = self.unit_mixture(problem.steps)
        return unit._replace(within=self._applied(problem, unit.within))

    def _applied(self, problem: Problem, unit: Covariance) -> Covariance:
        scaled, mixing = unit.scaled(self.amplitude(problem)[None]), self.mixing(problem)
        return scaled if mixing is None else scaled.mixed(mixing)

    def steady_state(self, problem: Problem, lags: int) -> Array:
        """The long-run average of E[ε_j[t] ε_j[t−k]], (≤ lags, m)."""
        if self.mixing(problem) is not None:
            raise ValueError("Noise that follows a schedule has no steady state. Drop schedule.")
        return self.unit_steady_state(lags) * self.amplitude(problem) ** 2

    def check(self, problem: Problem) -> None:
        for name, value in vars(self).items():
            if isinstance(value, tuple) and name != "schedule":
                as_vector(name, value, problem.actions, "action")

    def draw(self, problem: Problem, rng: Generator, episodes: int) -> Array:
        """ε, (episodes, T+1, m)."""
        samples, mixing = (
            self.unit_draw(rng, episodes, problem.steps, problem.actions),
            self.mixing(problem),
        )
        samples *= self.amplitude(problem)
        if mixing is None:
            return samples
        return (
            np.einsum("tij,etj->eti", mixing, samples)
            if mixing.ndim == 3
            else samples * mixing[:, None]
        )

    def draw_size(self, problem: Problem) -> int:
        return problem.steps * problem.actions

    def perturbation(self, draws: Array, t: int, outputs: Array) -> Array:
        return draws[:, t].T


def per_action(name: str, value: PerAction, low: float = -np.inf) -> float | tuple[float, ...]:
    """One number, or a tuple with one per action."""
    if isinstance(value, float) or as_array(name, value).ndim == 0:
        return as_number(name, value, low)
    return tuple(as_number(name, entry, low) for entry in as_array(name, value))


def as_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    return bool(value)
