"""The distribution of one episode's cost, with its exact mean and standard deviation."""

import numpy as np
import xarray as xr

from pinklqr.core.cost import cost_or_estimate
from pinklqr.core.estimate import sample_is_trustworthy
from pinklqr.core.simulation import simulate
from pinklqr.core.spread import cost_std, sample_size
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import described, for_case, scheme_axis, variable

BINS = 80


def run(case: Case) -> xr.Dataset:
    problem, K, episodes = case.problem, case.K, case["episodes"]
    models = list(case.schemes.values())
    means = [cost_or_estimate(problem, K, noise).total for noise in models]
    spreads = [cost_std(problem, K, noise) for noise in models]
    samples = np.array(
        [
            simulate(problem, K, n, episodes, case.seed_for(n, "spread"), keep=0).costs
            for n in models
        ]
    )
    edges = np.histogram_bin_edges([samples.min(), np.quantile(samples, 0.995, axis=1).max()], BINS)
    density = [np.histogram(costs, edges)[0] / episodes / np.diff(edges) for costs in samples]
    squares = (samples - samples.mean(axis=1, keepdims=True)) ** 2
    pairs = list(zip(means, spreads, strict=True))
    needed = [
        [sample_size([a, b], [s, t], case["confidence"], case["power"]) for b, t in pairs]
        for a, s in pairs
    ]
    trusted = [sample_is_trustworthy(problem, K, *run) for run in zip(models, samples, strict=True)]
    root = np.sqrt(episodes)
    # The histogram holds whatever the tail is, but these moments do not.
    samples[~np.array(trusted)] = squares[~np.array(trusted)] = np.nan
    variables = scheme_axis(case.schemes) | {
        "cost": variable("scheme", means, "exact expected cost"),
        "cost_std": variable("scheme", spreads, "exact standard deviation of the cost"),
        "episodes_needed": variable(
            "scheme other_scheme",
            np.array(needed, dtype=float),
            "episodes of each to tell two schemes apart; infinite for equal costs",
        ),
        "other_scheme": variable("other_scheme", list(case.schemes), "scheme compared with"),
        "edges": variable("edge", edges, "edges of the histogram's bins"),
        "density": variable("scheme bin", density, "sampled probability density of the cost"),
        "sample_mean": variable("scheme", samples.mean(axis=1), "sample mean of the cost"),
        "standard_error": variable("scheme", samples.std(axis=1, ddof=1) / root, "its error"),
        "sample_variance": variable(
            "scheme", samples.var(axis=1, ddof=1), "variance of the sample"
        ),
        "variance_error": variable("scheme", squares.std(axis=1, ddof=1) / root, "its error"),
        "trustworthy": variable("scheme", trusted, "false where those are missing: sampling fails"),
    }
    dataset = described("The spread of the cost", variables, problem, K)
    test = {key: case[key] for key in ("episodes", "confidence", "power")}
    return for_case(dataset.assign_attrs(test), case)
