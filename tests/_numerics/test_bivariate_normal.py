"""The probability of crossing a limit in one step."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

from pinklqr.exact.violation import crossing_probability


def test_the_bivariate_normal_against_scipy():
    h, k, r = np.meshgrid([-2, -0.3, 0, 1, 40], [-40, -1, 0, 1, 3], [-0.99, -0.4, 0, 0.7, 0.9999])
    expected = [
        multivariate_normal.cdf([a, -b], cov=[[1, -c], [-c, 1]], abseps=1e-12)
        for a, b, c in zip(h.flat, k.flat, r.flat, strict=True)
    ]
    assert_allclose(crossing_probability(h, k, r).ravel(), expected, atol=1e-9)
    assert_allclose(
        crossing_probability(h, k, 0 * r + 1), np.maximum(norm.cdf(h) - norm.cdf(k), 0), atol=1e-14
    )
    assert_allclose(crossing_probability(h, k, 0 * r - 1), norm.cdf(np.minimum(h, -k)), atol=1e-14)
