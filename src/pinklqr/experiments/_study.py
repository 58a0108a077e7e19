"""A whole study: the top level of study/schema.py, with a section for each experiment."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from pinklqr.experiments._base import Experiment, declared
from pinklqr.study import reading
from pinklqr.study.schema import AuditKeys, TopLevel, section
from pinklqr.study.step import Section

SECTIONS: dict[str, type[Section]] = {
    name: model
    for name, model in declared().items()
    if issubclass(model, Experiment) and model.is_section
} | {"audit": AuditKeys}


def _summary(model: type[Section]) -> str | None:
    """What a section computes. An experiment says so at the top of its module."""
    return (sys.modules[model.__module__] if issubclass(model, Experiment) else model).__doc__


if TYPE_CHECKING:

    class Study(TopLevel):
        audit: AuditKeys

else:
    Study = create_model(
        "Study",
        __base__=TopLevel,
        __doc__="A pinklqr study, in YAML or JSON. See docs/study-files.md.",
        **{name: section(model, _summary(model)) for name, model in SECTIONS.items()},
    )


def read_study(paths: Sequence[Path], flags: Mapping[str, Any] | None = None) -> Study:
    return reading.read(Study, paths, flags)


def experiments_of(study: Study) -> list[Experiment]:
    """Those that are switched on."""
    return [value for _, value in study if isinstance(value, Experiment) and value.enabled]
