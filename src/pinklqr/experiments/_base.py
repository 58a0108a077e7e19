"""What an experiment declares: its settings as fields, `compute`, `workload` and `figures`.

A section of a study is an instance with only what the user wrote. `resolve` gives the one that a
job runs, with every level of the study merged in and nothing that it does not depend on.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics.arrays import Array
from pinklqr.exact.risk import safe_sigma_factor
from pinklqr.experiments._datasets import (
    Result,
    Variables,
    describe,
    keyed_seed,
    storable_seed,
    with_risks,
)
from pinklqr.experiments._sizes import Size, Workload
from pinklqr.experiments._system import BuiltSystem, SystemBuilder
from pinklqr.io.results import Dataset
from pinklqr.linearisation.real_environment import RealEnvironment, copies
from pinklqr.linearisation.simulator import Simulator
from pinklqr.model.basis import closed_loop
from pinklqr.model.fields import LIMITS
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import DEFAULT_HORIZON, START, Problem
from pinklqr.noise import AdditiveNoise, Noise, noise_settings
from pinklqr.optimise.default_gain import default_gain, gain_source
from pinklqr.study.noise import NoiseSettings, noise_keys
from pinklqr.study.schema import TopLevel
from pinklqr.study.system import Shared, SharedFields
from pinklqr.study.values import FromAbove, Matrix, Section, SystemName

PROBLEM_KEYS = list(SharedFields.model_fields)


class Experiment(Section):
    """A step that stores a result. The first paragraph of its docstring says what it computes."""

    figures: ClassVar[tuple[str, ...]] = ()  # the functions in pinklqr.figures that draw it
    previews: ClassVar[tuple[str, ...]] = ()  # those that only `plot` calls, and that need no rule
    needs_system: ClassVar[bool] = True
    needs_model: ClassVar[bool] = True  # of that system, and not only its environment
    is_section: ClassVar[bool] = True  # if not, it runs only because another experiment needs it

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        """What this section of a study asks to be run."""
        yield self.but(seed=study.seed if self.draws_at_random else None)

    def asks_for_models(self, study: TopLevel) -> bool:
        """Whether its `steps` depend on which tasks have a linear model."""
        return self.needs_model

    def size(self) -> Size:
        return Size()

    def compute(self) -> Result:
        raise NotImplementedError

    def run(self) -> Dataset:
        return self.compute().to_dataset()


class OnEachSystem(Experiment):
    """An experiment that runs once on each system, under some noise."""

    systems: list[SystemName] | None = Field(
        default=None, min_length=1, description="The names of those to run it on. Default: all."
    )
    system: SkipJsonSchema[Annotated[str | None, FromAbove]] = None
    noise: NoiseSettings | None = Field(default=None, description="The exploration scheme.")

    default_horizon: ClassVar[int | None] = int(DEFAULT_HORIZON)

    def merged(self, study: TopLevel, name: str) -> dict[str, Any]:
        """On one system, the section's settings beat the system's, and those the top level's."""
        system = study.systems[name]
        settings: dict[str, Any] = {"system": name, "systems": None, "noise": noise_keys()}
        settings["seed"] = study.seed if self.draws_at_random else None
        settings["horizon"] = None if system.task else self.default_horizon
        for level in (study, system, self):
            for key in Shared.model_fields.keys() & type(self).model_fields:
                if (value := getattr(level, key)) is not None:
                    settings[key] = value.over(settings[key]) if key == "noise" else value
        return settings

    def with_defaults(self) -> Self:
        """Fills in the defaults that depend on other settings."""
        return self

    @cached_property
    def noise_model(self) -> Noise:
        assert self.noise
        return self.noise.build()

    @property
    def grid(self) -> Mapping[str, Array]:
        """The values of each field of the noise that is swept."""
        return {}


class SystemExperiment(OnEachSystem, Shared):
    """An experiment on each system's linear model, with that system's `problem` and `gain`."""

    ignores: ClassVar[tuple[str, ...]] = ()  # settings from above on which it does not depend
    stores_risks: ClassVar[bool] = True  # of termination, wherever the problem has limits
    runs_the_task: ClassVar[bool] = False  # if not, `run` tries whether a task is linear

    K: SkipJsonSchema[Annotated[Matrix | None, FromAbove]] = None

    _built_system: BuiltSystem | None = PrivateAttr(default=None)

    # From a section of a study to a job's settings

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        for name in self.with_models(study, self.systems or study.systems):
            yield self.resolve(study, name, build)

    @staticmethod
    def with_models(study: TopLevel, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if not study.systems[name].no_model]

    def resolve(self, study: TopLevel, name: str, build: SystemBuilder) -> Self:
        """The system is built only if it has limits, since the default σ then depends on it."""
        system, ignored = study.systems[name], dict.fromkeys(self.ignores)
        step = self.but(**self.merged(study, name) | ignored | {"K": system.K}).with_defaults()
        if system.task or any(getattr(step, key) is not None for key in LIMITS):
            step = step.with_system(build(name)).with_safe_sigma(self)
        return step.but(**ignored)

    def with_safe_sigma(self, section: Self) -> Self:
        """Where neither the study nor its `section` gives σ, sets one that the limits allow."""
        if not self.noise or "sigma" in self.noise.given():
            return self
        return self.but(noise=self.noise.with_sigma(self.safe_factor(self.noise_models())))

    def safe_factor(self, noises: Iterable[Noise]) -> float:
        """The largest round factor on σ, up to 1, at which none of these noises has much risk."""
        known = self.built_system.safe_factors  # several sections ask the same
        settings = [getattr(self, key) for key in ("K", *PROBLEM_KEYS)]
        factor = 1.0
        for noise in noises:
            key = json.dumps([settings, noise_settings(noise)], default=np.ndarray.tolist)
            if key not in known:
                known[key] = self._safe_factor(noise)
            factor = min(factor, known[key])
        return factor

    def _safe_factor(self, noise: Noise) -> float:
        # Constraints already hold a guided noise back, and are too slow to search over.
        if isinstance(noise, AdditiveNoise) and noise.is_constrained:
            return 1.0
        try:
            return safe_sigma_factor(self.problem.system, self.gain, noise)
        except ValueError:  # `check` refuses it, and says why
            return 1.0

    def with_system(self, system: BuiltSystem) -> Self:
        """A copy that runs on this system, and does not read it from problem.nc."""
        copy = self.but()
        copy._built_system = system
        return copy

    # From those settings to the library's objects

    @cached_property
    def built_system(self) -> BuiltSystem:
        return self._built_system or BuiltSystem.from_dataset(self.inputs_from("problem")[0])

    @cached_property
    def problem(self) -> Problem:
        given = {key: value for key, value in self if key in PROBLEM_KEYS and value is not None}
        # Half a start is not completed from a task's resets.
        start = dict.fromkeys(START) if given.keys() & START else {}
        return self.built_system.problem.but(**start | given)

    @cached_property
    def gain(self) -> Array:
        if self.K is None:
            return default_gain(self.problem)
        return self.problem.checked_gain(self.K)

    @property
    def gain_source(self) -> str:
        return gain_source(self.problem, self.K)

    def noise_models(self) -> list[Noise]:
        """The noises that it uses, or enough of them to check and size it."""
        return [self.noise_model] if self.noise else []

    def seed_for(self, noise: Noise, purpose: str | None = None) -> list[int]:
        assert self.seed is not None, "set draws_at_random"
        return keyed_seed(self.seed, purpose or self.name, self.built_system.name, noise)

    @property
    def has_real_environment(self) -> bool:
        """Whether the system is a task, without process noise, which the real one would lack."""
        return bool(self.built_system.operating_point and not self.problem.process_cov.any())

    def real_environment(self) -> RealEnvironment:
        point, task = self.built_system.operating_point, self.built_system.task
        assert point
        point = replace(point, from_resets=self.s0_mean is self.s0_cov is None)
        simulators = task.simulators if task else copies(Simulator(point.mjcf or point.name), point)
        return RealEnvironment(simulators, point, self.problem)

    # Checking, sizing and running

    def check(self) -> None:
        for noise in self.noise_models():
            noise.check(self.problem)
        if "K" not in self.ignores:
            C = closed_loop(self.problem.system, self.gain).C[0, 0]
            with np.errstate(all="ignore"):
                # A sampled cost's variance holds the fourth power of the state.
                power = 4 if self.draws_at_random else 2
                require_finite(np.linalg.matrix_power(C, self.problem.horizon) ** power)

    def workload(self) -> Workload:
        """What `compute` will do. Only the shapes of the plant's matrices are known here."""
        return Workload(costs=len(self.noise_models()))

    def size(self) -> Size:
        return self.workload().size(self.problem.system, self.noise_models())

    def result(self, title: str, variables: Variables, **attrs: Any) -> Result:
        """The variables, with all that is needed to recompute them."""
        system = self.built_system
        K = None if "K" in self.ignores else self.gain
        noise = self.noise_model if self.noise else None
        seed = "not used" if self.seed is None else storable_seed(self.seed)
        context = describe(self.problem, K, noise, self.grid, system.names, self.gain_source)
        return context.assign(variables, title=title, **system.attrs, seed=seed, **attrs)

    def run(self) -> Dataset:
        result = self.compute()
        if not self.stores_risks:
            return result.to_dataset()
        env = (
            None if self.runs_the_task or not self.has_real_environment else self.real_environment()
        )
        return with_risks(result, self.problem, env).to_dataset()


@contextmanager
def error_prefix(where: str) -> Iterator[None]:
    """Says where a ValueError from the library comes from."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
