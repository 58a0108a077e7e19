"""The best gain as the horizon grows, and its limit: the gain with the least cost per step."""

from dataclasses import replace

import numpy as np
import xarray as xr

from pinklqr.core.gain import optimal_gain
from pinklqr.core.steady_state import average_cost, optimal_average_gain
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import (
    described,
    for_case,
    gain_dims,
    scheme_axis,
    unstable_advice,
    variable,
)


def run(case: Case) -> xr.Dataset:
    problem, dims = case.problem, gain_dims(case.problem)
    horizons = np.array(case["horizons"])
    models = list(case.schemes.values())
    limits = [optimal_average_gain(problem, noise, start=case.K) for noise in models]
    finite = [[optimal_gain(replace(problem, horizon=T), n) for T in horizons] for n in models]

    def over_horizons(field: str) -> np.ndarray:
        return np.array([[getattr(best, field) for best in row] for row in finite])

    gain, limit_gain = over_horizons("gain"), np.array([best.gain for best in limits])
    distance = np.linalg.norm(gain - limit_gain[:, None], axis=(2, 3))
    under_K = [average_cost(problem, case.K, noise) for noise in models]
    variables = scheme_axis(case.schemes) | {
        "horizons": variable("horizons", horizons, "horizon"),
        "gain": variable(f"scheme horizons {dims}", gain, "best constant gain found, K*"),
        "cost": variable("scheme horizons", over_horizons("cost"), "expected cost of K*"),
        "converged": variable(
            "scheme horizons", over_horizons("converged"), "whether it converged"
        ),
        "stable": variable(
            "scheme horizons", over_horizons("stable"), "whether its loop is stable"
        ),
        "distance": variable(
            "scheme horizons", distance, "Frobenius distance from the long-run gain"
        ),
        "long_run_gain": variable(f"scheme {dims}", limit_gain, "best gain in the steady state"),
        "long_run_cost": variable("scheme", [b.cost for b in limits], "its cost per step"),
        "long_run_converged": variable("scheme", [b.converged for b in limits], "its convergence"),
        "average_cost": variable("scheme", under_K, "cost per step of K in the steady state"),
    }
    advice = unstable_advice(problem, over_horizons("stable"))
    return for_case(
        described("The long run", variables, problem, case.K).assign_attrs(advice), case
    )
