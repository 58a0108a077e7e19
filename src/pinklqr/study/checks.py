"""Everything that can be refused before a job starts, beyond what the schema sees."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import numpy as np

from pinklqr.core import limits, multiplicative
from pinklqr.core.basis import safe_basis
from pinklqr.core.batches import check_axes, sweep
from pinklqr.core.exploration import coverage
from pinklqr.core.gain import check_optimisable
from pinklqr.core.loop import require_finite
from pinklqr.core.noise import AdditiveNoise, ColoredNoise, Noise, ParameterNoise, WhiteNoise
from pinklqr.core.recommend import check_beta_range, extra_cost
from pinklqr.core.scaling import scale_to_cost
from pinklqr.core.spread import check_spread
from pinklqr.core.steady_state import average_cost
from pinklqr.experiments.case import Case
from pinklqr.study.reading import StudyError
from pinklqr.study.resolve import RANDOM, experiment_case, spectra_case, system_case
from pinklqr.study.schema import MOST_PANELS, Study

MOST_SIMULATED_CELLS = 1000
MOST_DECADES = 24
CLAIMS_NEED: dict[str, list[str]] = {  # experiments, and the axes that they must sweep
    "trajectories": ["beta"],
    "cost_grid": ["beta", "sigma"],
    "gain_grid": ["beta", "sigma"],
    "monte_carlo": ["beta", "sigma"],
    "cost_split": [],
}
PAPER_SYSTEM = "double_integrator"


@contextmanager
def blame(source: Path, key: str) -> Iterator[None]:
    """Adds the file and the key to an error from the library."""
    try:
        yield
    except ValueError as error:
        raise StudyError(f"{source}: {key}: {error}") from None


def checked_cases(study: Study, source: Path) -> dict[tuple[str, str], Case]:
    """The case of every experiment that is switched on, by (experiment, system)."""
    for name in study.systems:
        with blame(source, f"systems.{name}"):
            case = system_case(study, name)
            _ = case.names, case.noise, case.K if "K" in case.settings else None
    cases = {}
    if study.spectra.enabled:
        with blame(source, "spectra"):
            cases["spectra", ""] = case = spectra_case(study)
            limits.require("The number of values of beta", _cells(case), MOST_PANELS)
            limits.require(
                "draws × length", case["draws"] * case["length"], limits.STORED_NUMBERS / 5
            )
            decades = np.abs(case.axes["beta"]).max() * np.log10(case["length"] / 2)
            remedy = "Rounding would hide the rest; lower beta or length."
            limits.require("The spectrum's range in decades", decades, MOST_DECADES, remedy)
    for experiment, section in study.sections().items():
        for name in dict.fromkeys(section.systems or study.systems):
            with blame(source, f"{experiment} for systems.{name}"):
                cases[experiment, name] = case = experiment_case(study, experiment, name)
                _check(experiment, case)
    if not cases:
        raise StudyError(f"{source}: every experiment is switched off. Switch one on.")
    return cases


def can_judge_claims(cases: dict[tuple[str, str], Case]) -> bool:
    """Whether the study still has the paper's experiments on the paper's system and noise."""
    for experiment, axes in CLAIMS_NEED.items():
        case = cases.get((experiment, PAPER_SYSTEM))
        if case is None or case["noise"]["kind"] != "colored" or case.gain_source != "LQR gain":
            return False
        if axes and (list(case.axes) != axes or len(case.axes["beta"]) < 2):
            return False
    return True


def _sizes(case: Case) -> dict[str, int]:
    return {k: len(v) if isinstance(v, list) else v["num"] for k, v in case["sweep"]}


def _cells(case: Case) -> int:
    return prod(_sizes(case).values())


def _models(case: Case) -> list[Noise]:
    """The noises that the case uses; of a large sweep, those at its ends and evenly between."""
    if "schemes" in case.settings:
        return list(case.schemes.values())
    if "sweep" not in case.settings:
        return [case.noise] if "noise" in case.settings else []
    check_axes(case.noise, _sizes(case))
    ends = {
        k: v[np.unique(np.linspace(0, len(v) - 1, 50).astype(int))] for k, v in case.axes.items()
    }
    return list(sweep(case.noise, ends).shapes)


def _check(experiment: str, case: Case) -> None:
    problem, models = case.problem, _models(case)
    for noise in models:
        noise.check(problem)
    if experiment == "gain_grid":
        size = _cells(case) * problem.mask.size
        limits.require("cells × entries of K", size, limits.STORED_NUMBERS / 5)
        for noise in models:
            try:
                check_optimisable(problem, noise)
            except ValueError as error:
                raise ValueError(f"{error} Or set `gain_grid: false`.") from None
        return

    basis = safe_basis(problem, case.K)
    with np.errstate(all="ignore"):
        C = basis.problem.G - basis.problem.H @ basis.gain
        # A sampled cost's variance holds the fourth power of the state.
        power = 4 if experiment in RANDOM else 2
        require_finite(np.linalg.matrix_power(C, problem.horizon) ** power)
    if experiment == "trajectories":
        limits.require("The number of panels in the sweep", _cells(case), MOST_PANELS)
        for noise in models:
            noise.draw_size(problem)  # refuses noise that cannot be drawn over this horizon
        limits.require(
            "panels × episodes × (horizon + 1) × states × actions",
            _cells(case) * case["episodes"] * problem.steps * problem.H.size,
            limits.STORED_NUMBERS,
            "Use fewer episodes.",
        )
    elif experiment == "monte_carlo":
        limits.require("The number of cells", _cells(case), MOST_SIMULATED_CELLS)
        limits.require("cells × episodes", _cells(case) * case["episodes"], 10 * limits.EPISODES)
    elif experiment == "recommendation":
        check_beta_range(case["beta_range"])
        excess = extra_cost(problem, case.K, case["budget"])
        for noise in (WhiteNoise(), ColoredNoise(case["beta_range"][1], length=case["length"])):
            priced = scale_to_cost(problem, case.K, noise, excess)
            coverage(problem, case.K, priced, case["of"], case["part"])  # refuses a singular one
    elif experiment == "spread":
        limits.require(
            "schemes × episodes", len(models) * case["episodes"], limits.STORED_NUMBERS / 5
        )
    for label, noise in case.schemes.items() if "schemes" in case.settings else ():
        try:
            _check_scheme(experiment, case, noise)
        except ValueError as error:
            raise ValueError(f"schemes.{label}: {error}") from None


def _check_scheme(experiment: str, case: Case, noise: Noise) -> None:
    problem = case.problem
    if experiment == "spread":
        check_spread(problem, noise)
    elif experiment == "long_run":
        if not isinstance(noise, AdditiveNoise):
            raise ValueError("parameter noise has no best gain in the long run. Leave it out.")
        average_cost(problem, case.K, noise)
    elif isinstance(noise, ParameterNoise) and not problem.s0_moment.any():
        raise ValueError("parameter noise does nothing from a start at zero. Leave it out.")
    elif not noise.scale.any():
        raise ValueError("sigma must be above zero, since it is scaled.")
    elif experiment == "coverage" and isinstance(noise, ParameterNoise):
        multiplicative.require_affordable(problem, noise, "Coverage")
