"""Exploration schemes at equal power: their paths, their cost, and how far they move K*."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pinklqr.exact.cost import cost_or_estimate, expected_trajectory
from pinklqr.exact.coverage import power_as_cost
from pinklqr.exact.evaluator import Untrustworthy
from pinklqr.exact.families import evaluator
from pinklqr.exact.scaling import scaled_to
from pinklqr.experiments._datasets import (
    gain_dims,
    scheme_axis,
    time_axis,
    unstable_advice,
    variable,
)
from pinklqr.experiments._schemes import ADDITIVE, EACH_STEP, MatchedComparison
from pinklqr.io.results import Dataset
from pinklqr.model.stability import is_stable
from pinklqr.noise import WhiteNoise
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
    draws_at_random = True
    figures = ("scheme_comparison",)
    usual_schemes = ADDITIVE | DEPLOYED | EACH_STEP

    power: Annotated[Number, Field(gt=0)] = Field(
        default=0.1, description="The mean square of what each scheme adds to the action."
    )

    def within_limits(self, section: Self, built: Self) -> Self:
        if "power" in section.model_fields_set:
            return self
        problem, K = built.problem, built.gain
        additive = [
            noise
            for noise in built.noise_models()
            if evaluator(problem, noise).scales_with_variance
        ]
        scaled = (scaled_to(power_as_cost, problem, K, noise, self.power) for noise in additive)
        return self.but(power=float(f"{self.power * built.bearable_factor(scaled) ** 2:.12g}"))

    def run(self) -> Dataset:
        problem, K, dims = self.problem, self.gain, gain_dims(self.problem)
        quiet, quiet_path = optimal_gain(problem, WhiteNoise(0.0)), expected_trajectory(problem, K)

        # A scheme that is only estimated lacks what needs the exact cost. One that cannot even be
        # estimated lacks everything, since its σ is then unknown.
        count, schemes = len(self.named_noises), dict(self.named_noises)
        sigma, cost, excess, error, best_cost, radius = np.full((6, count), np.nan)
        exact, trusted, converged = np.zeros((3, count), dtype=bool)
        gain = np.full((count, *K.shape), np.nan)
        expected = np.full((count, *quiet_path.shape), np.nan)
        states = np.full((count, PATHS, *quiet_path.shape), np.nan)
        added = np.full((count, PATHS, problem.steps, problem.actions), np.nan)
        for i, (name, given) in enumerate(self.named_noises.items()):
            try:
                noise = scaled_to(power_as_cost, problem, K, given, self.power)
                found = cost_or_estimate(problem, K, noise).vouched()
            except Untrustworthy:
                continue
            schemes[name], sigma[i], exact[i], trusted[i] = (
                noise,
                noise.scale.max(),
                found.exact,
                True,
            )
            cost[i], excess[i], error[i] = found.total, found.excess, found.standard_error
            runs = simulate(problem, K, noise, PATHS, self.seed_for(noise))
            states[i], added[i] = runs.states, runs.actions + runs.states @ problem.state_gain(K).T
            if found.exact:
                best = optimal_gain(problem, noise)
                gain[i], best_cost[i], radius[i] = best.gain, best.cost, best.spectral_radius
                converged[i], expected[i] = best.converged, expected_trajectory(problem, K, noise)

        variables = scheme_axis(schemes) | {
            "t": time_axis(problem),
            "sigma": variable("scheme", sigma, "largest sigma once scaled"),
            "cost": variable("scheme", cost, "expected cost of K, or its estimate"),
            "excess": variable("scheme", excess, "that less the noise-free cost"),
            "exact": variable("scheme", exact, "false for an estimate"),
            "standard_error": variable("scheme", error, "of the estimate"),
            "trustworthy": variable(
                "scheme", trusted, "false where all is missing: sampling fails"
            ),
            "added": variable("scheme path t action", added, "noise added to the action"),
            "paths": variable("scheme path t state", states, "states of the same episodes"),
            "expected": variable("scheme t state", expected, "exact expected state"),
            "noise_free_path": variable("t state", quiet_path, "expected state without noise"),
            "path_shift": variable(
                "scheme t",
                np.linalg.norm((expected - quiet_path)[..., : problem.plant_states], axis=-1),
                "distance between the two",
            ),
            "gain": variable(f"scheme {dims}", gain, "best constant gain found, K*"),
            "optimal_cost": variable("scheme", best_cost, "expected cost of K*"),
            "converged": variable("scheme", converged, "whether the search converged"),
            "spectral_radius": variable("scheme", radius, "spectral radius of G - H K*"),
            "stable": variable("scheme", is_stable(radius), "whether that is below 1"),
            "noise_free_gain": variable(dims, quiet.gain, "best constant gain without noise, K0"),
            "noise_free_converged": variable("", quiet.converged, "whether its search converged"),
            "noise_free_stable": variable("", quiet.stable, "whether its loop is stable"),
            "gain_shift": variable(f"scheme {dims}", gain - quiet.gain, "K* - K0"),
            "shift_norm": variable(
                "scheme",
                np.linalg.norm(gain - quiet.gain, axis=(1, 2)),
                "Frobenius norm of K* - K0",
            ),
        }
        advice = unstable_advice(problem, is_stable(radius[exact]), quiet.stable)
        return self.dataset(
            "Exploration schemes at equal power", variables, power=self.power, **advice
        )
