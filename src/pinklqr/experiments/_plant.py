"""A system once it is built: what no experiment's section can change."""

from dataclasses import dataclass
from typing import Any, Self

from pinklqr.datasets import Dataset, as_dataset, axis_labels, default_names, described
from pinklqr.model.fields import FIELDS
from pinklqr.model.problem import Problem

ARRAYS = [name for name, field in FIELDS.items() if field.of_plant]
ATTRS = ("system", "random_plant")  # passed on to every result


@dataclass(frozen=True)
class Plant:
    """`names` label the states, the actions and the policy's inputs."""

    problem: Problem
    names: dict[str, list[str]]
    attrs: dict[str, str]

    @property
    def name(self) -> str:
        return self.attrs["system"]

    def dataset(self) -> Dataset:
        whole = described("The plant and its cost", {}, self.problem)
        kept = {k: v for k, v in whole.attrs.items() if k in ("title", "model", "memory")}
        arrays = whole[[name for name in ARRAYS if name in whole]].drop_attrs(deep=False)
        labels = as_dataset(axis_labels(self.problem, self.names), {}).coords
        return arrays.assign_coords(labels).assign_attrs(kept | self.attrs)

    @classmethod
    def stored(cls, dataset: Dataset) -> Self:
        arrays: dict[str, Any] = {name: dataset[name].values for name in ARRAYS if name in dataset}
        problem = Problem(**arrays, horizon=1, memory=dataset.attrs.get("memory", 0))
        names = default_names(problem)
        names |= {axis: dataset[axis].values.tolist() for axis in names if axis in dataset}
        return cls(problem, names, {k: dataset.attrs[k] for k in ATTRS if k in dataset.attrs})
