"""Building a system: from matrices, at random or from a task, and perhaps under PD control."""

import json
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import spectral_radius
from pinklqr.envs.environments import make, versions
from pinklqr.envs.imports import registered_name
from pinklqr.experiments._base import Experiment
from pinklqr.experiments._datasets import Result, variable
from pinklqr.experiments._system import BuiltSystem
from pinklqr.linearisation.simulator import NoLinearModel
from pinklqr.linearisation.task import GymTask
from pinklqr.model.arguments import as_plant, discretise
from pinklqr.model.fields import FIELDS
from pinklqr.model.hardware import HARDWARE
from pinklqr.model.plants import pd_problem, random_plant
from pinklqr.model.problem import Problem
from pinklqr.study.schema import TopLevel
from pinklqr.study.system import Mjcf, PlantKeys, Shared, System

FAST_GROWTH = 3  # a controller seldom samples its plant so slowly


def with_digest(mjcf: Mjcf | None) -> Mjcf | None:
    return mjcf and mjcf.model_copy(update={"digest": make(mjcf.model_dump()).unwrapped.digest})


class Build(Experiment, PlantKeys):
    """The first step on each system. Its result, problem.nc, is read by all the others."""

    name = "problem"
    previews = ("plant_matrices",)
    is_section = False

    system: str
    # A task is measured from the start that it will have. It is rebuilt if its simulator changes.
    start: Shared | None = None
    simulator: str | None = None

    @classmethod
    def of(cls, study: TopLevel, name: str) -> Build:
        system = study.systems[name]
        keys = {key: getattr(system, key) for key in PlantKeys.model_fields}
        if system.random and system.random.seed is None:
            keys["random"] = system.random.model_copy(update={"seed": study.seed})
        if not system.gymnasium:  # which takes its cost from its reward
            keys |= {key: 1.0 for key in "QR" if keys[key] is None}
        if system.task:
            keys["mjcf"] = with_digest(system.mjcf)
            given = {k: v for level in (study, system) for k, v in level if v is not None}
            start = {key: given.get(key) for key in ("horizon", "s0_mean", "s0_cov")}
            keys |= {
                "start": Shared.model_construct(**start),
                "simulator": versions(system.gymnasium),
            }
        return cls.model_construct(system=name, **keys)

    def why_no_model(self, system: System) -> str | None:
        """The cause, if the system is a task that can only be measured.

        A user who gave it settings for a model is told why it has none, and nothing is skipped.
        """
        if system.policy:
            return "It has a policy of its own."
        try:
            if self.task:
                self.build()
        except NoLinearModel as error:
            if not system.model_keys:
                return error.cause
            keys = ", ".join(system.model_keys)
            raise ValueError(f"{error.cause} To measure the task instead, drop {keys}.") from None
        return None

    def outline(self) -> BuiltSystem:
        """A plant of zeros with the right shapes, from which work is sized without building it."""
        if self.task:  # only the simulator knows the shapes
            return self._linearised_task
        if self.random:
            n, m = self.random.states, self.random.actions
        elif self.continuous:
            n, m = as_plant(self.continuous.A, self.continuous.B, "AB")[1].shape
        else:
            n, m = as_plant(*self._matrices())[1].shape
        return self._named(Problem(np.zeros((n, n)), np.zeros((n, m)), 0, 1))

    def build(self) -> BuiltSystem:
        if self.task:
            return self._linearised_task
        given = {key: value for key, value in self if key in FIELDS.keys() - {"G", "H", *HARDWARE}}
        return self._named(Problem(*self._matrices(), **given))

    def compute(self) -> Result:
        result = self.build().result()
        if not self.continuous:
            return result
        rates = np.hstack(as_plant(self.continuous.A, self.continuous.B))
        variables = {"rates": variable("row column", rates, "[A B] in continuous time")}
        return result.assign(variables, dt=self.continuous.dt)

    def _matrices(self) -> tuple[Any, Any]:
        """G and H."""
        if self.random:
            return random_plant(**dict(self.random))
        G, H = discretise(**dict(self.continuous)) if self.continuous else as_plant(self.G, self.H)
        if len(G) == 1:
            return G, H
        remedy = "If G and H are in continuous time, give them as `continuous`."
        if self.continuous:
            remedy = "dt is the length of a step, and not a rate in hertz."
            if np.abs(np.linalg.eigvals(np.array(self.continuous.A)) - 1).max() < 0.25:
                cause = "The eigenvalues of A all lie near 1, as those of a sampled plant do."
                warnings.warn(f"{cause} If A is discrete, give it as G, and B as H.", stacklevel=1)
        if (growth := spectral_radius(G)) > FAST_GROWTH:
            warnings.warn(f"A mode grows {growth:.3g}-fold in each step. {remedy}", stacklevel=1)
        return G, H

    @cached_property
    def _linearised_task(self) -> BuiltSystem:
        keys = ("Q", "R", "N", "Q_final", "process_cov", "state", "action", "state_names")
        given = {key: getattr(self, key) for key in keys}
        start = {key: value for key, value in self.start or () if value is not None}
        sees = self.pd.position if self.pd else self.outputs  # so the observation need not tell all
        registered_name(self.gymnasium or "")  # GymTask would import a module that nobody named
        task = GymTask(self.task, **given, **start, outputs=sees)
        if self.mjcf:
            task.operating_point = replace(task.operating_point, mjcf=self.mjcf.model_dump())
        names = self.state_names, self.action_names
        return BuiltSystem.of_task(self.system, task, self._structured(task.problem), *names)

    def _structured(self, problem: Problem) -> Problem:
        """With outputs, a mask or PD control, and any delay, lag and sensor noise."""
        problem = problem.but(outputs=self.outputs, mask=self.mask)
        problem = pd_problem(problem, **dict(self.pd)) if self.pd else problem
        return problem.but(**{key: getattr(self, key) for key in HARDWARE})

    def _named(self, problem: Problem) -> BuiltSystem:
        origin = {"random_plant": json.dumps(dict(self.random))} if self.random else {}
        names = self.state_names, self.action_names
        return BuiltSystem.of_problem(self.system, self._structured(problem), *names, **origin)
