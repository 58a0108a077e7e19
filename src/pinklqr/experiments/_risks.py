"""Where a problem has limits, every result carries the risk of each of its noises."""

import json

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.exact.risk import grid_risks
from pinklqr.experiments._datasets import stored_noise, variable
from pinklqr.io.results import Dataset, stored_problem
from pinklqr.model.bounds import LIMITS
from pinklqr.model.risk import (
    BEARABLE,
    CONFIDENCE,
    DOUBT,
    SMALL,
    VOID,
    Risk,
    is_bearable,
    percent,
)
from pinklqr.noise import noise_from_settings
from pinklqr.noise.grid import NoiseGrid, sweep

MOST_LISTED = 8
# Each stored variable, the attribute of `Risk` that it holds, and its meaning.
VARIABLES = {
    "episode_risk": ("episode", "upper bound on the chance that the clipped loop fails"),
    "risk_exact": ("exact", f"false where that bound is sampled, at {CONFIDENCE}"),
    "risk_episodes": ("episodes", "episodes of the clipped loop that were sampled"),
    "risk_failures": ("failures", "how many of those failed"),
    "clipped_share": ("clipped_share", "expected share of steps with a clipped action"),
    "clipped_cost": ("clipped_cost", "mean cost of those that did not fail; missing if too few"),
    "clipped_cost_error": ("clipped_cost_error", "its standard error"),
    "clipping_matters": ("clipping_matters", "true where clipping moves their cost by over 3%"),
}


def with_risks(dataset: Dataset) -> Dataset:
    """Under the gain `K` or, where there is none, under each cell's own `gain`."""
    if not LIMITS.keys() & set(dataset.variables):
        return dataset
    problem, (dims, cells) = stored_problem(dataset), _cells(dataset)
    gains = dataset["K"].values if "K" in dataset else dataset["gain"].values
    gains = gains if "K" in dataset else gains.reshape(-1, *problem.mask.shape)
    by_cell = dict(grid_risks(problem, gains, cells))
    risks = [by_cell[cell] for cell in range(len(cells))]

    def over_cells(attribute: str) -> Array:
        shape = [dataset.sizes[name] for name in dims]
        return np.reshape([getattr(risk, attribute) for risk in risks], shape)

    over, past = " ".join(dims), ~is_bearable(over_cells("worst"))
    dataset = dataset.assign(
        {name: variable(over, over_cells(key), text) for name, (key, text) in VARIABLES.items()},
    ).assign(past_limits=variable(over, past, f"true where a risk or share is above {BEARABLE}"))
    return dataset.assign_attrs(risk_note=_note(dataset, dims, risks))


def _cells(dataset: Dataset) -> tuple[list[str], NoiseGrid]:
    """The dataset's noises, and the dimensions along which they lie."""
    if "scheme_noise" not in dataset:
        dims = dataset.attrs["sweep"].split()
        return dims, sweep(stored_noise(dataset), {name: dataset[name].values for name in dims})
    texts = dataset["scheme_noise"]
    factors = dataset.get("sigma_factor", texts.copy(data=np.ones(len(texts))))
    schemes = [noise_from_settings(json.loads(text)) for text in texts.values]
    scheme_of = np.arange(len(schemes)).repeat(factors.size // len(schemes))
    return list(map(str, factors.dims)), NoiseGrid(schemes, scheme_of, factors.values.ravel())


def _note(dataset: Dataset, dims: list[str], risks: list[Risk]) -> str:
    """The risk, and what clipping does to the cost, in a few sentences for figures."""
    worst = np.array([risk.worst for risk in risks])
    sampled = "" if all(risk.exact for risk in risks) else f" (SAMPLED, {CONFIDENCE})"
    if len(risks) == 1:
        sampled, numbers = "", risks[0].in_words
    elif len(dims) == 1 and len(risks) <= MOST_LISTED:
        axis = {"beta": "β", "sigma": "σ"}.get(dims[0], dims[0])
        names = [n if isinstance(n, str) else f"{axis} = {n:g}" for n in dataset[dims[0]].values]
        numbers = "; ".join(f"{percent(w)} for {n}" for n, w in zip(names, worst, strict=True))
    else:
        numbers = f"{'up to ' * bool(worst.max() >= 1e-4)}{percent(worst.max())}"
    notes = [f"Risk of meeting a limit{sampled}: {numbers}."]
    if moved := [risk for risk in risks if risk.clipping_matters]:
        most = max(moved, key=lambda risk: abs(risk.clipped_cost / risk.linear_cost - 1))
        where = f" in {len(moved)} of {len(risks)} cases; at worst," * (len(risks) > 1)
        notes.append(f"Clipping moves the cost{where or ':'} {most.cost_in_words}.")
    if not is_bearable(worst).all():
        notes.append(f"Above {BEARABLE:.0%}, {VOID}.")
    elif worst.max() >= SMALL:
        notes.append(f"{DOUBT}.")
    return " ".join(notes)
