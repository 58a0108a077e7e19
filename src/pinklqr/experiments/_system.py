"""A system once it is built: what no experiment's section can change."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pinklqr.experiments._datasets import Result, default_names, describe
from pinklqr.io.results import Dataset, stored_problem
from pinklqr.linearisation.operating_point import OperatingPoint
from pinklqr.linearisation.task import GymTask
from pinklqr.model.arguments import as_names
from pinklqr.model.fields import FIELDS
from pinklqr.model.problem import Problem

Names = Sequence[str] | None

PLANT = [name for name, field in FIELDS.items() if field.of_plant]
ATTRS = ("system", "random_plant", "task", "task_summary")  # passed on to every result


@dataclass(frozen=True, eq=False)
class BuiltSystem:
    """A plant with its cost, the `names` of its states, actions and outputs, and its `ATTRS`.

    A task's `problem` also holds its horizon, start, action scale and limits, as defaults.
    """

    problem: Problem
    names: dict[str, list[str]]
    attrs: dict[str, str]
    task: GymTask | None = None  # if it is at hand, and need not be made from its name
    safe_factors: dict[str, float] = field(default_factory=dict)  # a cache, of default σ

    @classmethod
    def of_problem(
        cls, name: str, problem: Problem, states: Names, actions: Names, **attrs: str
    ) -> Self:
        names = default_names(problem)
        sizes = {"state": (states, problem.plant_states), "action": (actions, problem.actions)}
        for axis, (labels, size) in sizes.items():
            given = list(() if labels is None else labels) or names[axis][:size]
            names[axis] = list(as_names(f"{axis}_names", given, size))
        problem = problem.but(state_names=names["state"])
        if "outputs" not in problem.given:
            names["output"] = names["state"][:]
        if problem.memory:
            suffixes = [""] if problem.memory == 1 else [f" {i + 1}" for i in range(problem.memory)]
            names["state"] += [f"previous PD position{suffix}" for suffix in suffixes]
            names["output"] = [f"{term}{suffix}" for term in ("Kp", "Kd") for suffix in suffixes]
        return cls(problem, names, {"system": name} | attrs)

    @classmethod
    def of_task(
        cls, name: str, task: GymTask, problem: Problem, states: Names, actions: Names
    ) -> Self:
        point = task.operating_point
        attrs = {"task": json.dumps(vars(point)), "task_summary": point.summary}
        labels = states or task.state_names, actions or task.action_names
        return cls.of_problem(name, problem, *labels, **attrs)

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """The inverse of `result`, once that is stored."""
        problem = stored_problem(dataset, FIELDS if "task" in dataset.attrs else PLANT)
        names = default_names(problem)
        names |= {axis: dataset[axis].values.tolist() for axis in names if axis in dataset}
        return cls(problem, names, {k: dataset.attrs[k] for k in ATTRS if k in dataset.attrs})

    @property
    def name(self) -> str:
        return self.attrs["system"]

    @property
    def operating_point(self) -> OperatingPoint | None:
        """Where a task was linearised."""
        return OperatingPoint(**json.loads(self.attrs["task"])) if "task" in self.attrs else None

    @property
    def task_record(self) -> dict[str, Any] | None:
        return self.operating_point.record if self.operating_point else None

    def result(self) -> Result:
        """What problem.nc holds. Only a task has a horizon, start and limits of its own."""
        result = describe(self.problem, names=self.names)
        if not self.operating_point:
            kept = (*PLANT, *self.names, "model")
            result = Result(
                {name: value for name, value in result.variables.items() if name in kept},
                {name: value for name, value in result.attrs.items() if name in kept},
            )
        return result.assign({}, title="The plant and its cost", **self.attrs)


SystemBuilder = Callable[[str], BuiltSystem]  # builds a system, given its name
