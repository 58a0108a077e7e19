"""The figures of measured tasks."""

import gymnasium
import numpy as np
import pytest
from helpers import visible_text
from numpy.testing import assert_allclose

import pinklqr as pl

FIGURES = ("measured_return", "measured_paths", "coverage_over_beta")
GRID = {"beta": [0, 1, 2], "sigma": [0.02, 0.06, 0.2]}


class Leak(gymnasium.Env):
    """Leaky integrators with a quadratic reward, which may terminate at a wall."""

    def __init__(self, entries=2, wall=np.inf, start=0.1):
        self.action_space = gymnasium.spaces.Box(-1, 1, (entries,))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (entries,), float)
        self.wall, self.start = wall, start

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start * self.np_random.standard_normal(self.action_space.shape)
        return self.state, {}

    def step(self, action):
        self.state = 0.8 * self.state + action
        return self.state, -self.state @ self.state, abs(self.state).max() > self.wall, False, {}


def measured(env=None, sweep=GRID, **settings):
    settings = {"horizon": 7, "episodes": 32} | settings
    return pl.run("measurement", env or Leak(), sweep=sweep, **settings)


@pytest.fixture(scope="module")
def grid():
    return measured()


def bars(axes, index):
    """The heights of a curve, and the half lengths of its error bars."""
    line, _, (segments,) = axes.containers[index]
    ends = [segment[:, 1] if len(segment) else [np.nan] * 2 for segment in segments.get_segments()]
    return np.array(line.get_ydata(), float), np.ptp(ends, axis=1) / 2


def labelled(axes, label):
    return next(line for line in axes.lines if line.get_label() == label)


def test_returns_losses_and_spreads(grid):
    figure, pink = pl.plot(grid, "measured_return"), grid.sel(beta=1)
    returns, losses, spreads = figure.axes
    assert_allclose(bars(returns, 1), [pink["mean_return"], 2 * pink["return_error"]])
    assert_allclose(labelled(returns, "no noise").get_ydata(), grid["noise_free_returns"].mean())
    clear = pink["loss"].where(pink["loss"] > 2 * pink["loss_error"])
    assert_allclose(bars(losses, 1)[0], clear)
    assert_allclose(np.polyfit(*np.log(labelled(losses, "∝ σ²").get_data()), 1)[0], 2)
    assert_allclose(bars(spreads, 1)[0], np.exp((pink["coverage"] - grid["coverage"][0, 0]) / 4))
    assert "measured without a policy" in figure.caption


def test_terminations_and_the_level_without_a_policy():
    dataset = measured(Leak(wall=0.4), {"sigma": [0.1, 0.3]}, policy=-0.3 * np.eye(2))
    figure = pl.plot(dataset, "measured_return")
    assert_allclose(bars(figure.axes[3], 0)[0], 100 * dataset["termination_rate"])
    level = labelled(figure.axes[0], "no policy").get_ydata()
    assert_allclose(level, dataset["no_policy_returns"].mean())
    assert "under linear weights" in figure.caption
    assert "failure or success" in figure.caption


def test_paths_and_their_departures(grid):
    figure, pink = pl.plot(grid, "measured_paths"), grid.sel(beta=1)
    *planes, sizes = figure.axes
    assert_allclose(labelled(planes[2], "mean").get_xydata(), pink["mean_path"][2])
    assert_allclose(labelled(planes[2], "sample paths").get_xydata(), pink["paths"][2, 0])
    quiet = labelled(planes[0], "noise-free mean").get_xydata()
    assert_allclose(quiet, grid["noise_free_mean_path"])
    std = labelled(sizes, "standard deviation").get_ydata()
    assert_allclose(std, np.sqrt((pink["path_std"] ** 2).mean("t")))
    assert_allclose(std, labelled(sizes, "∝ σ").get_ydata(), rtol=1e-5)  # the loop is linear
    assert "β = 1" in figure.caption


def test_the_worst_case_is_over_all_tasks_at_the_colors_that_they_share(grid):
    other = measured(Leak(1), {"beta": [-1, 0, 2], "sigma": [0.2]})
    panels = pl.plot([grid, other], "coverage_over_beta").axes
    for axes, measure, factor in ((panels[2], "coverage", 2), (panels[5], "entropy", 1)):
        logs = [d[measure].sel(sigma=0.2) / factor / d.sizes["entry"] for d in (grid, other)]
        shares = [100 * np.exp(log - log.max()) for log in logs]
        assert_allclose([line.get_ydata() for line in axes.lines[:2]], shares)
        assert_allclose(bars(axes, 0)[0], np.min([s.sel(beta=[0, 2]) for s in shares], axis=0))


CASES = {
    "only σ": lambda grid: grid.sel(beta=1),
    "only β": lambda grid: grid.sel(sigma=0.2),
    "one point": lambda grid: grid.sel(beta=1, sigma=0.2),
    "axes of one point": lambda grid: grid.sel(beta=[1], sigma=[0.2]),
    "OU": lambda _: measured(sweep={"theta": [0.1, 1], "sigma": [0.1, 0.3]}, noise={"kind": "ou"}),
    "one entry and one start": lambda _: measured(Leak(1, start=0), {"sigma": [0.1, 0.3]}),
    "one step": lambda _: measured(Leak(wall=0), {"sigma": [0.1, 0.3]}),
    "other grids": lambda grid: [grid.sel(beta=1), measured(sweep={}, noise={"kind": "white"})],
}


@pytest.mark.parametrize("case", CASES)
def test_any_sweep_is_drawn(grid, case):
    dataset = CASES[case](grid)
    for name in FIGURES:
        assert "measured" in pl.plot(dataset, name).caption


@pytest.mark.workflow
@pytest.mark.parametrize("name", FIGURES)
@pytest.mark.parametrize("width", ["8.5cm", 7.2])
def test_many_tasks_stay_within_the_page(grid, name, width):
    figure = pl.plot([grid] * (16 if name == "coverage_over_beta" else 2), name, width=width)
    assert "standard errors" in " ".join(visible_text(figure).split())
    box, (wide, high) = figure.get_tightbbox(), figure.get_size_inches()
    assert max(-box.x0, -box.y0, box.x1 - wide, box.y1 - high) < 0.02


@pytest.mark.parametrize("cut", [{"episode": [0, 1]}, {"entry": [0]}, {"t": 3}])
def test_a_part_that_is_not_of_the_sweep_is_refused(grid, cut):
    with pytest.raises(ValueError, match="was cut"):
        pl.plot(grid.isel(cut))
