"""What an experiment declares: its settings as fields, `run`, `size` and `figures`.

A section of a study is an instance with only what the user wrote. `on` gives the one that a job
gets, with every level merged in and nothing that it does not depend on.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr
from pydantic.json_schema import SkipJsonSchema

from pinklqr import experiments
from pinklqr._numerics.arrays import Array
from pinklqr.envs.real_environment import RealEnvironment, copies
from pinklqr.envs.simulator import Simulator
from pinklqr.exact.risk import bearable_factor
from pinklqr.experiments._datasets import (
    Variable,
    axis_labels,
    described,
    keyed_seed,
    storable_seed,
)
from pinklqr.experiments._risks import with_risks
from pinklqr.experiments._sizes import Size, cost_seconds, working_mb
from pinklqr.experiments._system import BuiltSystem, SystemBuilder
from pinklqr.io.results import Dataset, setting_attrs
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, Noise, noise_from_settings, noise_settings
from pinklqr.optimise.default_gain import default_gain
from pinklqr.study.noise import noise_keys
from pinklqr.study.schema import TopLevel
from pinklqr.study.step import FromAbove, Section
from pinklqr.study.system import Shared
from pinklqr.study.values import Matrix, SystemName

START = ("s0_mean", "s0_cov")


class Experiment(Section):
    """A step that stores a dataset. It takes its name from its module."""

    figures: ClassVar[tuple[str, ...]] = ()  # the modules in pinklqr.figures that draw it
    previews: ClassVar[tuple[str, ...]] = ()  # those that only `plot` calls, and that need no rule
    stands_alone: ClassVar[bool] = False  # if so it needs no system
    is_section: ClassVar[bool] = True

    @classmethod
    def name(cls) -> str:
        return cls.__module__.rpartition(".")[2]

    def size(self) -> Size:
        return Size()

    def steps(self, study: TopLevel, plants: SystemBuilder) -> Iterator[Experiment]:
        """What this section of a study asks to be run."""
        yield self.but(seed=study.seed if self.draws_at_random else None)


class SystemExperiment(Experiment, Shared):
    """An experiment that runs on each system."""

    ignores: ClassVar[tuple[str, ...]] = ()  # settings from above on which it does not depend

    systems: list[SystemName] | None = Field(
        default=None, min_length=1, description="All of them by default."
    )
    system: SkipJsonSchema[Annotated[str | None, FromAbove]] = None
    K: SkipJsonSchema[Annotated[Matrix | None, FromAbove]] = None

    _plant: BuiltSystem | None = PrivateAttr(default=None)

    def steps(self, study: TopLevel, plants: SystemBuilder) -> Iterator[Experiment]:
        for name in dict.fromkeys(self.systems or study.systems):
            yield from self.resolve(study, name, plants).with_needs()

    def resolve(self, study: TopLevel, name: str, plants: SystemBuilder) -> Self:
        """The section over the system over the top level over the default."""
        top, seed, system = study, study.seed, study.systems[name]
        found: dict[str, Any] = {"noise": noise_keys(), "K": system.K}
        found["horizon"] = None if system.gymnasium else 30
        for level in (top, system, self):
            for key in Shared.model_fields:
                if (value := getattr(level, key)) is not None:
                    found[key] = value.over(found[key]) if key == "noise" else value
        found |= {"system": name, "systems": None, "seed": seed if self.draws_at_random else None}
        step = self.but(**found | dict.fromkeys(self.ignores)).with_defaults()
        if not system.gymnasium and step.state_limits is step.action_limits is None:
            return step
        return step.within_limits(self, step.but(K=system.K).with_system(plants(name)))

    def with_defaults(self) -> Self:
        """The place for defaults that depend on the other settings."""
        return self

    def within_limits(self, section: Self, built: Self) -> Self:
        """With a σ that the system can bear, wherever the `section` and the study give none.

        `built` is this step with its plant and gain.
        """
        if not self.noise or "sigma" in self.noise.given():
            return self
        sigma = built.bearable_factor(built.noise_models())
        return self.but(noise=noise_keys(**self.noise.given(), sigma=sigma))

    def bearable_factor(self, noises: Iterable[Noise]) -> float:
        """On the σ of all these. What cannot be worked out is left for `check` to refuse."""
        keys = [key for key in ("K", *Shared.model_fields) if key != "noise"]
        setting = json.dumps({key: getattr(self, key) for key in keys}, default=np.ndarray.tolist)
        return min(
            (_bearable(self.built_system, setting, json.dumps(noise_settings(n))) for n in noises),
            default=1.0,
        )

    def with_needs(self) -> Iterator[Experiment]:
        """The step, after any that exist only to feed it."""
        yield self

    def with_system(self, plant: BuiltSystem) -> Self:
        bound = self.but()
        bound._plant = plant
        return bound

    @cached_property
    def built_system(self) -> BuiltSystem:
        return self._plant or BuiltSystem.stored(self.stored("problem")[0])

    @cached_property
    def problem(self) -> Problem:
        keys = Shared.model_fields.keys() - {"noise"}
        given = {key: value for key, value in self if key in keys and value is not None}
        # Half a start is not completed from a task's resets.
        start = dict.fromkeys(START) if given.keys() & START else {}
        return self.built_system.problem.but(**start | given)

    @property
    def gain_source(self) -> str:
        if self.K is not None:
            return "given gain"
        return "default gain" if self.problem.is_structured else "LQR gain"

    @cached_property
    def gain(self) -> Array:
        if self.K is None:
            return default_gain(self.problem)
        self.problem.state_gain(self.K)
        return np.reshape(self.K, self.problem.mask.shape)

    @cached_property
    def noise_model(self) -> Noise:
        assert self.noise
        return self.noise.build()

    @property
    def has_real_environment(self) -> bool:
        """Process noise is the user's own addition, which a real task lacks."""
        return bool(self.built_system.operating_point and not self.problem.process_cov.any())

    def real_environment(self) -> RealEnvironment:
        assert self.built_system.operating_point
        operating_point = replace(
            self.built_system.operating_point, from_resets=self.s0_mean is self.s0_cov is None
        )
        simulators = self.built_system.task.simulators if self.built_system.task else None
        return RealEnvironment(
            simulators or copies(Simulator(operating_point.name), operating_point),
            operating_point,
            self.problem,
        )

    def noise_models(self) -> list[Noise]:
        """The noises that it uses, or enough of them to check and size it."""
        return [self.noise_model] if self.noise else []

    def seed_for(self, noise: Noise, purpose: str | None = None) -> list[int]:
        assert self.seed is not None, "set draws_at_random"
        return keyed_seed(self.seed, purpose or self.name(), self.built_system.name, noise)

    def check(self) -> None:
        for noise in self.noise_models():
            noise.check(self.problem)
        if "K" not in self.ignores:
            C = closed_loop(self.problem, self.gain).C[0, 0]
            with np.errstate(all="ignore"):
                # A sampled cost's variance holds the fourth power of the state.
                power = 4 if self.draws_at_random else 2
                require_finite(np.linalg.matrix_power(C, self.problem.horizon) ** power)

    def size(self) -> Size:
        seconds = sum(cost_seconds(self.problem, noise) for noise in self.noise_models())
        return Size(seconds, working_mb(self.problem, self.noise_models()))

    def dataset(self, title: str, variables: Mapping[str, Variable], **attrs: Any) -> Dataset:
        """The variables, with all that is needed to recompute them."""
        K = None if "K" in self.ignores else self.gain
        noise = self.noise_model if self.noise else None
        found = described(title, variables, self.problem, K, noise, self.grid)
        return self.labelled(found if K is None else with_risks(found)).assign_attrs(attrs)

    @property
    def grid(self) -> Mapping[str, Array]:
        return {}

    def labelled(self, dataset: Dataset) -> Dataset:
        """The dataset with the study's names for the system, its states and its actions."""
        source = self.gain_source if "K" in dataset else None
        seed = "not used" if self.seed is None else storable_seed(self.seed)
        dataset = dataset.assign_coords(axis_labels(self.problem, self.built_system.names))
        return dataset.assign_attrs(
            self.built_system.attrs | setting_attrs(self.problem, source), seed=seed
        )


@lru_cache(maxsize=256)
def _bearable(plant: BuiltSystem, setting: str, noise_json: str) -> float:
    """Several sections ask the same."""
    case = SystemExperiment.model_construct(**json.loads(setting)).with_system(plant)
    noise = noise_from_settings(json.loads(noise_json))
    # Constraints already hold a guided noise back, and are too slow to search over.
    if isinstance(noise, AdditiveNoise) and noise.is_constrained:
        return 1.0
    try:
        return bearable_factor(case.problem, case.gain, noise)
    except ValueError:
        return 1.0


def declared() -> dict[str, type[Experiment]]:
    """Each module of this package declares one, by a class with a `run` of its own."""
    names = [found.name for found in iter_modules(experiments.__path__) if found.name[0] != "_"]
    return {
        name: value
        for name in names
        for value in vars(import_module(f"{experiments.__name__}.{name}")).values()
        if isinstance(value, type) and issubclass(value, Experiment) and value.name() == name
    }


@contextmanager
def error_prefix(where: str) -> Iterator[None]:
    """Says where an error from the library comes from."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
