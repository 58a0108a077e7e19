"""Checks of the results behind Figs. 1 to 6."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence, optimality, spread_evenly
from pinklqr.audit.findings import Finding, agrees, matches_sample, undecided
from pinklqr.core import additive
from pinklqr.core.arrays import Array, spectral_radius
from pinklqr.core.basis import HARMLESS, rounding_error, safe_basis
from pinklqr.core.batches import Cells, covariance_batches
from pinklqr.core.cost import cost_or_estimate
from pinklqr.core.gain import additive_objective
from pinklqr.core.noise import AdditiveNoise, Noise
from pinklqr.core.problem import Problem
from pinklqr.experiments.datasets import stored_cells, stored_noise

RECOMPUTED_WORK = 2 * 10**7  # (T+1)(n+m)², summed over the cells that are recomputed
SLOW_CELLS = 5  # recomputed where cells cannot be batched


def spectra(found: Evidence) -> Iterator[Finding]:
    beta, frequency, draws = (
        found["beta"][:, None],
        found["frequency"],
        found.dataset.attrs["draws"],
    )
    theory = found["exact_power"][:, :1] * (frequency / frequency[0]) ** -beta
    yield agrees("exact spectrum against f^-beta", found["exact_power"], theory)
    # The mean periodogram is χ², whose cube root is very nearly normal (Wilson and Hilferty).
    freedom = draws * np.where(frequency == 0.5, 1, 2)
    variance = 2 / (9 * freedom)
    ratio = np.cbrt(found["sampled_power"] / theory)
    yield matches_sample(
        "sampled spectrum against theory", 1 - variance, ratio, variance**0.5, draws
    )
    centred = np.log(frequency) - np.log(frequency).mean()
    error = np.sqrt(np.sum(centred**2 * 2 / freedom)) / np.sum(centred**2)
    yield matches_sample(
        "fitted slope against -beta", -beta.T, found["slope"], error, draws, scale=1
    )


def trajectories(found: Evidence) -> Iterator[Finding]:
    check, episodes = "exact trajectory against the sample mean", found.dataset.attrs["episodes"]
    if "expected" not in found.dataset:
        yield undecided(check, 1, "there is no exact trajectory for this noise")
        return
    mean, error = found["mean"], found["standard_error"]
    size = np.max(np.hypot(mean, error * np.sqrt(episodes)), axis=-2, keepdims=True)
    trusted = bool(found["trustworthy"].all())
    yield matches_sample(check, found["expected"], mean, error, episodes, trusted, size)


def cost_grid(found: Evidence) -> Iterator[Finding]:
    problem, K, noise = found.problem, found["K"], stored_noise(found.dataset)
    exact = np.broadcast_to(found.dataset.get("exact", True), found["cost"].shape).ravel()
    if not exact.all():
        yield undecided("cost", int(np.sum(~exact)), "it is an estimate; there is no exact value")
    for name, model in (("cost", noise), ("cost_unit_variance", noise.at_unit_variance())):
        if name not in found.dataset or not exact.any():
            continue
        cells = stored_cells(found.dataset, model).take(np.flatnonzero(exact))
        stored = found[name].ravel()[exact]
        yield _recomputed(f"{name} against the step-by-step recursion", problem, K, cells, stored)
        for cell in _simulated_cells(cells):
            label = f"{name} at {_name(cells.noise(cell))}"
            yield found.cost_by_simulation(label, stored[cell], K, cells.noise(cell))


def _recomputed(check: str, problem: Problem, K: Array, cells: Cells, stored: Array) -> Finding:
    """A grid comes from the cost-to-go, backward in time; `expected_cost` runs forward."""
    if not isinstance(cells.shapes[0], AdditiveNoise):
        chosen = spread_evenly(len(cells), SLOW_CELLS)
        again = [cost_or_estimate(problem, K, cells.noise(cell)).total for cell in chosen]
        return agrees(check, stored[chosen], again)
    recomputed = np.full(len(cells), np.nan)
    for shape in spread_evenly(len(cells.shapes), min(_affordable(problem), 250)):
        cost, members = cost_or_estimate(problem, K, cells.shapes[shape]), cells.shape_of == shape
        recomputed[members] = cost.noise_free + cost.excess * cells.factor[members] ** 2
    return agrees(check, stored[~np.isnan(recomputed)], recomputed[~np.isnan(recomputed)])


def gain_grid(found: Evidence) -> Iterator[Finding]:
    problem, cells = found.problem, stored_cells(found.dataset)
    gains, cost = found["gain"].reshape(-1, *problem.mask.shape), found["cost"].ravel()
    radius = spectral_radius(problem.G - problem.H @ gains @ problem.outputs)
    chosen = spread_evenly(len(cells), _affordable(problem))
    error = rounding_error(problem, gains[chosen] @ problem.outputs, problem.steps)
    batched = isinstance(cells.shapes[0], AdditiveNoise) and error.max() <= HARMLESS
    chosen = chosen if batched else spread_evenly(len(cells), SLOW_CELLS)
    checked = cells.take(chosen)

    def cost_of(K: Array) -> Array:
        if not batched:
            costs = [cost_or_estimate(problem, gain, checked.noise(i)) for i, gain in enumerate(K)]
            return np.array([cost.total for cost in costs])
        totals = np.empty(len(K))
        for batch, unit in covariance_batches(problem, checked):
            covariance = unit.scaled(checked.factor[batch, None])
            objective = additive_objective(problem, covariance)
            totals[batch] = objective(K[batch] @ problem.outputs, np.arange(len(batch))).cost
            totals[batch] += additive.direct_cost(problem, covariance)
        return totals

    yield agrees("cost against that of the stored gain", cost[chosen], cost_of(gains[chosen]))
    yield from optimality("gain", gains[chosen], found["converged"].ravel()[chosen], cost_of)
    yield agrees(
        "spectral radius against the stored gain", found["spectral_radius"].ravel(), radius
    )
    for cell in _simulated_cells(cells):
        noise = cells.noise(cell)
        yield found.cost_by_simulation(f"cost at {_name(noise)}", cost[cell], gains[cell], noise)


def cost_split(found: Evidence) -> Iterator[Finding]:
    problem, K = found.problem, found["K"]
    size = np.abs(found["per_step"]).max()
    parts = [name for name in ("direct", "propagated", "cross") if name in found.dataset] or [
        "excess"
    ]
    summed = found["noise_free"] + sum(found[name] for name in parts)
    yield agrees("cost per step against the sum of its terms", found["per_step"], summed, size)
    yield agrees("cost against the sum over steps", found["cost"], summed.sum())

    basis = safe_basis(problem, K)
    problem, gain = basis.problem, basis.gain
    C, W = problem.G - problem.H @ gain, problem.Q + gain.T @ problem.R @ gain
    moment, plain = problem.s0_moment, []
    for weight in problem.step_weights[:10_000]:
        plain.append(weight * np.trace(W @ moment))
        moment = C @ moment @ C.T
    yield agrees("noise-free cost against a plain loop", found["noise_free"][:10_000], plain, size)
    if found["exact"]:
        yield found.cost_by_simulation("cost", float(found["cost"]), K, stored_noise(found.dataset))
    else:
        yield undecided("cost", 1, "it is an estimate; there is no exact value")


def monte_carlo(found: Evidence) -> Iterator[Finding]:
    check, episodes = "cost against the stored simulation", found.dataset.attrs["episodes"]
    if "cost" not in found.dataset:
        yield undecided(check, found["sample_mean"].size, "there is no exact value")
        return
    columns = [found[name].ravel() for name in ("cost", "sample_mean", "standard_error")]
    for trusted in (True, False):
        cost, mean, error = (column[found["trustworthy"].ravel() == trusted] for column in columns)
        if len(cost):
            yield matches_sample(check, cost, mean, error, episodes, trusted)


def _affordable(problem: Problem) -> int:
    return RECOMPUTED_WORK // (problem.steps * sum(problem.H.shape) ** 2)


def _simulated_cells(cells: Cells) -> list[int]:
    """The loudest cell of the first and of the last shape, and the middle of the grid."""
    ends = (np.flatnonzero(cells.shape_of == shape) for shape in (0, len(cells.shapes) - 1))
    loudest = [int(members[cells.factor[members].argmax()]) for members in ends]
    return sorted({*loudest, len(cells) // 2})


def _name(noise: Noise) -> str:
    return f"{noise.label()}, σ = {noise.scale.max():.4g}"
