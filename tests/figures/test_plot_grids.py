"""Plotting a grid from Python, whole or in part."""

import numpy as np
from helpers import LQR, cart

import pinklqr as pl

PINK = pl.ColoredNoise()


def test_a_grid_is_drawn_in_any_order_and_in_part():
    grid = pl.cost_grid(cart(), LQR, PINK, sigma=[1, 0.5, 0.75], beta=[2, 0, 1])
    (mesh,) = pl.plot(grid).axes[0].collections
    np.testing.assert_array_equal(mesh.get_array().T, grid["cost"].sortby(["sigma", "beta"]))
    figure = pl.plot(grid.sel(sigma=0.5))
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), grid["cost"][1, [1, 2, 0]])
    assert "σ = 0.5" in figure.caption
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_part_of_a_grid_does_not_keep_the_risk_of_the_whole():
    grid = pl.cost_grid(cart(action_limits=(-2, 2)), LQR, PINK, beta=[0, 1], sigma=[0.05, 2])
    assert "no longer" in pl.plot(grid).caption
    assert "no longer" in pl.plot(grid.sel(sigma=2)).caption
    assert "no longer" not in pl.plot(grid.sel(sigma=[0.05])).caption
