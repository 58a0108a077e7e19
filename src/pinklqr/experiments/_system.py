"""A system once it is built: what no experiment's section can change."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pinklqr.envs.operating_point import OperatingPoint
from pinklqr.envs.task import GymTask
from pinklqr.experiments._datasets import as_dataset, axis_labels, default_names, described
from pinklqr.io.results import Dataset, stored_problem
from pinklqr.model.fields import FIELDS
from pinklqr.model.problem import Problem

Names = Sequence[str] | None

ARRAYS = [name for name, field in FIELDS.items() if field.of_plant]
ATTRS = ("system", "random_plant", "task", "task_summary")  # passed on to every result


@dataclass(frozen=True, eq=False)
class BuiltSystem:
    """`names` label the states, the actions and the policy's inputs.

    A task's `problem` also holds its horizon, start, action scale and limits, as defaults.
    """

    problem: Problem
    names: dict[str, list[str]]
    attrs: dict[str, str]
    task: GymTask | None = None  # if it is at hand, and need not be made from its name

    @classmethod
    def named(
        cls, name: str, problem: Problem, states: Names, actions: Names, **attrs: str
    ) -> Self:
        names = default_names(problem)
        sizes = {"state": (states, problem.plant_states), "action": (actions, problem.actions)}
        for axis, (labels, size) in sizes.items():
            given = list(map(str, () if labels is None else labels)) or names[axis][:size]
            if len(given) != size or len(set(given)) != size:
                raise ValueError(f"{axis}_names must be {size} different names; found {given}.")
            names[axis] = given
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
        about = {
            "task": json.dumps(vars(task.operating_point)),
            "task_summary": task.operating_point.summary,
        }
        labels = states or task.state_names, actions or task.action_names
        return cls.named(name, problem, *labels, **about)

    @property
    def name(self) -> str:
        return self.attrs["system"]

    @property
    def operating_point(self) -> OperatingPoint | None:
        return OperatingPoint(**json.loads(self.attrs["task"])) if "task" in self.attrs else None

    def dataset(self) -> Dataset:
        found = described("The plant and its cost", {}, self.problem)
        if not self.operating_point:
            kept = {k: v for k, v in found.attrs.items() if k in ("title", "model", "memory")}
            arrays = found[[name for name in ARRAYS if name in found]]
            found = arrays.drop_attrs(deep=False).assign_attrs(kept)
        labels = as_dataset(axis_labels(self.problem, self.names), {}).coords
        return found.assign_coords(labels).assign_attrs(self.attrs)

    @classmethod
    def stored(cls, dataset: Dataset) -> Self:
        arrays: dict[str, Any] = {name: dataset[name].values for name in ARRAYS if name in dataset}
        problem = Problem(**arrays, horizon=1, memory=dataset.attrs.get("memory", 0))
        problem = stored_problem(dataset) if "task" in dataset.attrs else problem
        names = default_names(problem)
        names |= {axis: dataset[axis].values.tolist() for axis in names if axis in dataset}
        return cls(problem, names, {k: dataset.attrs[k] for k in ATTRS if k in dataset.attrs})


SystemBuilder = Callable[[str], BuiltSystem]  # builds a system, given its name
