"""Independent evidence about one stored result, and the checks that several results share."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pinklqr.audit.findings import (
    FEWEST_EPISODES,
    Finding,
    agrees,
    is_lowest,
    matches_sample,
    undecided,
)
from pinklqr.audit.reference import moments as plain
from pinklqr.audit.reference.digits import Values
from pinklqr.audit.reference.episodes import Episodes, simulate
from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.scheme import Scheme
from pinklqr.exact.families import evaluator
from pinklqr.experiments._datasets import keyed_seed
from pinklqr.io.results import Dataset, stored_problem
from pinklqr.noise import noise_from_settings
from pinklqr.sampling.estimate import Sample

EPISODES = 20_000
SIMULATION_NUMBERS = 10**8  # in one simulated check
PATH_NUMBERS = 10**7  # in one that keeps its paths
GRID_SECONDS = 3  # for recomputing the cells of a grid, by the estimate of plain.seconds
NEIGHBOUR_STEP = 1e-3  # relative to each entry of the gain
NEIGHBOUR_DIRECTIONS = 4
MARGIN = 1e-8  # a spectral radius this close to 1 is marginal


@dataclass(frozen=True)
class Evidence:
    """A stored result, with the audit's seed, its episodes per check (None: by size), the same
    system's other results by name, and all results of the study."""

    dataset: Dataset
    seed: int
    episodes: int | None
    siblings: Mapping[str, Dataset]
    study: Sequence[Dataset] = ()

    def __getitem__(self, name: str) -> Array:
        return self.dataset[name].values

    @property
    def attrs(self) -> Mapping[Any, Any]:
        return self.dataset.attrs

    @cached_property
    def problem(self) -> StoredProblem:
        return StoredProblem.of(self.dataset)

    @property
    def noise(self) -> Scheme:
        return Scheme(json.loads(self.attrs["noise"]), self.problem.steps)

    @property
    def quiet(self) -> Scheme:
        return Scheme({"kind": "white", "sigma": 0.0}, self.problem.steps)

    def colored(self, beta: float, **others: Any) -> Scheme:
        usual = {
            "kind": "colored",
            "sigma": 1.0,
            "fmin": 0.0,
            "unit_variance": False,
            "run_on": False,
        }
        return Scheme(usual | {"beta": beta} | others, self.problem.steps)

    def schemes(self) -> Iterator[tuple[int, str, Scheme]]:
        for i, text in enumerate(self["scheme_noise"]):
            yield i, str(self["scheme"][i]), Scheme(json.loads(text), self.problem.steps)

    @property
    def axes(self) -> list[str]:
        return str(self.attrs["sweep"]).split()

    def cells(self, name: str) -> Array:
        """A variable over the sweep, with one leading axis of cells."""
        return self[name].reshape(-1, *self[name].shape[len(self.axes) :])

    def point_noise(self, cell: int, base: Scheme | None = None) -> Scheme:
        index = np.unravel_index(cell, [self.dataset.sizes[axis] for axis in self.axes])
        values = {axis: self[axis][i].item() for axis, i in zip(self.axes, index, strict=True)}
        return (base or self.noise).but(**values)

    def exact(self, K: Array, scheme: Scheme) -> Values:
        """`plain.moments` of one gain."""
        plant = replace(self.problem, horizon=scheme.steps - 1)
        return {k: v[0] for k, v in plain.moments(plant, K[None], scheme, np.ones(1)).items()}

    def grid_costs(self, gains: Array, base: Scheme | None = None) -> Array:
        """The cost of gains (tries, cells, m, p) in their cells. A large grid is NaN but for
        evenly spaced cells."""
        sigmas = self["sigma"] if self.axes[-1:] == ["sigma"] else None
        per_row, tries = 1 if sigmas is None else len(sigmas), len(gains)
        last = self.point_noise(gains.shape[1] - 1, base)
        columns = np.arange(per_row)
        while len(columns) > 1 and plain.seconds(self.problem, last, tries * len(columns)) > 1:
            columns = spread_evenly(per_row, len(columns) // 2)
        rows = int(GRID_SECONDS / plain.seconds(self.problem, last, tries * len(columns)))
        costs = np.full(gains.shape[:2], np.nan)
        for row in spread_evenly(gains.shape[1] // per_row, rows):
            cells = row * per_row + columns
            scheme, factors = self.point_noise(cells[0], base), np.ones(1)
            if sigmas is not None:
                scheme, factors = scheme.but(sigma=1.0), sigmas[columns]
            lanes = gains[:, cells].reshape(-1, *gains.shape[2:])
            found = plain.moments(self.problem, lanes, scheme, np.tile(factors, tries))
            costs[:, cells] = found["cost"].reshape(tries, -1)
        return costs

    def simulated_points(self, cost: Array) -> list[int]:
        """Of the cells that have a cost: the end of the first row, the middle one, and the last."""
        per_row = self.dataset.sizes[self.axes[-1]] if len(self.axes) == 2 else 1
        known = (
            np.flatnonzero(~np.isnan(cost)) if not np.isnan(cost).all() else np.arange(len(cost))
        )
        return sorted({*known[known < per_row][-1:], known[len(known) // 2], known[-1]})

    def simulate(
        self,
        K: Array,
        scheme: Scheme,
        keep: bool = False,
        like: Scheme | None = None,
        clip: bool = False,
    ) -> tuple[Episodes, bool]:
        """Fresh episodes, from the starts that `like` gets, and whether to trust their means."""
        plant, like = replace(self.problem, horizon=scheme.steps - 1), like or scheme
        path = plant.steps * sum(plant.H.shape)
        affordable = SIMULATION_NUMBERS // (path + like.numbers_per_draw(plant))
        count = self.episodes or min(affordable, EPISODES)
        count = max(2, min(count, PATH_NUMBERS // path) if keep else count)
        noise = noise_from_settings(like.settings)
        seed = keyed_seed(self.seed, "audit", self.attrs["system"], noise)
        runs = simulate(plant, K, scheme, count, seed, keep, clip)
        if clip or scheme.is_additive or scheme is not like or count < FEWEST_EPISODES:
            return runs, True
        # The library has a say only in whether the tails are too heavy for a verdict.
        problem = stored_problem(self.dataset).but(horizon=plant.horizon)
        return runs, evaluator(problem, noise).trusts(K, Sample.of(runs.costs))

    def cost_by_simulation(
        self, check: str, cost: float, K: Array, scheme: Scheme, own_error: float = 0.0
    ) -> Finding:
        """`own_error` is the standard error of a stored estimate."""
        check = f"{check} against simulation"
        if np.isnan(cost):
            return undecided(check, 1, "it has no value, since sampling fails")
        if scheme["kind"] == "gaussian" and scheme.steps > 4096:
            return undecided(check, 1, "this noise is too long to simulate")
        (costs, _), trusted = self.simulate(K, scheme)
        error = np.hypot(costs.std(ddof=1) / np.sqrt(len(costs)), own_error)
        return matches_sample(check, cost, costs.mean(), error, len(costs), trusted)


def point_name(found: Evidence, cell: int) -> str:
    noise, symbols = found.point_noise(cell), {"beta": "β", "sigma": "σ"}
    return ", ".join(f"{symbols.get(k, k)} = {noise[k]:.4g}" for k in found.axes) or "its noise"


def spread_evenly(count: int, most: int) -> Array:
    """Up to `most` indices, and always the last."""
    return np.unique(np.linspace(count - 1, 0, max(1, min(count, most))).round().astype(int))


def with_neighbours(gains: Array) -> Array:
    """The gains (…, m, p), then the same moved both ways: entry by entry, or if many, at random."""
    shape = gains.shape[-2:]
    directions = np.eye(shape[0] * shape[1])
    if len(directions) > NEIGHBOUR_DIRECTIONS:
        directions = np.random.default_rng(0).choice([-1, 1], (NEIGHBOUR_DIRECTIONS, *shape))
    moves = [np.zeros(shape), *(sign * d.reshape(shape) for d in directions for sign in (1, -1))]
    return np.array([gains * (1 + NEIGHBOUR_STEP * move) for move in moves])


def is_minimum(check: str, costs: Array, converged: Array) -> Iterator[Finding]:
    """`costs` are those of `with_neighbours`."""
    costs, settled = costs.reshape(len(costs), -1), np.ravel(converged).astype(bool)
    if settled.any():
        own, rivals = costs[0, settled], costs[1:, settled].min(axis=0)
        yield is_lowest(f"{check} against its neighbours", own, rivals)
    if not settled.all():
        unsettled = int(np.sum(~settled))
        yield undecided(f"{check} is a minimum", unsettled, "the search did not converge")


def best_gain(
    found: Evidence, check: str, K: Array, scheme: Scheme, converged: Array, cost: Array | None
) -> Iterator[Finding]:
    """One best gain against its neighbours and, if it is stored, its cost."""
    gains, plant = with_neighbours(K), replace(found.problem, horizon=scheme.steps - 1)
    costs = plain.moments(plant, gains, scheme, np.ones(len(gains)))["cost"]
    yield from is_minimum(check, costs, converged)
    if cost is not None:
        yield agrees(f"{check}: cost against the plain recursion", cost, costs[0])


def shifts(found: Evidence) -> Iterator[Finding]:
    """K₀, and how far each K* lies from it."""
    quiet, shift = found["noise_free_gain"], found["gain"] - found["noise_free_gain"]
    converged = np.asarray(found.dataset.get("noise_free_converged", True))
    yield from best_gain(found, "K₀", quiet, found.quiet, converged, None)
    if "noise_free_stable" in found.dataset:
        yield stability(found, "K₀", quiet, found["noise_free_stable"])
    if not np.isnan(shift).all():
        size = np.abs(quiet).max()
        yield agrees("gain_shift against K* − K₀", found["gain_shift"], shift, size)
        norm = np.sqrt(np.sum(shift**2, axis=(-2, -1)))
        yield agrees("shift_norm against ‖K* − K₀‖", found["shift_norm"], norm, size)


def stability(
    found: Evidence, check: str, gains: Array, stable: Array, radius: Array | None = None
) -> Finding:
    """Rounding moves a repeated eigenvalue far, so the radius is held to fewer digits."""
    known = found.problem.radius(gains)
    radius = known if radius is None else radius
    wrong = (stable != (radius < 1 - MARGIN)) & (np.abs(known - 1) > 1e-4)
    return agrees(f"{check}: stability against the eigenvalues", radius + wrong, known, 1e4)


def among_stable(plant: StoredProblem, gains: Array, cost_of: Callable[[Array], Array]) -> Array:
    """A cost that is infinite for a loop that is not stable."""
    stable, costs = plant.radius(gains) < 1 - MARGIN, np.full(len(gains), np.inf)
    if stable.any():
        costs[stable] = cost_of(gains[stable])
    return costs


def own_gain(found: Evidence) -> Iterator[Finding]:
    """What the file says of the gain K that it used."""
    if "stability" not in found.attrs:
        return
    plant, K, stable = found.problem, found["K"], np.array(found.attrs["stability"] == "stable")
    yield stability(found, "K", K, stable, np.array(found.attrs["spectral_radius"]))
    if stable and found.attrs.get("gain_source") == "LQR gain" and len(plant.G) <= 100:
        costs = among_stable(plant, with_neighbours(K), lambda K: plain.unending_cost(plant, K))
        yield from is_minimum("the LQR gain", costs, np.array(True))


def follows(check: str, plant: StoredProblem, states: Array, actions: Array) -> Finding:
    """What each step of some paths leaves unexplained must be process noise."""
    following = (states @ plant.G.T + actions @ plant.H.T)[:, :-1]
    if not plant.process_cov.any():
        return agrees(check, states[:, 1:], following, 100 * np.abs(states).max())
    return amplitude(
        check, (states[:, 1:] - following).reshape(-1, len(plant.G)), plant.process_cov
    )


def amplitude(check: str, samples: Array, covariance: Array) -> Finding:
    """Gaussian sequences (count, steps), whitened by their covariance, must be χ²."""
    from scipy.special import chdtr, ndtri

    values, vectors = np.linalg.eigh(covariance)
    seen = values > 1e-9 * values[-1]
    if not values[-1]:
        return agrees(check, samples, 0.0, 1.0)
    total, freedom = (
        np.sum((samples @ vectors[:, seen]) ** 2 / values[seen]),
        seen.sum() * len(samples),
    )
    deviation = abs(ndtri(chdtr(freedom, total)))
    ratio, coarseness = np.sqrt(total / freedom), 1 / np.sqrt(2 * freedom)
    return Finding(check, 1, float(ratio), 1.0, float(deviation), 10**6, float(coarseness))
