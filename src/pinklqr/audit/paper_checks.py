"""Checks of the results behind Figs. 1 to 6."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinklqr.audit.evidence import (
    Evidence,
    amplitude,
    is_minimum,
    shifts,
    stability,
    with_neighbours,
)
from pinklqr.audit.findings import (
    Finding,
    agrees,
    is_lowest,
    matches_mean,
    matches_sample,
    undecided,
)
from pinklqr.audit.plain.episodes import run
from pinklqr.audit.plain.scheme import Scheme


def spectra(found: Evidence) -> Iterator[Finding]:
    beta, frequency, draws = found["beta"], found["frequency"], found.attrs["draws"]
    scheme = Scheme(json.loads(found.attrs["noise"]), found.dataset.sizes["t"])
    theory = np.array([scheme.power_spectrum(value)[1:] for value in beta])
    yield agrees("frequencies against k / length", frequency, np.fft.rfftfreq(scheme.steps)[1:])
    yield agrees("exact spectrum against the generator's formula", found["exact_power"], theory)
    # The mean periodogram is χ², whose cube root is very nearly normal (Wilson and Hilferty).
    freedom = draws * np.where(frequency == 0.5, 1, 2)
    variance = 2 / (9 * freedom)
    ratio = np.cbrt(found["sampled_power"] / theory)
    yield matches_sample(
        "sampled spectrum against theory", 1 - variance, ratio, variance**0.5, draws
    )
    centred = np.log(frequency) - np.log(frequency).mean()
    slope = np.log(found["sampled_power"]) @ centred / np.sum(centred**2)
    yield agrees("fitted slope against least squares", found["slope"], slope, 1)
    error = np.sqrt(np.sum(centred**2 * 2 / freedom)) / np.sum(centred**2)
    yield matches_sample("fitted slope against -beta", -beta, slope, error, draws, scale=1)
    paired = frequency < 0.5
    whitened = (np.fft.rfft(found["sequences"])[..., 1:] / np.sqrt(theory[:, None]))[..., paired]
    parts = np.stack([whitened.real, whitened.imag]).reshape(-1, 1)
    yield amplitude("sequences against the spectrum", parts, np.array([[scheme.steps / 2]]))


def noise(found: Evidence) -> Iterator[Finding]:
    plant = found.plant
    for cell, draws in enumerate(found.cells("draws")):
        scheme = found.cell_noise(cell)
        check = f"draws at {_name(found, cell)} against their covariance"
        if not scheme.is_additive:
            free = scheme.std(plant) > 0
            unit = draws[:, : -(-plant.steps // scheme.hold), free] / scheme.std(plant)[free]
            yield amplitude(check, unit.reshape(-1, 1), np.ones((1, 1)) * free.any())
            continue
        # The mean square of ε[t] − ε[t−1] tells the color, where that of ε[t] tells the scale.
        t, variance = np.arange(plant.steps), scheme.std(plant) ** 2
        own, next_door = scheme.covariance(t, t), scheme.covariance(t[1:], t[:-1])
        change = own[1:] + own[:-1] - 2 * next_door
        for what, samples, exact in (
            ("", draws, own),
            ("steps of ", np.diff(draws, axis=1), change),
        ):
            expected, squares = np.mean(exact * variance), np.mean(samples**2, axis=(1, 2))
            scale = 2 * max(expected, 1e-6 * np.mean(own * variance))  # 2, for an amplitude
            yield matches_mean(what + check, expected, squares, True, scale)


def trajectories(found: Evidence) -> Iterator[Finding]:
    plant, K, episodes = found.plant, found["K"], found.attrs["episodes"]
    stored_noise = replace(found, dataset=found.siblings["noise"]).cells("draws")
    for cell, paths in enumerate(found.cells("paths")):
        scheme, at = found.cell_noise(cell), f"at {_name(found, cell)}"
        if cell < 3 or plant.steps < 10**4:
            again = run(plant, K, scheme, paths[:, 0], stored_noise[cell, : len(paths)]).paths
            # Rounding grows along an ill-conditioned loop, so this is held to fewer digits.
            size = 100 * np.abs(paths).max(axis=(0, 1))
            check = f"paths {at} against the stored noise"
            yield agrees(check, paths, again[..., : len(plant.G)], size)
        mean, error = found.cells("mean")[cell], found.cells("standard_error")[cell]
        if "expected" not in found.dataset:
            yield undecided(f"mean {at}", 1, "there is no exact trajectory for this noise")
            continue
        expected = found.cells("expected")[cell]
        exact = found.exact(K, found.quiet if scheme.is_additive else scheme)["mean"]
        size = 100 * np.abs(expected).max(axis=0) + 1e-4 * np.abs(expected).max()
        yield agrees(f"exact trajectory {at} against the plain recursion", expected, exact, size)
        size = np.max(np.hypot(mean, error * np.sqrt(episodes)), axis=0)
        trusted = bool(found.cells("trustworthy")[cell])
        check = f"exact trajectory {at} against the sample mean"
        yield matches_sample(check, expected, mean, error, episodes, trusted, size)


def cost_grid(found: Evidence) -> Iterator[Finding]:
    K, count = found["K"], found["cost"].size
    exact = np.ravel(found.dataset.get("exact", np.ones(count, bool)))
    error = np.ravel(found.dataset.get("standard_error", np.zeros(count)))
    quiet = found.exact(K, found.quiet)["cost"]
    yield agrees("noise-free cost against the plain recursion", found["noise_free"], quiet)
    total = found["noise_free"] + found["excess"]
    if not np.isnan(total).all():
        yield agrees("cost against noise-free plus excess", found["cost"], total)
    for name in ("cost", "cost_unit_variance"):
        if name not in found.dataset:
            continue
        base = found.noise if name == "cost" else found.noise.but(unit_variance=True)
        stored = found.cells(name)
        if exact.any():
            again = found.grid_costs(np.broadcast_to(K, (1, count, *K.shape)), base)[0]
            yield agrees(f"{name} against the plain recursion", stored[exact], again[exact])
        for cell in found.simulated_cells(count):
            check, scheme = f"{name} at {_name(found, cell)}", found.cell_noise(cell, base)
            yield found.cost_by_simulation(check, stored[cell], K, scheme, error[cell])


def gain_grid(found: Evidence) -> Iterator[Finding]:
    gains, cost = found.cells("gain"), found.cells("cost")
    quiet = np.broadcast_to(found["noise_free_gain"], (1, *gains.shape))
    again = found.grid_costs(np.concatenate([with_neighbours(gains), quiet]))
    own, unadapted = again[0], again[-1]
    yield agrees("cost against that of the stored gain", cost, own)
    yield from is_minimum("gain", again[:-1], found.cells("converged"))
    yield is_lowest("gain against K₀", own, unadapted)
    yield agrees(
        "cost of K₀ against the plain recursion", found.cells("noise_free_gain_cost"), unadapted
    )
    saving = (unadapted - own) / np.where(unadapted == 0, 1, unadapted)
    yield agrees("saving against the plain recursion", found.cells("saving"), saving, 1)
    yield from shifts(found)
    yield stability(found, "K*", found["gain"], found["stable"], found["spectral_radius"])
    for cell in found.simulated_cells(len(cost)):
        check = f"cost at {_name(found, cell)}"
        yield found.cost_by_simulation(check, cost[cell], gains[cell], found.cell_noise(cell))


def cost_split(found: Evidence) -> Iterator[Finding]:
    K, scheme, cost = found["K"], found.noise, float(found["cost"])
    size = np.abs(found["per_step" if found["trustworthy"] else "noise_free"]).max()
    again = found.exact(K, scheme if found["exact"] else found.quiet)
    for term in ("noise_free", "excess", "direct", "propagated", "cross", "per_step"):
        if term in found.dataset and (found["exact"] or term == "noise_free"):
            yield agrees(f"{term} against the plain recursion", found[term], again[term], size)
    yield found.cost_by_simulation("cost", cost, K, scheme, float(found["standard_error"]))
    if not found["trustworthy"]:
        return
    quiet, steps = found["noise_free"].sum(), found["noise_free"] + found["excess"]
    yield agrees("per_step against the sum of its terms", found["per_step"], steps, size)
    yield agrees("cost against the sum over steps", cost, steps.sum())
    without_direct = cost - np.sum(found.dataset.get("direct", 0))
    for name, whole in (("", cost), ("_without_direct", without_direct)):
        if f"noise_free_share{name}" in found.dataset:
            share = found[f"noise_free_share{name}"]
            yield agrees(f"noise_free_share{name} against the terms", share, quiet / float(whole))


def monte_carlo(found: Evidence) -> Iterator[Finding]:
    check, episodes = "cost against the stored simulation", found.attrs["episodes"]
    if "cost" not in found.dataset:
        yield undecided(check, found["sample_mean"].size, "there is no exact value")
        return
    K, cost, mean, error = found["K"], *map(found.cells, ("cost", "sample_mean", "standard_error"))
    again = found.grid_costs(np.broadcast_to(K, (1, len(cost), *K.shape)))[0]
    yield agrees("cost against the plain recursion", cost, again)
    if "cross" in found.dataset:
        cross = found.exact(K, found.cell_noise(len(cost) - 1))["cross"].sum()
        yield agrees("cross against the plain recursion", found.cells("cross")[-1], cross, cost[-1])
    for trusted in (True, False):
        part = found.cells("trustworthy") == trusted
        if part.any():
            yield matches_sample(check, cost[part], mean[part], error[part], episodes, trusted)


def _name(found: Evidence, cell: int) -> str:
    noise, symbols = found.cell_noise(cell), {"beta": "β", "sigma": "σ"}
    return ", ".join(f"{symbols.get(k, k)} = {noise[k]:.4g}" for k in found.axes) or "its noise"
