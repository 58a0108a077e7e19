"""Checks of coverage, and of the noises that were chosen for it."""

import json
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.audit.evidence import Evidence, evenly_spaced
from pinklqr.audit.findings import (
    Finding,
    agrees,
    is_lowest,
    matches_estimate,
    matches_mean,
    undecided,
    within,
)
from pinklqr.audit.reference.learning import MOST_WORK, relative_loss
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.simulation import sinusoid_responses

Measure = tuple[str, str]  # the part, and the space


def check_coverage(evidence: Evidence) -> Iterator[Finding]:
    """Coverage and the extra cost paid for it, against the reference and simulation.

    Coverage is the log-determinant of a time-averaged covariance. A measure says of what: the
    `whole` path or the part that the `noise` drove, and the states alone, with the actions, or some
    by name.
    """
    yield evidence.check_noise_free_cost()
    measures = [(str(part), str(space)) for part in evidence["part"] for space in evidence["space"]]
    excess, levels = evidence["excess"], len(evidence["excess"])
    for i, name, noise in evidence.schemes:
        stored = dict(zip(measures, evidence["coverage"][i].reshape(levels, -1).T, strict=True))
        factors = evidence["sigma_factor"][i]
        yield from check_exact_coverage(evidence, name, noise, excess, stored, factors)
        for level in [levels // 2] if noise.is_additive else [0, levels // 2]:
            label, scaled = f"{name} at {excess[level]:.4g}", noise.scaled(factors[level])
            at_level = {measure: values[level] for measure, values in stored.items()}
            yield from check_simulated_coverage(evidence, label, scaled, excess[level], at_level)


def space_indices(problem: StoredProblem, space: str) -> Array:
    """The entries of (s, a) that count. The controller's memory never does."""
    if space.startswith("["):
        return np.array([problem.state_names.index(name) for name in json.loads(space)])
    n, m = problem.H.shape
    return np.r_[: n - problem.memory, n : n + m * (space != "states")]


def check_exact_coverage(
    evidence: Evidence,
    label: str,
    noise: StoredNoise,
    excess: Array,
    stored: Mapping[Measure, Array],
    factors: ArrayLike = (1.0,),
) -> Iterator[Finding]:
    """`excess` and each stored coverage have a value for each of the `factors` on σ."""
    reference = evidence.moments(evidence["K"], noise, factors)
    check = f"{label}: extra cost against the reference"
    yield agrees(check, excess, reference["excess"].sum(axis=1), 1e-4 * reference["cost"])
    if not noise.is_additive:
        return
    for (part, space), values in stored.items():
        known, indices = ~np.isnan(np.ravel(values)), space_indices(evidence.problem, space)
        check = f"{label}: coverage of {space} ({part}) against the reference"
        covariance = reference[part][np.ix_(known, indices, indices)]
        if not known.any() or np.isnan(covariance).any():
            yield undecided(check, 1, "it is singular, or too large to recompute")
            continue
        # The log-determinant loses digits in proportion to the correlation's condition number.
        std = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        condition = np.linalg.cond(covariance / std[:, None] / std[..., None])
        log_det = np.linalg.slogdet(covariance).logabsdet
        yield agrees(check, np.ravel(values)[known], log_det, 1 + 1e-4 * condition)


def check_simulated_coverage(
    evidence: Evidence,
    label: str,
    noise: StoredNoise,
    excess: Array,
    stored: Mapping[Measure, Array],
) -> Iterator[Finding]:
    costs, whole, trusted = evidence.simulate(evidence["K"], noise, keep_paths=True)
    noise_free = evidence.simulate(evidence["K"], noise, keep_paths=True, noise_off=True).paths
    cost = evidence["noise_free"] + excess
    yield matches_mean(f"{label}: cost against simulation", cost, costs, trusted)
    for (part, space), value in stored.items():
        check = f"{label}: coverage of {space} ({part}) against simulation"
        paths = whole - noise_free if part == "noise" else whole
        paths = paths[..., space_indices(evidence.problem, space)]
        episodes, steps, size = paths.shape
        if np.isnan(value) or episodes < 10 * size**2:
            reason = "the covariance is singular" if np.isnan(value) else "too few episodes"
            yield undecided(check, 1, reason)
            continue
        # A QR factor keeps the small directions that forming the covariance would lose.
        whitened, root = np.linalg.qr((paths - paths.mean(axis=0)).reshape(-1, size))
        log_det = np.log(np.diag(root) ** 2 / (steps * (episodes - 1))).sum()
        # The delta method: log det S moves by tr(S⁻¹ ΔS), which is one number per episode.
        influence = episodes * np.sum(whitened.reshape(episodes, -1) ** 2, axis=1)
        error = influence.std(ddof=1) / np.sqrt(episodes)
        yield matches_estimate(check, value, log_det, error, episodes, trusted, scale=size)


def covariance_and_excess(evidence: Evidence, noise: StoredNoise) -> tuple[Array, Array]:
    """The covariance Z that the noise drives in the result's space, and its extra cost c."""
    reference = evidence.moments(evidence["K"], noise)
    indices = space_indices(evidence.problem, evidence.attrs["of"])
    return reference["noise"][np.ix_(indices, indices)], reference["excess"].sum()


def coverage_per_cost(evidence: Evidence, noise: StoredNoise) -> float:
    """log det (Z / c): the coverage at the σ that adds 1 to the cost."""
    Z, excess = covariance_and_excess(evidence, noise)
    return float(np.linalg.slogdet(Z / excess).logabsdet)


def check_recommendation(evidence: Evidence) -> Iterator[Finding]:
    """The coverage of each candidate and of the curve over β, against the reference and simulation.

    Each σ must also use up its tightest constraint, and the recommended β must follow from the
    curve.
    """
    noises = {name: noise for _, name, noise in evidence.schemes}
    yield evidence.check_noise_free_cost()
    yield from _check_constraints(evidence)
    yield from _check_coverages(evidence, noises["best"])
    yield from _check_choice(evidence, noises["best"], noises["sufficient"])
    if "length" in evidence:
        yield from _check_lengths(evidence, noises["best"])
    if "enough_episodes" in evidence:
        yield from _check_episodes(evidence)


def _check_episodes(evidence: Evidence) -> Iterator[Finding]:
    """After `episodes_to_fit` the loss is at its target, and after `enough_episodes` no higher."""
    problem, K, target = evidence.problem, evidence["K"], evidence.attrs["fit_target"]
    (n, m), counts = problem.H.shape, evidence["episodes_to_fit"]
    for i, name, noise in evidence.schemes:
        check, enough = (
            f"{name}: episodes against finite differences",
            evidence["enough_episodes"][i],
        )
        if np.isnan(enough):
            continue
        moments = evidence.moments(K, noise)
        if n * (n + m) * len(counts) > MOST_WORK or np.isnan(moments["cost"]):
            yield undecided(check, 1, "too large to recompute")
            continue
        mean = np.hstack([moments["mean"], -moments["mean"] @ K.T])
        Z = problem.steps * moments["whole"] + mean.T @ mean
        try:
            needed = enough * relative_loss(problem, Z, enough) / target
        except ValueError:
            yield undecided(check, 1, "the reference cannot solve this Riccati equation")
            continue
        if np.isnan(counts[i]):
            yield within(check, enough, max(needed, enough), 1e-3 * enough)
        else:
            yield within(check, [counts[i], enough], needed, 1e-3 * needed)


def _check_constraints(evidence: Evidence) -> Iterator[Finding]:
    if "budget" in evidence:
        asked = str(evidence.attrs.get("budget", evidence["budget"]))
        unit = evidence.noise_free_cost / 100 if asked.endswith("%") else 1
        budget = float(asked.removesuffix("%")) * unit
        yield agrees("budget against what was asked", evidence["budget"], budget)
    if "binds" not in evidence or evidence["binds"][0] in ("sigma", "real episodes"):
        return
    shares = [evidence["excess"] / evidence["budget"]] if "budget" in evidence else []
    if risk := evidence.attrs.get("risk"):
        shares += [evidence["episode_risk"] / risk, evidence["clipped_share"] / risk]
    used = np.max(shares, axis=0)
    # A sampled search stops a little short, and the stored bound may rest on more episodes.
    sampled = evidence.get("sigma_sampled", False) | ~evidence.get("risk_exact", True)
    used = np.where(sampled, np.maximum(used, 1), used)
    yield agrees("the tightest constraint against its allowance", used, 1.0, 100)


def _check_coverages(evidence: Evidence, best: StoredNoise) -> Iterator[Finding]:
    def excess(name: str, i: int) -> Array:
        # Results of release 0.1.0 store none, since they spend the budget everywhere.
        return evidence[name][i] if name in evidence else evidence["budget"]

    measure = evidence.attrs["part"], evidence.attrs["of"]
    for i, name, noise in evidence.schemes:
        stored = {measure: evidence["coverage"][i]}
        sigma = 0.0 if "missing" in evidence.attrs else noise["sigma"]
        stated = np.nan_to_num(evidence["sigma"][i])
        yield agrees(f"{name}: sigma against its settings", stated, sigma)
        yield from check_exact_coverage(evidence, name, noise, excess("excess", i), stored)
        yield from check_simulated_coverage(evidence, name, noise, excess("excess", i), stored)
    for i in evenly_spaced(len(evidence["beta"]), 5):
        noise = best.but(beta=evidence["beta"][i], sigma=evidence["curve_sigma"][i])
        label, stored = f"curve at β = {noise['beta']:g}", {measure: evidence["curve"][i]}
        yield from check_exact_coverage(evidence, label, noise, excess("curve_excess", i), stored)


def _check_choice(
    evidence: Evidence, best: StoredNoise, sufficient: StoredNoise
) -> Iterator[Finding]:
    """The best β covers most, and the sufficient one is the first with 90% of the curve's rise."""
    coverage = evidence["coverage"]
    yield agrees("margin against the coverages", evidence["margin"], coverage[0] - coverage, 1)
    yield agrees("best_beta against its settings", evidence["best_beta"], best["beta"], 1)
    allowed = evidence.get("curve_allowed", np.ones(len(evidence["curve"]), bool))
    if allowed.any():
        betas, curve = evidence["beta"][allowed], evidence["curve"][allowed]
        yield is_lowest("best coverage against every beta", 1 - 1e-6, np.exp(coverage[0] - curve))
        enough = (curve - curve.min() >= 0.9 * np.ptp(curve)) | (evidence.attrs["outcome"] == "tie")
        stored = [evidence["sufficient_beta"], sufficient["beta"]]
        yield agrees("sufficient_beta against the curve", stored, betas[enough][0], 1)


def _check_lengths(evidence: Evidence, best: StoredNoise) -> Iterator[Finding]:
    """The best β for each buffer length. Under a budget alone, it maximises coverage per cost."""
    lengths, betas, attrs = evidence["length"], evidence["beta_by_length"], evidence.attrs
    check = "beta_by_length against best_beta"
    yield agrees(check, betas[lengths == best.length], evidence["best_beta"], 1)
    if set(evidence["binds"]) == {"budget"} and "risk" not in attrs and attrs["part"] == "noise":
        for length, beta in zip(lengths.tolist(), betas, strict=True):
            nearby = np.clip(beta + np.array([0, -0.1, 0.1]), *evidence["beta"][[0, -1]])
            values = [coverage_per_cost(evidence, best.but(beta=b, length=length)) for b in nearby]
            lead = np.exp(values[0] - np.array(values))
            yield is_lowest(f"β for {length} against its neighbours", 1 - 1e-5, lead)


COLORED = {"kind": "colored", "sigma": 1.0, "fmin": 0.0, "unit_variance": False, "run_on": False}


def check_best_spectrum(evidence: Evidence) -> Iterator[Finding]:
    """The D-optimal spectrum's coverage and the rivals' efficiencies, against the reference.

    Its optimality gap is held against the certificate, from every sinusoid stepped through the
    loop.
    """
    noises, space = [noise for _, _, noise in evidence.schemes], evidence.attrs["of"]
    best, stored = noises[0], {("noise", space): evidence["coverage"]}
    yield agrees("power against the stored noise", evidence["power"], best["power"])
    yield from check_exact_coverage(evidence, "best", best, evidence["budget"], stored)
    yield from check_simulated_coverage(evidence, "best", best, evidence["budget"], stored)

    g, k = certificate_terms(evidence, best)
    gap, size = evidence["gap"], len(space_indices(evidence.problem, space))
    yield agrees("gap against every sinusoid, stepped", 1 + gap / size, np.max(g / k), 100)
    yield is_lowest("gap against what was asked", 1 + gap, 1 + 1e-4)

    reference = [efficiency(evidence, noise) for noise in noises]
    yield agrees("efficiency against the reference", evidence["efficiency"], reference, 1)
    chosen, colored = evenly_spaced(len(evidence["beta"]), 4), StoredNoise(COLORED, best.steps)
    reference = [efficiency(evidence, colored.but(beta=beta)) for beta in evidence["beta"][chosen]]
    yield agrees("curve against the reference", evidence["curve"][chosen], reference, 1)


def efficiency(evidence: Evidence, noise: StoredNoise) -> float:
    """The D-efficiency (det Z / det Z_best)^(1/D) in D dimensions, at equal extra cost."""
    size = len(space_indices(evidence.problem, evidence.attrs["of"]))
    shortfall = evidence["coverage"] - coverage_per_cost(evidence, noise)
    return float(evidence["budget"] * np.exp(-shortfall / size))


def certificate_terms(evidence: Evidence, noise: StoredNoise) -> tuple[Array, Array]:
    """g_i = tr(Z⁻¹ Z_i) / D and k_i = c_i / c for each sinusoid i, (frequencies, m).

    Z and c are this noise's. No spectrum is more than max_i g_i / k_i times as efficient.
    """
    problem, (Z, excess) = evidence.problem, covariance_and_excess(evidence, noise)
    indices = space_indices(problem, evidence.attrs["of"])
    weight = np.zeros(problem.stage_weight.shape)
    weight[np.ix_(indices, indices)] = np.linalg.inv(Z)
    traces, costs = sinusoid_responses(problem, evidence["K"], noise.length, weight)
    return traces / len(Z), costs / excess


def check_robust_noise(evidence: Evidence) -> Iterator[Finding]:
    """The robust color against the stored curves, and those against the reference on each system.

    The robust spectrum's gap is held against the certificate over systems p and sinusoids i:

        1 + gap = max_i  Σ_p w_p (e_p / min e) g_pi / Σ_p w_p k_pi
    """
    color, spectrum = (json.loads(evidence.attrs[name]) for name in ("noise", "spectrum"))
    betas, curves, worst = evidence["beta"], evidence["curves"], evidence["worst"]
    yield agrees("best_beta against its settings", evidence["best_beta"], color["beta"], 1)
    yield agrees("power against its settings", evidence["power"], np.ravel(spectrum["power"]))
    yield agrees("worst against the curves", worst, curves.min(axis=0))
    yield is_lowest("best_beta against every beta", worst.max(), evidence["efficiency"].min())
    step, peaks = betas[1] - betas[0], betas[curves.argmax(axis=1)]
    near_peaks = np.clip(evidence["own_beta"], peaks - step, peaks + step)
    yield agrees("own_beta against the curves", evidence["own_beta"], near_peaks, 1)

    e, w = evidence["spectrum_efficiency"], evidence["weights"]
    chosen = evenly_spaced(len(betas), 3)
    numerator, denominator = np.zeros((2, len(evidence["power"])))
    for p, name in enumerate(evidence["system"]):
        system = evidence.about("best_spectrum", name)
        colored, sinusoids = (StoredNoise(s, system.problem.steps) for s in (color, spectrum))
        noises = [colored, sinusoids, *(colored.but(beta=beta) for beta in betas[chosen])]
        stored = [evidence["efficiency"][p], e[p], *curves[p, chosen]]
        reference = [efficiency(system, noise) for noise in noises]
        yield agrees(f"{name}: efficiencies against the reference", stored, reference, 1)
        g, k = certificate_terms(system, sinusoids)
        numerator += w[p] * e[p] / e.min() * g.sum(axis=1)
        denominator += w[p] * k.sum(axis=1)
    certificate = np.max(numerator / denominator)
    yield agrees("gap against every sinusoid, stepped", 1 + evidence["gap"], certificate, 100)
