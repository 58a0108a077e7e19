"""Coverage against the extra cost paid for it, one curve per scheme."""

import numpy as np
import xarray as xr

from pinklqr.core.cost import cost_or_estimate
from pinklqr.core.exploration import Part, SingularCovariance, Space, covariances, log_volume
from pinklqr.core.noise import WhiteNoise
from pinklqr.core.scaling import scale_to_cost
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import described, for_case, scheme_axis, variable

SHARES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0])  # of the noise-free cost
PARTS: tuple[Part, ...] = ("noise", "whole")
SPACES: tuple[Space, ...] = ("states", "states_and_actions")


def run(case: Case) -> xr.Dataset:
    problem, K = case.problem, case.K
    noise_free = cost_or_estimate(problem, K, WhiteNoise(0.0)).noise_free
    excess = SHARES * (noise_free or 1.0)
    values = np.full((len(case.schemes), len(excess), 2, 2), np.nan)
    factors = np.empty(values.shape[:2])
    messages = set()
    for i, noise in enumerate(case.schemes.values()):
        for j, extra in enumerate(excess):
            scaled = scale_to_cost(problem, K, noise, extra)
            factors[i, j] = scaled.scale.max() / noise.scale.max()
            for k, part in enumerate(PARTS):
                joint = covariances(problem, K, scaled, part).joint.mean(axis=0)
                for space, of in enumerate(SPACES):
                    try:
                        values[i, j, k, space] = log_volume(problem, K, joint, of)
                    except SingularCovariance as error:
                        messages.add(str(error))

    dims = "scheme excess part space"
    variables = scheme_axis(case.schemes) | {
        "excess": variable("excess", excess, "extra expected cost"),
        "part": variable("part", PARTS, "the part that the noise drives, or the whole"),
        "space": variable("space", SPACES, "what is covered"),
        "noise_free": variable("", noise_free, "expected cost without noise"),
        "sigma_factor": variable("scheme excess", factors, "factor on sigma that costs this much"),
        "coverage": variable(dims, values, "log det of the time-averaged covariance"),
        "singular": variable(dims, np.isnan(values), "true where coverage has no value"),
    }
    dataset = described("Coverage against extra cost", variables, problem, K)
    return for_case(dataset.assign_attrs(message=" ".join(sorted(messages))), case)
