"""Checks of gains: stability by the eigenvalues, and optimality by the costs of their neighbours.

A gain that beats its neighbours is a local minimum. Nothing here shows that it is the global one.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.audit.checks.paths import check_dynamics, check_sensor_noise
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, is_lowest, matches_covariance, undecided
from pinklqr.audit.reference.moments import average_cost, lqr_cost
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array, StoredProblem

NEIGHBOUR_STEP = 1e-3  # relative to each entry of the gain
NEIGHBOUR_DIRECTIONS = 4
MARGIN = 1e-8  # a spectral radius this close to 1 is marginal


def with_neighbours(gains: Array) -> Array:
    """The gains (…, m, p), stacked on themselves moved both ways in a few directions."""
    shape = gains.shape[-2:]
    directions = np.eye(shape[0] * shape[1])
    if len(directions) > NEIGHBOUR_DIRECTIONS:
        directions = np.random.default_rng(0).choice([-1, 1], (NEIGHBOUR_DIRECTIONS, *shape))
    moves = [np.zeros(shape), *(sign * d.reshape(shape) for d in directions for sign in (1, -1))]
    return np.array([gains * (1 + NEIGHBOUR_STEP * move) for move in moves])


def cost_if_stable(problem: StoredProblem, gains: Array, cost: Callable[[Array], Array]) -> Array:
    """The cost of each gain (batch, m, p), or infinity if its loop is not stable."""
    stable, costs = problem.spectral_radius(gains) < 1 - MARGIN, np.full(len(gains), np.inf)
    if stable.any():
        costs[stable] = cost(gains[stable])
    return costs


def check_stability(
    evidence: Evidence, name: str, gains: Array, stable: ArrayLike, radius: ArrayLike | None = None
) -> Finding:
    """The stored flag, and the spectral radius if it is stored too, against the eigenvalues."""
    reference = evidence.problem.spectral_radius(gains)
    radius = reference if radius is None else np.asarray(radius)
    # Rounding moves a repeated eigenvalue far, so this asks for four digits. A wrong flag adds 1.
    wrong_flag = (stable != (radius < 1 - MARGIN)) & (np.abs(reference - 1) > 1e-4)
    return agrees(f"{name}: stability against the eigenvalues", radius + wrong_flag, reference, 1e4)


def check_minimum(name: str, costs: Array, converged: ArrayLike = True) -> Iterator[Finding]:
    """`costs` are those of `with_neighbours`."""
    costs, converged = costs.reshape(len(costs), -1), np.ravel(converged).astype(bool)
    if converged.any():
        best_neighbour = costs[1:, converged].min(axis=0)
        yield is_lowest(f"{name} against its neighbours", costs[0, converged], best_neighbour)
    if not converged.all():
        count = int(np.sum(~converged))
        yield undecided(f"{name} is a minimum", count, "the search did not converge")


def check_optimal_gain(
    evidence: Evidence,
    name: str,
    K: Array,
    noise: StoredNoise,
    converged: ArrayLike = True,
    cost: Array | None = None,
) -> Iterator[Finding]:
    """One optimal gain against its neighbours and, if it is stored, its cost."""
    costs = evidence.cost(with_neighbours(K), noise)
    yield from check_minimum(name, costs, converged)
    if cost is not None:
        yield agrees(f"{name}: cost against the reference", cost, costs[0])


def check_shifts(evidence: Evidence) -> Iterator[Finding]:
    """The gain K₀ that is optimal without noise, and how far each stored gain lies from it."""
    K0, converged = evidence["noise_free_gain"], evidence.get("noise_free_converged", True)
    yield from check_optimal_gain(evidence, "K₀", K0, evidence.no_noise, converged)
    if "noise_free_stable" in evidence:
        yield check_stability(evidence, "K₀", K0, evidence["noise_free_stable"])
    shift, scale = evidence["gain"] - K0, np.abs(K0).max()
    if not np.isnan(shift).all():
        norm = np.linalg.norm(shift, axis=(-2, -1))
        yield agrees("gain_shift against K* − K₀", evidence["gain_shift"], shift, scale)
        yield agrees("shift_norm against ‖K* − K₀‖", evidence["shift_norm"], norm, scale)


def check_saving(evidence: Evidence, cost: Array, K0_cost: Array) -> Iterator[Finding]:
    """The saving (J(K₀) − J(K*)) / J(K₀), given both costs under the noise."""
    cost, K0_cost = (np.reshape(J, evidence["saving"].shape) for J in (cost, K0_cost))
    yield agrees("cost of K₀ against the reference", evidence["noise_free_gain_cost"], K0_cost)
    yield is_lowest("K* against K₀", cost, K0_cost)
    saving = (K0_cost - cost) / np.where(K0_cost == 0, 1, K0_cost)
    yield agrees("saving against the reference", evidence["saving"], saving, 1)


def check_stored_gain(evidence: Evidence) -> Iterator[Finding]:
    """What any file says of the gain K that it used."""
    attrs = evidence.attrs
    if "stability" not in attrs:
        return
    problem, K, stable = evidence.problem, evidence["K"], attrs["stability"] == "stable"
    yield check_stability(evidence, "K", K, stable, attrs["spectral_radius"])
    if stable and attrs.get("gain_source") == "LQR gain" and len(problem.G) <= 100:
        costs = cost_if_stable(problem, with_neighbours(K), partial(lqr_cost, problem))
        yield from check_minimum("the LQR gain", costs)


def check_gain_grid(evidence: Evidence) -> Iterator[Finding]:
    """Each K* against its neighbours and K₀, and its cost against the reference and simulation."""
    gains, costs = evidence.per_point("gain"), evidence.per_point("cost")
    K0 = np.broadcast_to(evidence["noise_free_gain"], gains.shape)
    reference = evidence.grid_costs(np.array([*with_neighbours(gains), K0]))
    yield agrees("cost against that of the stored gain", costs, reference[0])
    yield from check_minimum("gain", reference[:-1], evidence["converged"])
    yield from check_saving(evidence, reference[0], reference[-1])
    yield from check_shifts(evidence)
    stability = evidence["stable"], evidence["spectral_radius"]
    yield check_stability(evidence, "K*", evidence["gain"], *stability)
    for point in evidence.points_to_simulate(costs):
        what, noise = f"cost at {evidence.label(point)}", evidence.noise_at(point)
        yield evidence.check_by_simulation(what, costs[point], gains[point], noise)


def check_long_run(evidence: Evidence) -> Iterator[Finding]:
    """The optimal gain and its saving at each horizon, against the reference over that horizon.

    Their limit, the gain with the least cost per step, is held against the reference's steady
    state.
    """
    yield check_stability(evidence, "K*", evidence["gain"], evidence["stable"])
    for i, name, noise in evidence.schemes:
        # Colored noise that is as long as the episode has another spectrum at each horizon.
        if noise["kind"] != "colored" or noise.settings.get("length"):
            yield from _check_steady_state(evidence, i, name, noise)
    for j, horizon in enumerate(evidence["horizons"].tolist()):
        finite = evidence.at_horizon(horizon)
        for i, name, noise in finite.schemes:
            label = f"{name}: K* at T = {horizon}"
            K, cost, converged = (evidence[key][i, j] for key in ("gain", "cost", "converged"))
            yield from check_optimal_gain(finite, label, K, noise, converged, cost)
            if j == 0:
                yield finite.check_by_simulation(f"{label}: cost", cost, K, noise)
    if "saving" in evidence:  # earlier releases stored none
        yield from _check_savings(evidence)


def _check_steady_state(
    evidence: Evidence, i: int, name: str, noise: StoredNoise
) -> Iterator[Finding]:
    problem, limit = evidence.problem, evidence["long_run_gain"][i]
    distance = np.linalg.norm(evidence["gain"][i] - limit, axis=(1, 2))
    check = f"{name}: distance against the gains"
    yield agrees(check, evidence["distance"][i], distance, np.abs(limit).max())
    gains = np.array([*with_neighbours(limit), evidence["K"]])
    costs = cost_if_stable(problem, gains, partial(average_cost, problem, noise=noise))
    for what, cost in (("long_run_cost", costs[0]), ("average_cost", costs[-1])):
        yield agrees(f"{name}: {what} against the reference", evidence[what][i], cost)
    converged = evidence["long_run_converged"][i]
    yield from check_minimum(f"{name}: steady-state gain", costs[:-1], converged)


def _check_savings(evidence: Evidence) -> Iterator[Finding]:
    gains, converged = evidence["noise_free_gain"], evidence["noise_free_converged"]
    yield check_stability(evidence, "K₀", gains, evidence["noise_free_stable"])
    K0_costs = np.empty_like(evidence["cost"])
    for j, horizon in enumerate(evidence["horizons"].tolist()):
        finite, label = evidence.at_horizon(horizon), f"K₀ at T = {horizon}"
        yield from check_optimal_gain(finite, label, gains[j], finite.no_noise, converged[j])
        K0_costs[:, j] = [finite.cost(gains[j], noise) for _, _, noise in finite.schemes]
    yield from check_saving(evidence, evidence["cost"], K0_costs)


def check_comparison(evidence: Evidence) -> Iterator[Finding]:
    """Each scheme's cost, power, mean path and optimal gain, against the reference and simulation.

    Its stored paths must also follow from the noise stored with them, which must have its
    covariance.
    """
    problem, K = evidence.problem, evidence["K"]
    noise_free, path = evidence.moments(K, evidence.no_noise), evidence["noise_free_path"]
    path_scale = np.abs(path).max()
    yield agrees("noise-free path against the reference", path, noise_free["mean"], path_scale)
    yield from check_shifts(evidence)
    for i, name, noise in evidence.schemes:
        cost, error = evidence["cost"][i], evidence["standard_error"][i]
        yield evidence.check_by_simulation(f"{name}: cost", cost, K, noise, error)
        if not evidence["trustworthy"][i]:
            continue
        sigma, excess = evidence["sigma"][i], evidence["excess"][i]
        yield agrees(f"{name}: sigma against its settings", sigma, np.max(noise["sigma"]))
        check = f"{name}: excess against cost less noise-free"
        yield agrees(check, excess, cost - noise_free["cost"], cost)
        yield from _check_paths(evidence, i, name, noise)
        if not evidence["exact"][i]:
            continue

        reference = evidence.moments(K, noise)
        shift = (reference["mean"] - noise_free["mean"])[:, : len(problem.G) - problem.memory]
        for what, stored, value, scale in (
            ("cost", cost, reference["cost"], 0),
            ("power", evidence.attrs["power"], reference["power"], 0),
            ("expected trajectory", evidence["expected"][i], reference["mean"], path_scale),
            ("path_shift", evidence["path_shift"][i], np.linalg.norm(shift, axis=1), path_scale),
        ):
            yield agrees(f"{name}: {what} against the reference", stored, value, scale)

        names = "gain", "optimal_cost", "converged", "stable", "spectral_radius"
        gain, cost, converged, stable, radius = (evidence[variable][i] for variable in names)
        yield from check_optimal_gain(evidence, f"{name}: K*", gain, noise, converged, cost)
        yield evidence.check_by_simulation(f"{name}: cost of K*", cost, gain, noise)
        yield check_stability(evidence, f"{name}: K*", gain, stable, radius)


def _check_paths(evidence: Evidence, i: int, name: str, noise: StoredNoise) -> Iterator[Finding]:
    problem, states, added = evidence.problem, evidence["paths"][i], evidence["added"][i]
    v = evidence.sensor_noise[i]
    actions = problem.feedback(evidence["K"], states, v) + added
    yield check_dynamics(f"{name}: paths against the noise added", problem, states, actions, v)
    yield from check_sensor_noise(name, problem, states, v)
    if noise.is_gaussian:
        t = np.arange(min(problem.steps, 200))
        covariance = noise.action_covariance(problem, t[:, None], t, action=0)
        check = f"{name}: noise added against its covariance"
        yield matches_covariance(check, added[:, t, 0], covariance)
