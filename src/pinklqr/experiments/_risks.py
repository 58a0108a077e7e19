"""Where a problem has limits, every result carries the risk of each of its noises."""

import json

import numpy as np

from pinklqr._numerics.progress import tracked
from pinklqr.datasets import Dataset, stored_noise, stored_problem, variable
from pinklqr.exact.risk import cell_risks, risks
from pinklqr.model.bounds import LIMITS
from pinklqr.model.risk import BEARABLE, DOUBT, SMALL, VOID, Risk, in_words, is_bearable, percent
from pinklqr.noise import noise_from_settings
from pinklqr.noise.cells import sweep

MOST_LISTED = 8


def with_risks(dataset: Dataset) -> Dataset:
    """Under the gain `K` or, where there is none, under each cell's own `gain`."""
    if not LIMITS.keys() & set(dataset.variables):
        return dataset
    dims, found = _over_schemes(dataset) if "scheme_noise" in dataset else _over_sweep(dataset)
    shape = [dataset.sizes[name] for name in dims]
    episode, clipped, exact = (
        np.reshape([getattr(risk, name) for risk in found], shape)
        for name in ("episode", "clipped_share", "exact")
    )
    over = " ".join(dims)
    dataset = dataset.assign(
        episode_risk=variable(over, episode, "bound on the chance that a state leaves its limits"),
        clipped_share=variable(over, clipped, "expected share of steps with a clipped action"),
        risk_exact=variable(over, exact, "false where those two were sampled"),
        past_limits=variable(
            over, ~is_bearable(np.maximum(episode, clipped)), f"true where one is above {BEARABLE}"
        ),
    )
    return dataset.assign_attrs(risk_note=_note(dataset, dims, found))


def _over_sweep(dataset: Dataset) -> tuple[list[str], list[Risk]]:
    problem, dims = stored_problem(dataset), dataset.attrs["sweep"].split()
    cells = sweep(stored_noise(dataset), {name: dataset[name].values for name in dims})
    if "K" in dataset:
        by_cell = dict(cell_risks(problem, dataset["K"].values, cells))
        return dims, [by_cell[cell] for cell in range(len(cells))]
    gains = dataset["gain"].values.reshape(-1, *problem.mask.shape)
    return dims, [
        next(risks(problem, K, cells.noise(cell))) for cell, K in enumerate(tracked(gains, "risks"))
    ]


def _over_schemes(dataset: Dataset) -> tuple[list[str], list[Risk]]:
    problem, K, texts = stored_problem(dataset), dataset["K"].values, dataset["scheme_noise"]
    factors = dataset.get("sigma_factor", texts.copy(data=np.ones(len(texts))))
    return list(map(str, factors.dims)), [
        risk
        for text, own in zip(texts.values, factors.values, strict=True)
        for risk in risks(problem, K, noise_from_settings(json.loads(text)), own)
    ]


def _note(dataset: Dataset, dims: list[str], found: list[Risk]) -> str:
    """The risk in a sentence or two, for figures."""
    worst = np.array([risk.worst for risk in found])
    sampled = "" if all(risk.exact for risk in found) else " (ESTIMATED)"
    if len(found) == 1:
        sampled, numbers = "", in_words(found[0].episode, found[0].clipped_share, found[0].exact)
    elif len(dims) == 1 and len(found) <= MOST_LISTED:
        axis = {"beta": "β", "sigma": "σ"}.get(dims[0], dims[0])
        names = [n if isinstance(n, str) else f"{axis} = {n:g}" for n in dataset[dims[0]].values]
        numbers = "; ".join(f"{percent(w)} for {n}" for n, w in zip(names, worst, strict=True))
    else:
        low, high = percent(worst.min()), percent(worst.max())
        numbers = high if low == high else f"from {low} to {high}"
    note = f"Risk of meeting a limit{sampled}: {numbers}."
    if not is_bearable(worst).all():
        return f"{note} Above {BEARABLE:.0%}, {VOID}."
    return f"{note} {DOUBT}." if worst.max() >= SMALL else note
