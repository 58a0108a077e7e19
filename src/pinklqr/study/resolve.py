"""The settings of one experiment on one system: section over system over top level over default.

Each experiment gets only the settings that it depends on, so that changing another reruns nothing.
"""

from typing import Any

import numpy as np

from pinklqr.core.noise import KINDS
from pinklqr.experiments.case import Case
from pinklqr.study.schema import Schemes, Section, Shared, Study, Swept

Settings = dict[str, Any]

RANDOM = ("trajectories", "monte_carlo", "comparison", "spread")  # the experiments that draw

_COLORS: dict[str, Settings] = {
    f"β = {b}": {"kind": "colored", "beta": float(b)} for b in (0, 1, 2)
}
_ADDITIVE: dict[str, Settings] = {
    "white": {"kind": "white"},
    "pink": _COLORS["β = 1"],
    "red": _COLORS["β = 2"],
    "Ornstein–Uhlenbeck": {"kind": "ou"},
}
_EACH_STEP: dict[str, Settings] = {
    "parameter, every step": {"kind": "parameter", "resample_every": 1}
}
_DEPLOYED: dict[str, Settings] = {
    "pink, buffer of 1024 runs on": _COLORS["β = 1"] | {"length": 1024, "run_on": True},
    "parameter, per episode": {"kind": "parameter"},
    "gSDE, every 4 steps": {"kind": "parameter", "resample_every": 4},
}


def system_case(study: Study, name: str, section: Section | None = None) -> Case:
    """A system with its gain and noise, as the top level, the system and the section set them."""
    system = study.systems[name]
    settings: Settings = {"system": name, "horizon": 30}
    settings |= system.model_dump(exclude_none=True, exclude=set(Shared.model_fields))
    if "random" in settings:
        settings["random"].setdefault("seed", study.seed)
    noise: Settings = {"kind": "colored"}
    for level in (study, system, section or Section()):
        given = level.model_dump(exclude_none=True, include=set(Shared.model_fields))
        noise = _layered(noise, given.pop("noise", {}))
        settings |= given
    return Case(settings | {"noise": noise})


def experiment_case(study: Study, experiment: str, name: str) -> Case:
    section: Section = getattr(study, experiment)
    settings = dict(system_case(study, name, section).settings)
    own = set(type(section).model_fields) - set(Section.model_fields) - {"jobs", "sweep", "schemes"}
    settings |= section.model_dump(mode="json", include=own)
    noise = settings["noise"]
    if experiment in RANDOM:
        settings["seed"] = study.seed
    if isinstance(section, Swept):
        sweep = _default_sweep(experiment, noise) if section.sweep is None else section.sweep
        # Pairs keep their order in JSON. β comes first and σ last, however the study lists them.
        settings["sweep"] = sorted(sweep.items(), key=lambda axis: (axis[0] == "sigma", axis[0]))
        settings["noise"] = {k: v for k, v in noise.items() if k not in sweep or np.ndim(v)}
    if isinstance(section, Schemes):
        if section.schemes is None:
            schemes = _default_schemes(
                experiment, noise, bool(Case(settings).problem.s0_moment.any())
            )
        else:
            schemes = {k: v.model_dump(exclude_none=True) for k, v in section.schemes.items()}
        # Schemes of several kinds are compared like for like, so none of them inherits a σ.
        base = {"kind": "colored"} if experiment in ("comparison", "coverage") else noise
        settings["schemes"] = [(label, _layered(base, own)) for label, own in schemes.items()]
        del settings["noise"]

    if experiment == "gain_grid":
        settings.pop("K", None)
    elif experiment == "long_run":
        settings["horizons"] = sorted(set(settings["horizons"]))
        settings["horizon"] = settings["horizons"][-1]
        settings.pop("discount", None)
    elif experiment == "recommendation":
        settings["length"] = settings.pop("noise").get("length")
    elif experiment == "trajectories" and settings["episodes"] is None:
        problem = Case(settings).problem
        settings["episodes"] = int(np.clip(2 * 10**7 // (problem.steps * problem.H.size), 2, 1000))
    return Case(settings)


def noise_case(trajectories: Case) -> Case:
    return Case({k: v for k, v in trajectories.settings.items() if k not in ("K", "paths")})


def spectra_case(study: Study) -> Case:
    settings = study.spectra.model_dump(include={"length", "draws"})
    return Case(settings | {"sweep": list(study.spectra.sweep.items()), "seed": study.seed})


def _layered(base: Settings, over: Settings) -> Settings:
    """A different kind starts afresh: its σ means something else."""
    return base | over if over.get("kind", base["kind"]) == base["kind"] else over


def _default_sweep(experiment: str, noise: Settings) -> Settings:
    ranges = dict(KINDS[noise["kind"]].shape_range)
    if experiment != "trajectories":
        ranges["sigma"] = (0.0, 1.0)
    points = 41 if experiment in ("cost_grid", "gain_grid") else 3
    return {
        name: {"start": start, "stop": stop, "num": points}
        for name, (start, stop) in ranges.items()
        if not np.ndim(noise.get(name, 0))  # values per action are the user's, and are kept
    }


def _default_schemes(experiment: str, noise: Settings, moving: bool) -> dict[str, Settings]:
    """Parameter noise needs a start other than zero to act on: `moving`."""
    if experiment in ("comparison", "coverage"):
        schemes = _ADDITIVE | (_DEPLOYED if experiment == "comparison" else {}) | _EACH_STEP
        return {k: v for k, v in schemes.items() if moving or v["kind"] != "parameter"}
    own = {} if noise["kind"] == "colored" else {noise["kind"]: noise}
    if experiment == "spread":
        return own | _COLORS
    length = noise.get("length", 32)
    return own | {f"{k}, length {length}": v | {"length": length} for k, v in _COLORS.items()}
