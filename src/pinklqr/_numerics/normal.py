"""The bivariate normal probability of crossing a threshold between two steps."""

import numpy as np

from pinklqr._numerics.arrays import Array

NEVER = 8.3  # standard deviations; the tail beyond is below 10⁻¹⁶


def crossing_probability(h: Array, k: Array, correlation: Array) -> Array:
    """P(x ≤ h, y > k) for correlated standard normal x and y, by Owen's T function.

    SciPy's multivariate_normal takes one correlation at a time, and so is far slower.
    """
    from scipy.special import ndtr, owens_t

    probability = np.zeros(h.shape)
    possible = (h > -NEVER) & (k < NEVER) & (k - h <= NEVER * np.sqrt(2 - 2 * correlation))
    # Owen's formula has a removable singularity at zero.
    h, k = (np.where(abs(z[possible]) < 1e-100, 1e-100, z[possible]) for z in (h, k))
    r = correlation[possible]
    root = np.sqrt(np.maximum(1 - r * r, 1e-100))
    owen = owens_t(h, (k - r * h) / (h * root)) + owens_t(k, (h - r * k) / (k * root))
    probability[possible] = np.maximum(owen + (ndtr(-k) - ndtr(-h) + (h * k < 0)) / 2, 0)
    return probability
