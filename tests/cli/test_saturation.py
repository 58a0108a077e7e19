"""What the commands say where actions saturate."""

import json

import pytest
from helpers import (
    TOPPLING,
    command,
    is_not_above,
    write_study,
)

import pinklqr as pl


def test_the_clipped_cost_stands_beside_the_exact_one(tmp_path):
    system = TOPPLING | {"G": 0.9, "horizon": 50}
    study = write_study(tmp_path, {"systems": {"plant": system}})
    assert "With clipping" not in command("cost", study, "--sigma", 0.3).stdout
    assert "With clipping" in command("cost", study, "--sigma", 2).stdout
    risk = json.loads(command("cost", study, "--sigma", 2, "--json").stdout)["plant"]["risk"]
    problem, noise = pl.Problem(**system), pl.ColoredNoise(1, 2)
    costs = pl.simulate(problem, pl.lqr_gain(problem), noise, 20_000, enforce_limits=True).costs
    assert risk["clipped_cost"] == pytest.approx(costs.mean(), abs=4 * risk["clipped_cost_error"])
    assert risk["episode"] == 0
    grid = pl.cost_grid(problem, pl.lqr_gain(problem), noise, beta=[0, 1], sigma=[0.1, 2])
    assert grid["clipping_matters"].values.tolist() == [[False, True]] * 2
    assert "with clipping" in [axes.get_title() for axes in pl.plot(grid).axes]
    assert "Clipping moves" in pl.plot(grid.sel(sigma=2), titles=False).caption


def test_a_failure_is_priced_on_the_real_task(tmp_path):
    pendulum = {"gymnasium": "Pendulum-v1", "s0_cov": 1e-4, "clips_once": True}
    study = write_study(tmp_path, {"systems": {"p": pendulum}})
    answer = json.loads(command("cost", study, "--beta", 2, "--sigma", 0.83, "--json").stdout)["p"]
    real = answer["risk"]["real"]
    assert answer["total"] == pytest.approx(3.31, abs=0.01)
    assert real["cost"] == pytest.approx(8.9, abs=4 * real["standard_error"])
    assert real["failed"]
    assert is_not_above(real["failed"] / real["episodes"], answer["risk"]["episode"], 400)
