"""The example studies: their matrices against the physics, and a small run of each."""

import numpy as np
import pytest
import xarray as xr
from helpers import ROOT, SMALL_SWEEP, load, run_jobs
from numpy.testing import assert_allclose
from ruamel.yaml import YAML

from pinklqr.experiments._study import read_study

g = 9.81


def oscillator(s, a, m=1, k=4, c=0.4):
    return [s[1], (a[0] - k * s[0] - c * s[1]) / m]


def cart_pole(s, a, M=1, m=0.1, length=0.5):
    _, velocity, angle, rate = s
    inertia = [[M + m, m * length * np.cos(angle)], [np.cos(angle), length]]
    forces = [a[0] + m * length * rate**2 * np.sin(angle), g * np.sin(angle)]
    linear, angular = np.linalg.solve(inertia, forces)
    return [velocity, linear, rate, angular]


def quadrotor(s, a, m=0.5, J=0.005, r=0.2):
    thrust = a.sum() + m * g
    return [
        *s[3:],
        -thrust * np.sin(s[2]) / m,
        thrust * np.cos(s[2]) / m - g,
        r * (a[0] - a[1]) / J,
    ]


@pytest.mark.parametrize("motion", [oscillator, cart_pole, quadrotor])
def test_an_example_is_its_linearised_physics(motion):
    name, folder = motion.__name__, ROOT / "config/examples"
    system = read_study([folder / f"{name}.yaml"]).systems[name]
    given = np.column_stack([system.continuous.A, system.continuous.B])
    nudges = 1e-8 * np.eye(given.shape[1])
    jacobian = np.transpose([motion(*np.split(nudge, [len(given)])) for nudge in nudges]) / 1e-8
    assert_allclose(given, jacobian, atol=1e-6)
    assert read_study([folder / "beyond.yaml"]).systems[name] == system


def test_the_example_of_hardware_is_that_quadrotor():
    ideal, usual = (
        read_study([ROOT / f"config/examples/{file}.yaml"]).systems[name].continuous
        for file, name in (("hardware", "ideal"), ("quadrotor", "quadrotor"))
    )
    assert (ideal.A, ideal.B) == (usual.A, usual.B)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["oscillator", "cart_pole", "quadrotor", "fig5_text"])
def test_examples_run_on_small_grids(tmp_path, name):
    study = YAML(typ="safe").load(ROOT / f"config/examples/{name}.yaml")
    grids = {key: SMALL_SWEEP for key in ("cost_grid", "gain_grid") if study.get(key, True)}
    results = run_jobs(tmp_path, study | grids | {"spectra": False, "audit": {"episodes": 4000}})
    assert set(load(results, "audit")["verdict"].values) == {"pass"}
    (gains,) = map(xr.load_dataset, results.glob("*/gain_grid.nc"))
    assert gains["converged"].all()
