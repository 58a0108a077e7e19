"""How noise moves the best constant gain, K*."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import tracked
from pinklqr.exact.cost import (
    average_cost,
    cost_or_estimate,
    evaluator,
    expected_trajectory,
    grid_costs,
)
from pinklqr.exact.coverage import power_as_cost
from pinklqr.exact.evaluator import Untrustworthy
from pinklqr.exact.scaling import scaled_to
from pinklqr.experiments._datasets import (
    SENSOR_NOISE,
    Result,
    Variables,
    describe,
    gain_dims,
    on_grid,
    scheme_axis,
    time_axis,
    variable,
)
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import (
    ADDITIVE,
    COLORS,
    EACH_STEP,
    MatchedComparison,
    ParallelSweep,
    SchemeComparison,
)
from pinklqr.io.results import Dataset
from pinklqr.model.arguments import as_pair
from pinklqr.model.problem import Problem
from pinklqr.model.stability import is_stable
from pinklqr.noise import ColoredNoise, Noise, WhiteNoise
from pinklqr.noise.grid import NoiseGrid, as_axis, sweep
from pinklqr.optimise.default_gain import why_not_stable
from pinklqr.optimise.gain import check_optimisable, grid_gains, optimal_average_gain, optimal_gain
from pinklqr.optimise.minimize import Stop
from pinklqr.optimise.search import GridGains, OptimalGain
from pinklqr.sampling.simulation import simulate
from pinklqr.study.noise import NoiseKeys, noise_keys
from pinklqr.study.values import Horizon, Number


def noise_free_variables(problem: Problem, K0: OptimalGain) -> Variables:
    return {
        "noise_free_gain": variable(
            gain_dims(problem), K0.gain, "best constant gain without noise, K0"
        ),
        "noise_free_converged": variable("", K0.converged, "whether its search converged"),
        "noise_free_stable": variable("", K0.stable, "whether its loop is stable"),
    }


def saving(cost_of_K0: Array, optimal_cost: Array) -> Array:
    """(J(K0) − J(K*)) / J(K0), with both costs under the noise."""
    return (cost_of_K0 - optimal_cost) / np.where(cost_of_K0 > 0, cost_of_K0, 1.0)


def instability_attrs(problem: Problem, *stable: ArrayLike) -> dict[str, str]:
    """An attribute that says why, if some best gain's loop is not stable."""
    return {} if all(map(np.all, stable)) else {"why_not_stable": why_not_stable(problem)}


TITLE = "Best constant gain over a grid of noise"
STOPS = ", ".join(f"{stop.value} {stop.reason}" for stop in Stop)


def gain_grid(problem: Problem, noise: Noise, **axes: ArrayLike) -> Dataset:
    """K* = argmin_K E[J], over a grid of the noise's settings.

    Parameters
    ----------
    problem : Problem
    noise : noise model
    **axes : lists of numbers
        Fields of the noise, such as beta and sigma. Every combination is a grid point, and the
        axes keep this order.

    Returns
    -------
    xarray.Dataset
        `gain`, `cost`, `converged` and `stable`, with `gain_shift` from `noise_free_gain` and the
        `saving` over it.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.gain_grid(cart, pl.ColoredNoise(), beta=[0, 1])["gain"].sel(beta=1).values.round(3)
    array([[0.966, 2.273]])
    """
    grid = {name: as_axis(name, values) for name, values in axes.items()}
    noises = sweep(noise, grid)
    optima = grid_gains(problem, noises)
    result = describe(problem, None, noise, grid).assign(
        _optima(problem, grid, optima), title=TITLE
    )
    return GainGrid.standalone(_against_K0(result, problem, grid, noises, optima), problem)


class GainGrid(ParallelSweep):
    """The best constant gain over a grid of noise settings (Fig. 5)."""

    name = "gain_grid"
    on_by_default = True
    default_points = 41
    ignores = ("K",)
    figures = ("fig5_optimal_gain",)

    def check(self) -> None:
        super().check()
        entries = self.point_count * self.problem.mask.size
        limits.require("grid points × entries of K", entries, limits.STORED_NUMBERS / 5)
        for noise in self.noise_models():
            try:
                check_optimisable(self.problem, noise)
            except ValueError as error:
                raise ValueError(f"{error} Or set `gain_grid: false`.") from None

    def workload(self) -> Workload:
        points = self.point_count
        searches = self.distinct_count / 3 + points / 10  # most continue from a nearby σ
        stored = points * (2 * self.problem.mask.size + 8)
        return Workload(searches=searches, stored_numbers=stored, pieces=points)

    def solve(self, items: Indices) -> dict[str, Array]:
        return vars(grid_gains(self.problem, self.noise_grid.take(items)))

    @cached_property
    def optima(self) -> GridGains:
        arrays: dict[str, Any] = self.solved()
        return GridGains(**arrays)

    def compute(self) -> Result:
        result = self.result(TITLE, _optima(self.problem, self.grid, self.optima))
        return _against_K0(result, self.problem, self.grid, self.noise_grid, self.optima)


def _optima(problem: Problem, grid: Mapping[str, Array], optima: GridGains) -> Variables:
    per_point = partial(on_grid, grid, "")
    return {
        "gain": on_grid(grid, gain_dims(problem), optima.gain, "best constant gain found, K*"),
        "cost": per_point(optima.cost, "expected cost of K*"),
        "converged": per_point(optima.stop == Stop.CONVERGED, "whether the search converged"),
        "status": per_point(optima.stop.astype(np.int8), f"why the search stopped: {STOPS}"),
        "spectral_radius": per_point(optima.spectral_radius, "spectral radius of G - H K*"),
        "stable": per_point(is_stable(optima.spectral_radius), "whether that is below 1"),
    }


def _against_K0(
    result: Result,
    problem: Problem,
    grid: Mapping[str, Array],
    noises: NoiseGrid,
    optima: GridGains,
) -> Result:
    """Adds how far K* lies from K0, the best gain without noise, and what it saves over that."""
    silent = np.flatnonzero(noises.sigma_factor == 0)
    off = noises.base_noises[0].scaled(0.0)  # so that it rounds as such a grid point does
    K0 = optima.point(silent[0]) if len(silent) else optimal_gain(problem, off)
    noise_free, costs = grid_costs(problem, K0.gain, noises)
    cost_of_K0, shift = noise_free + costs.excess, optima.gain - K0.gain
    per_point = partial(on_grid, grid, "")
    variables = noise_free_variables(problem, K0) | {
        "gain_shift": on_grid(grid, gain_dims(problem), shift, "K* - K0"),
        "shift_norm": per_point(np.linalg.norm(shift, axis=(1, 2)), "Frobenius norm of K* - K0"),
        "noise_free_gain_cost": per_point(cost_of_K0, "expected cost of K0 under the noise"),
        "saving": per_point(saving(cost_of_K0, optima.cost), "share of that cost which K* saves"),
    }
    return result.assign(variables, **instability_attrs(problem, result["stable"], K0.stable))


MISSING = "missing without a steady state"


class LongRun(SchemeComparison):
    """The best gain and its saving as the horizon grows, and the best gain in the steady state.

    What a scheme leaves out comes from `noise`.
    """

    name = "long_run"
    ignores = ("discount",)
    figures = ("long_run_gain",)

    horizons: list[Horizon] = Field(
        default=[10, 30, 100, 300, 1000],
        min_length=1,
        max_length=100,
        description="The values of T.",
    )

    def default_schemes(self) -> dict[str, NoiseKeys]:
        """Colored noise has a steady state only with a stated length."""
        assert self.noise
        length, schemes = self.noise.given().get("length", 32), super().default_schemes()
        for name in COLORS:
            schemes[f"{name}, length {length}"] = noise_keys(length=length).over(schemes.pop(name))
        return schemes

    def with_defaults(self) -> Self:
        horizons = sorted(set(self.horizons))
        # Limits that vary by step belong to one horizon, and no gain depends on them.
        boxes = "state_limits", "action_limits"
        rows = {k: as_pair(k, v).shape[1:2] for k, v in self if k in boxes and v is not None}
        by_step = {k: None for k in rows if self.horizon and rows[k] == (self.horizon + 1,)}
        return super().with_defaults().but(horizons=horizons, horizon=horizons[-1], **by_step)

    def check_scheme(self, noise: Noise) -> None:
        if not _has_steady_state(noise):
            for horizon in self.horizons:
                noise.check(replace(self.problem, horizon=horizon))
            # The want of a length is the only reason for no steady state that is let pass.
            noise = noise.with_fields(length=max(2, self.problem.steps))
        evaluator(self.problem.system, noise).steady_state_lags(1)
        average_cost(self.problem, self.gain, noise)

    def compute(self) -> Result:
        dims, noises = gain_dims(self.problem), self.noise_models()
        problems = [replace(self.problem, horizon=T) for T in self.horizons]
        K0s = [optimal_gain(problem, WhiteNoise(0.0)) for problem in problems]
        optima = [
            [optimal_gain(p, noise) for p in problems] for noise in tracked(noises, "schemes")
        ]
        pairs = list(zip(problems, K0s, strict=True))
        cost_of_K0 = np.array(
            [[cost_or_estimate(p, K0.gain, noise).total for p, K0 in pairs] for noise in noises]
        )
        steady, cost_per_step = zip(*map(self._steady_state, noises), strict=True)

        gain, cost, converged, stable = (
            np.array([_stacked(row, field) for row in optima])
            for field in ("gain", "cost", "converged", "stable")
        )
        distance = np.linalg.norm(gain - _stacked(steady, "gain")[:, None], axis=(2, 3))
        per_pair = partial(variable, "scheme horizons")
        per_scheme, per_horizon = partial(variable, "scheme"), partial(variable, "horizons")
        variables = scheme_axis(self.named_noises) | {
            "horizons": per_horizon(self.horizons, "horizon"),
            "gain": variable(f"scheme horizons {dims}", gain, "best constant gain found, K*"),
            "cost": per_pair(cost, "expected cost of K*"),
            "converged": per_pair(converged, "whether it converged"),
            "stable": per_pair(stable, "whether its loop is stable"),
            "noise_free_gain": variable(
                f"horizons {dims}", _stacked(K0s, "gain"), "best constant gain without noise, K0"
            ),
            "noise_free_converged": per_horizon(_stacked(K0s, "converged"), "whether it converged"),
            "noise_free_stable": per_horizon(_stacked(K0s, "stable"), "whether its loop is stable"),
            "noise_free_gain_cost": per_pair(cost_of_K0, "expected cost of K0 under the noise"),
            "saving": per_pair(saving(cost_of_K0, cost), "share of that cost which K* saves"),
            "steady": per_scheme(
                [*map(_has_steady_state, noises)], "whether it has a steady state"
            ),
            "distance": per_pair(distance, f"Frobenius distance from long_run_gain; {MISSING}"),
            "long_run_gain": variable(
                f"scheme {dims}", _stacked(steady, "gain"), f"best steady-state gain; {MISSING}"
            ),
            "long_run_cost": per_scheme(_stacked(steady, "cost"), f"its cost per step; {MISSING}"),
            "long_run_converged": per_scheme(_stacked(steady, "converged"), "its convergence"),
            "average_cost": per_scheme(cost_per_step, f"cost per step of K; {MISSING}"),
        }
        attrs = instability_attrs(self.problem, stable, _stacked(K0s, "stable"))
        return self.result("Best gains over the horizon", variables, **attrs)

    def _steady_state(self, noise: Noise) -> tuple[OptimalGain, float]:
        """The gain with the least cost per step, and the cost per step of the system's gain."""
        if not _has_steady_state(noise):
            return OptimalGain(np.full_like(self.gain, np.nan), np.nan, MISSING, np.nan), np.nan
        best = optimal_average_gain(self.problem, noise, start=self.gain)
        return best, average_cost(self.problem, self.gain, noise)


def _stacked(optima: Sequence[OptimalGain], field: str) -> Array:
    return np.array([getattr(optimum, field) for optimum in optima])


def _has_steady_state(noise: Noise) -> bool:
    """Colored noise without a length has none: its spectrum changes with the horizon."""
    return not (isinstance(noise, ColoredNoise) and noise.length is None)


PATHS = 12
DEPLOYED = {
    "pink, buffer of 1024 runs on": noise_keys(beta=1.0, length=1024, run_on=True),
    "parameter, per episode": noise_keys("parameter"),
    "gSDE, every 4 steps": noise_keys("parameter", resample_every=4),
}


class Comparison(MatchedComparison):
    """Exploration schemes at equal power: their paths, their cost, and how far they move K*.

    Each scheme stands alone, and takes nothing from `noise`.
    """

    name = "comparison"
    draws_at_random = True
    figures = ("scheme_comparison",)
    usual_schemes = ADDITIVE | DEPLOYED | EACH_STEP

    power: Annotated[Number, Field(gt=0)] = Field(
        default=0.1,
        description="The mean square of what each scheme adds to the action. Default: 0.1, or "
        "less on a system with limits.",
    )

    def with_safe_sigma(self, section: Self) -> Self:
        """Lowers the default power until the limits allow each additive scheme."""
        if "power" in section.model_fields_set:
            return self
        factor = self.safe_factor(
            self._at_power(noise)
            for noise in self.noise_models()
            if evaluator(self.problem.system, noise).scales_with_variance
        )
        return self.but(power=float(f"{self.power * factor**2:.12g}"))

    def _at_power(self, noise: Noise) -> Noise:
        return scaled_to(power_as_cost, self.problem, self.gain, noise, self.power)

    def compute(self) -> Result:
        problem, K, dims = self.problem, self.gain, gain_dims(self.problem)
        K0, mean_path = optimal_gain(problem, WhiteNoise(0.0)), expected_trajectory(problem, K)

        # A scheme that is only estimated lacks what needs the exact cost. One that cannot even be
        # estimated lacks everything, since its σ is then unknown.
        count, schemes = len(self.named_noises), dict(self.named_noises)
        sigma, total, excess, error, best_cost, radius = np.full((6, count), np.nan)
        exact, trusted, converged = np.zeros((3, count), dtype=bool)
        gain = np.full((count, *K.shape), np.nan)
        expected = np.full((count, *mean_path.shape), np.nan)
        states = np.full((count, PATHS, *mean_path.shape), np.nan)
        added = np.full((count, PATHS, problem.steps, problem.actions), np.nan)
        system = problem.system
        sensor_noise = np.full((*added.shape[:-1], len(system.to_sensor_noise)), np.nan)
        for i, (name, unscaled) in enumerate(self.named_noises.items()):
            try:
                noise = self._at_power(unscaled)
                cost = cost_or_estimate(problem, K, noise).require_trustworthy()
            except Untrustworthy:
                continue
            schemes[name], sigma[i] = noise, noise.scale.max()
            total[i], excess[i], error[i] = cost.total, cost.excess, cost.standard_error
            exact[i], trusted[i] = cost.exact, True
            runs = simulate(problem, K, noise, PATHS, self.seed_for(noise))
            states[i], sensor_noise[i] = runs.states, runs.sensor_noise
            sensed = runs.states @ system.to_states + runs.sensor_noise @ system.to_sensor_noise
            added[i] = runs.actions + sensed @ system.state_gain(K).T
            if cost.exact:
                best = optimal_gain(problem, noise)
                gain[i], best_cost[i], radius[i] = best.gain, best.cost, best.spectral_radius
                converged[i], expected[i] = best.converged, expected_trajectory(problem, K, noise)

        path_shift = np.linalg.norm((expected - mean_path)[..., : problem.plant_states], axis=-1)
        shift, stable, per_scheme = gain - K0.gain, is_stable(radius), partial(variable, "scheme")
        variables = scheme_axis(schemes) | {
            "t": time_axis(problem),
            "sigma": per_scheme(sigma, "largest sigma once scaled"),
            "cost": per_scheme(total, "expected cost of K, or its estimate"),
            "excess": per_scheme(excess, "that less the noise-free cost"),
            "exact": per_scheme(exact, "false for an estimate"),
            "standard_error": per_scheme(error, "of the estimate"),
            "trustworthy": per_scheme(trusted, "false where all is missing: sampling fails"),
            "added": variable("scheme path t action", added, "noise added to the action"),
            "paths": variable("scheme path t state", states, "states of the same episodes"),
            "expected": variable("scheme t state", expected, "exact expected state"),
            "noise_free_path": variable("t state", mean_path, "expected state without noise"),
            "path_shift": variable("scheme t", path_shift, "distance between the two"),
            "gain": variable(f"scheme {dims}", gain, "best constant gain found, K*"),
            "optimal_cost": per_scheme(best_cost, "expected cost of K*"),
            "converged": per_scheme(converged, "whether the search converged"),
            "spectral_radius": per_scheme(radius, "spectral radius of G - H K*"),
            "stable": per_scheme(stable, "whether that is below 1"),
            **noise_free_variables(problem, K0),
            "gain_shift": variable(f"scheme {dims}", shift, "K* - K0"),
            "shift_norm": per_scheme(np.linalg.norm(shift, axis=(1, 2)), "its Frobenius norm"),
        }
        if sensor_noise.size:
            variables["sensor_noise"] = variable("scheme path t sensor", sensor_noise, SENSOR_NOISE)
        attrs = instability_attrs(problem, stable[exact], K0.stable)
        return self.result(
            "Exploration schemes at equal power", variables, power=self.power, **attrs
        )
