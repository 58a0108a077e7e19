"""A whole study: the top level of study/schema.py, with a section for each experiment."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from pinklqr import experiments
from pinklqr.experiments._base import Experiment
from pinklqr.study import reading
from pinklqr.study.schema import AuditKeys, TopLevel, section
from pinklqr.study.values import Section


def _declared() -> Iterator[tuple[str, type[Experiment]]]:
    """The experiments with a name, in this package's modules without a leading _."""
    for module in iter_modules(experiments.__path__, f"{experiments.__name__}."):
        for value in vars(import_module(module.name)).values() if "._" not in module.name else ():
            if isinstance(value, type) and issubclass(value, Experiment) and "name" in vars(value):
                yield value.name, value


EXPERIMENTS = dict(sorted(dict(_declared()).items()))
SECTIONS: dict[str, type[Section]] = {
    name: model for name, model in EXPERIMENTS.items() if model.is_section
} | {"audit": AuditKeys}

if TYPE_CHECKING:

    class Study(TopLevel):
        audit: AuditKeys

else:
    Study = create_model(
        "Study",
        __base__=TopLevel,
        __doc__="A pinklqr study, in YAML or JSON. See docs/study-files.md.",
        **{name: section(model) for name, model in SECTIONS.items()},
    )


def read_study(paths: Sequence[Path], flags: Mapping[str, Any] | None = None) -> Study:
    return reading.read(Study, paths, flags)


def experiments_of(study: Study) -> list[Experiment]:
    """Those that are switched on."""
    return [value for _, value in study if isinstance(value, Experiment) and value.enabled]
