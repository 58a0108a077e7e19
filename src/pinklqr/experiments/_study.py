"""A whole study, with a section for each experiment, and `run`, which does one from Python."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike
from pydantic import SkipValidation, create_model

from pinklqr import experiments
from pinklqr._numerics.display import tracked
from pinklqr.envs.environments import as_environment, name_of
from pinklqr.envs.imports import import_module_of
from pinklqr.experiments._base import Experiment, SystemExperiment, error_prefix
from pinklqr.experiments._datasets import flagging_estimates
from pinklqr.experiments._system import BuiltSystem, Names
from pinklqr.experiments.tasks import Measure
from pinklqr.io.results import Dataset, checksum
from pinklqr.linearisation.task import GymTask
from pinklqr.model.problem import START, Problem
from pinklqr.model.stability import warn_unless_stable
from pinklqr.noise import Noise, noise_settings
from pinklqr.study import reading
from pinklqr.study.reading import validated
from pinklqr.study.schema import AuditKeys, TopLevel, section
from pinklqr.study.system import Shared, System
from pinklqr.study.values import Section, SystemName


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


Subject = Problem | GymTask

RUNNABLE = [name for name in SECTIONS if name in EXPERIMENTS]
ELSEWHERE = "Fields of the noise go in noise= or sweep=, and a plant's in its Problem."


class Call(Study):
    """The study that a call of `run` stands for. Its systems are objects, and may be none."""

    systems: dict[SystemName, SkipValidation[System]]


@overload
def run(
    experiment: str, system: Subject | str | None = None, *given: Any, **keys: Any
) -> Dataset: ...
@overload
def run(experiment: str, system: Mapping[str, Subject], *given: Any, **keys: Any) -> Any: ...
def run(
    experiment: str,
    system: Any = None,
    K: ArrayLike | Mapping[str, ArrayLike] | None = None,
    *,
    policy: Any = None,
    seed: int = 0,
    state_names: Names = None,
    action_names: Names = None,
    **settings: Any,
) -> Dataset | dict[str, Dataset]:
    """One experiment of a study, which gives the dataset that the workflow would store, unaudited.

    Parameters
    ----------
    experiment : str
        A section of a study, such as "spread" or "learned_grid".
    system : Problem, GymTask, or a mapping from names to those
        "spectra" needs none. Random draws are keyed by the name, which is "system" for a lone one.
    K : (m, n) array, or a mapping from names to those
        The gain, by default `default_gain`.
    policy : anything that `Policy` takes, or a mapping from names to those
        For "measurement", whose system is a task's name or an environment.
    seed : int
    state_names, action_names : list of str
        Labels for the dataset and its figure.
    **settings
        The keys of that section, with noise models and arrays wherever a study has their
        settings. A section that the experiment builds on goes by its name, as a dict.

    Returns
    -------
    xarray.Dataset
        For a mapping, a dict of them by name, unless the experiment gives one for all.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> dataset = pl.run("spread", cart, K=[1, 2], schemes={"pink": pl.ColoredNoise()})
    >>> round(dataset["cost_std"].sel(scheme="pink").item(), 3)
    42.585
    """
    if experiment not in RUNNABLE:
        close = get_close_matches(str(experiment), RUNNABLE, 1) or RUNNABLE
        raise ValueError(f"There is no experiment {experiment!r}. Use {', '.join(close)}.")
    if policy is not None and (K is not None or experiment != "measurement"):
        raise ValueError("policy is for measurement, where it stands in place of K.")
    K = K if policy is None else policy
    subjects = dict(system) if isinstance(system, Mapping) else {"system": system}
    gains: Mapping[str, Any]
    gains = K if isinstance(K, Mapping) and "weights" not in K else dict.fromkeys(subjects, K)
    if unknown := gains.keys() - subjects.keys():
        raise ValueError(f"K names {', '.join(map(repr, unknown))}, which is no system.")

    _refuse_unused(experiment, K, settings)
    others = {key: settings.pop(key) for key in (settings.keys() - {experiment}) & {*RUNNABLE}}
    sections = _as_in_a_study(others | {experiment: settings})
    given = {name: subject for name, subject in subjects.items() if subject is not None}
    with error_prefix(experiment):
        if experiment == "measurement":
            for env in given.values():
                import_module_of(env)
            given = {name: as_environment(env) for name, env in given.items()}
            systems = {
                name: System.model_construct(gymnasium=name_of(env)) for name, env in given.items()
            }
        else:
            systems = {name: _system_keys(one, gains.get(name)) for name, one in given.items()}
    study = validated({"seed": seed, "systems": systems, **sections}, Call, ELSEWHERE)

    @cache
    def built(name: str) -> BuiltSystem:
        return _built(name, given[name], state_names, action_names)

    def on_its_system(step: Experiment) -> Experiment:
        if isinstance(step, Measure):
            return step.on(given[str(step.system)], gains.get(str(step.system)))
        if isinstance(step, SystemExperiment):
            return step.with_system(built(str(step.system)))
        return step

    with error_prefix(experiment):
        if not given and getattr(study, experiment).needs_system:
            raise ValueError("it needs a system: a Problem, a GymTask or, to measure, a task.")
        # With all else switched off, a section asks for the steps that it builds on.
        idle = {name: getattr(study, name).but(enabled=False) for name in RUNNABLE}
        steps = getattr(study, experiment).steps(study.model_copy(update=idle), built)
        datasets = _run_steps(list(map(on_its_system, steps)), sections.keys())
    datasets = [dataset for dataset in datasets if dataset.attrs["experiment"] == experiment]
    for dataset in datasets:
        warn_unless_stable(dataset.attrs.get("spectral_radius", 0.0))
    if isinstance(system, Mapping) and "system" in datasets[0].attrs:
        return {dataset.attrs["system"]: dataset for dataset in datasets}
    return datasets[0]


def _refuse_unused(experiment: str, K: object, settings: Mapping[str, Any]) -> None:
    """A study's settings serve many experiments, but a call's are meant for this one."""
    given = {key for key, value in {"K": K, **settings}.items() if value is not None}
    for key in given & set(getattr(SECTIONS[experiment], "ignores", ())):
        raise ValueError(f"{experiment} does not depend on {key}. Drop it.")
    schemes = settings.get("schemes")
    models = schemes.values() if isinstance(schemes, Mapping) else ()
    if "noise" in given and any(isinstance(model, Noise) for model in models):
        raise ValueError("A model among the schemes has all its own settings. Drop noise.")


def _run_steps(steps: Sequence[Experiment], sections: Set[str]) -> list[Dataset]:
    """Each in turn, with the results before it on its own system."""
    for step in steps:
        step.check()
    if unused := sections - {step.name for step in steps}:
        raise ValueError(f"it does not build on {min(unused)}. Drop that.")
    done: list[Dataset] = []
    for step in tracked(steps, steps[-1].name):
        system = getattr(step, "system", None)
        inputs = {str(i): d for i, d in enumerate(done) if system in (None, d.attrs.get("system"))}
        dataset = flagging_estimates(step.with_inputs(inputs).run)
        done.append(dataset.assign_attrs(experiment=step.name, checksum=checksum(dataset)))
    return done


def _system_keys(subject: Subject, K: ArrayLike | None) -> System:
    """What a study would say of the system, beside its plant."""
    if isinstance(subject, GymTask):
        keys = () if subject.operating_point.from_resets else subject.problem.given.keys() & START
        start: Any = {key: subject.problem.given[key] for key in keys}
        return System.model_construct(gymnasium=subject.operating_point.name, K=K, **start)
    if not isinstance(subject, Problem):
        raise ValueError(f"A system is a Problem or a GymTask, not {type(subject).__name__}.")
    shared: Any = {key: value for key, value in subject.given.items() if key in Shared.model_fields}
    shared |= {} if "horizon" in subject.missing else {"horizon": subject.horizon}
    return System.model_construct(K=K, **shared | {"discount": subject.discount})


def _built(name: str, subject: Subject, states: Names, actions: Names) -> BuiltSystem:
    if isinstance(subject, GymTask):
        system = BuiltSystem.of_task(name, subject, subject.problem, states, actions)
        return replace(system, task=subject)
    bare = subject.but(**dict.fromkeys(subject.given.keys() & Shared.model_fields), discount=1.0)
    return BuiltSystem.of_problem(name, bare, states, actions)


def _as_in_a_study(value: Any) -> Any:
    """Noise models and arrays, as the mappings and lists that a study file would have."""
    if isinstance(value, Noise):
        return noise_settings(value)
    if isinstance(value, Mapping):
        return {key: _as_in_a_study(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_as_in_a_study, value))
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value
