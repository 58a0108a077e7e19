"""Exploration schemes at equal power: their paths, their cost, and how far they move K*."""

from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pinklqr.exact.cost import cost_or_estimate, expected_trajectory
from pinklqr.exact.coverage import power_as_cost
from pinklqr.exact.evaluator import Untrustworthy
from pinklqr.exact.families import evaluator
from pinklqr.exact.scaling import scaled_to
from pinklqr.experiments._datasets import (
    SENSOR_NOISE,
    Result,
    gain_dims,
    scheme_axis,
    time_axis,
    variable,
)
from pinklqr.experiments._gains import instability_attrs, noise_free_variables
from pinklqr.experiments._schemes import ADDITIVE, EACH_STEP, MatchedComparison
from pinklqr.model.stability import is_stable
from pinklqr.noise import Noise, WhiteNoise
from pinklqr.optimise.gain import optimal_gain
from pinklqr.sampling.simulation import simulate
from pinklqr.study.noise import noise_keys
from pinklqr.study.values import Number

PATHS = 12
DEPLOYED = {
    "pink, buffer of 1024 runs on": noise_keys(beta=1.0, length=1024, run_on=True),
    "parameter, per episode": noise_keys("parameter"),
    "gSDE, every 4 steps": noise_keys("parameter", resample_every=4),
}


class Comparison(MatchedComparison):
    """Each scheme stands alone, and takes nothing from `noise`."""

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
