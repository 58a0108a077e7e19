"""The median time that learning takes."""

import numpy as np

from pinklqr.learning.training import median_with_interval


def test_the_interval_holds_the_median_and_counts_runs_that_never_arrive():
    samples = np.random.default_rng(0).exponential(size=(4000, 40))
    samples[samples > 1.5] = np.inf
    _, low, high = median_with_interval(samples)
    assert 0.95 <= np.mean((low <= np.log(2)) & (np.log(2) <= high)) < 0.98
