"""Fig. 4."""

import numpy as np
from helpers import LQR, cart

import pinklqr as pl


def test_fig4_labels_its_contours_and_shows_the_excess_per_variance():
    result = pl.run(
        "cost_grid", cart(), sweep={"beta": np.linspace(0, 2, 9), "sigma": np.linspace(0, 3, 9)}
    )
    costs, _, excess, _ = pl.plot(result).axes
    assert {"100", "200"} <= {label.get_text() for label in costs.texts}
    for line, unit_variance in zip(excess.lines, (False, True), strict=True):
        noises = (pl.ColoredNoise(beta, unit_variance=unit_variance) for beta in line.get_xdata())
        expected = [pl.expected_cost(cart(), LQR, noise).excess for noise in noises]
        np.testing.assert_allclose(line.get_ydata(), expected)
