"""Any experiment of a study, on problems that are already in memory."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike
from xarray import Dataset

from pinklqr._numerics.display import tracked
from pinklqr.experiments._base import Experiment, SystemExperiment, error_prefix
from pinklqr.experiments._datasets import flagging_estimates
from pinklqr.experiments._study import SECTIONS, Study
from pinklqr.experiments._system import BuiltSystem, Names
from pinklqr.experiments.tasks import Measure
from pinklqr.io.results import checksum
from pinklqr.linearisation.task import GymTask
from pinklqr.model.problem import START, Problem
from pinklqr.model.stability import warn_unless_stable
from pinklqr.noise import Noise, noise_settings
from pinklqr.study.reading import validated
from pinklqr.study.system import Shared, System

Subject = Problem | GymTask

EXPERIMENTS = [name for name, model in SECTIONS.items() if issubclass(model, Experiment)]
ELSEWHERE = "Fields of the noise go in noise= or sweep=, and a plant's in its Problem."
STAND_IN = {"G": 0, "H": 0}  # a study needs a system, though only its section is read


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
    if experiment not in EXPERIMENTS:
        close = get_close_matches(str(experiment), EXPERIMENTS, 1) or EXPERIMENTS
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
    others = {key: settings.pop(key) for key in (settings.keys() - {experiment}) & {*EXPERIMENTS}}
    sections = _as_in_a_study(others | {experiment: settings})
    keys = {"seed": seed, "systems": dict.fromkeys(subjects, STAND_IN), **sections}
    study = validated(keys, Study, ELSEWHERE)
    given = {name: subject for name, subject in subjects.items() if subject is not None}
    if experiment == "measurement":
        with error_prefix(experiment):
            datasets = _measurements(study, given, gains)
    else:
        systems = {name: _system_keys(subject, gains.get(name)) for name, subject in given.items()}
        built = {name: _built(name, s, state_names, action_names) for name, s in given.items()}
        with error_prefix(experiment):
            datasets = _run_steps(study.model_copy(update={"systems": systems}), experiment, built)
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


def _run_steps(study: Study, experiment: str, built: Mapping[str, BuiltSystem]) -> list[Dataset]:
    """Runs the experiment on each system, after any experiments that it builds on."""
    # With all else switched off, a section asks for the steps that it builds on.
    idle = study.model_copy(update={k: getattr(study, k).but(enabled=False) for k in EXPERIMENTS})
    steps: list[Experiment] = []
    for step in getattr(study, experiment).steps(idle, built.__getitem__):
        if isinstance(step, SystemExperiment):
            step = step.with_system(built[str(step.system)])
        step.check()
        steps.append(step)
    if not built and (not steps or steps[0].needs_system):
        raise ValueError("it needs a system: a Problem or a GymTask.")
    if unused := study.model_fields_set & {*EXPERIMENTS} - {step.name for step in steps}:
        raise ValueError(f"it does not build on {unused.pop()}. Drop that.")
    done: list[Dataset] = []
    for step in tracked(steps, experiment):
        system = getattr(step, "system", None)
        inputs = {str(i): d for i, d in enumerate(done) if system in (None, d.attrs.get("system"))}
        done.append(_dataset(step.with_inputs(inputs)))
    return [dataset for dataset in done if dataset.attrs["experiment"] == experiment]


def _measurements(
    study: Study, tasks: Mapping[str, Any], policies: Mapping[str, Any]
) -> list[Dataset]:
    if not tasks:
        raise ValueError("it needs a task: a registered name or an environment.")
    section: Measure = dict(study)["measurement"]
    study = study.model_copy(update={"systems": dict.fromkeys(tasks, System(gymnasium="given"))})
    steps = [
        section.but(**section.merged(study, name)).with_defaults().on(env, policies.get(name))
        for name, env in tasks.items()
    ]
    for step in steps:
        step.check()
    return list(map(_dataset, tracked(steps, "measurement")))


def _dataset(step: Experiment) -> Dataset:
    dataset = flagging_estimates(step.run)
    return dataset.assign_attrs(experiment=step.name, checksum=checksum(dataset))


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
    return System.model_construct(discount=subject.discount, K=K, **shared)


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
