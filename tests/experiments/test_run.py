"""`run`: any experiment from Python, and what it refuses."""

import numpy as np
import pytest
import xarray as xr
from helpers import CART, LQR, SMALL_SWEEP, G, cart, only, run_jobs

import pinklqr as pl
from pinklqr.experiments._study import RUNNABLE

PINK = pl.ColoredNoise()
FEW = {"episodes": 200}
GUIDE = {"demonstrations": [[0, 1, 2], [1, 1, 1]], "steps": 21, "tracking_gain": 3}
SECTIONS = {
    "spectra": {"draws": 10},
    "trajectories": FEW,
    "cost_grid": SMALL_SWEEP,
    "gain_grid": SMALL_SWEEP,
    "cost_split": {},
    "monte_carlo": FEW,
    "comparison": {"schemes": {"pink": {}}},
    "long_run": {"horizons": [10], "schemes": {"pink": {"length": 8}}},
    "spread": FEW,
    "coverage": {"schemes": {"pink": {}}},
    "recommendation": {},
    "best_spectrum": {},
    "robust_noise": {},
    "learned_grid": {"sweep": {"beta": [1]}},
    "learning_paths": {"iterations": 10, "batch": 16},
    "learning_speed": {"sweep": {"beta": [1]}, "batches": [8], "runs": 8, "episodes": 64},
    "guidance": {"guide": GUIDE, "schemes": {"pink": {}}, "state_limits": [-6, 6]} | FEW,
}
OWN = {"horizon": 20, "s0_cov": [1, 0.5], "discount": 0.99, "action_scale": 2}


def assert_same_result(fresh, stored):
    xr.testing.assert_equal(fresh, stored)
    assert fresh.attrs == {key: stored.attrs[key] for key in fresh.attrs}


@pytest.mark.slow
def test_every_experiment_gives_what_the_workflow_stores(tmp_path):
    assert {*SECTIONS, "reality_check", "measurement", "training"} == set(RUNNABLE)
    names = {"state_names": ["x", "v"]}
    study = only(systems={"system": CART | OWN | names}, seed=3, **SECTIONS)
    results = run_jobs(tmp_path, study)
    for name, settings in SECTIONS.items():
        (path,) = results.rglob(f"{name}.nc")
        fresh = pl.run(name, pl.Problem(**CART | OWN), seed=3, **names, **settings)
        assert_same_result(fresh, xr.load_dataset(path))


def test_a_task_and_a_structured_gain_give_what_the_workflow_stores(tmp_path):
    task, pd = {"s0_cov": 1e-4, "horizon": 20}, {"position": [1, 0], "dt": 0.1}
    systems = {"task": {"gymnasium": "Pendulum-v1"} | task, "pd": CART | {"pd": pd, "s0_mean": 1}}
    real = {"sweep": {"sigma": [0.01]}, "episodes": 4}
    study = only(systems=systems, reality_check=real, cost_split=True)
    results = run_jobs(tmp_path, study)
    given = {"task": pl.GymTask("Pendulum-v1", **task), "pd": pl.pd_problem(cart(s0_mean=1), **pd)}
    for name, settings in (("cost_split", {}), ("reality_check", real)):
        for system, fresh in pl.run(name, given, **settings).items():
            assert_same_result(fresh, xr.load_dataset(results / system / f"{name}.nc"))


def test_settings_may_be_models_and_arrays():
    noise, K = pl.OUNoise(theta=0.5), np.array([[1.0, 3.0]])
    dataset = pl.run("cost_grid", cart(), K, noise=noise, sweep={"sigma": np.array([0.5, 2])})
    assert dataset["cost"][1] == pytest.approx(pl.expected_cost(cart(), K, noise.scaled(2)).total)
    plants = {"fast": cart(R=0.01), "slow": cart()}
    robust = pl.run("robust_noise", plants, best_spectrum={"of": "states_and_actions"})
    assert robust["best_beta"] == pl.robust_noise([*plants.values()], of="states_and_actions").beta
    with pytest.warns(pl.StabilityWarning):
        pl.run("cost_split", cart(), [-1, -1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pl.run("spred", cart()), "Use spread"),
        (lambda: pl.run("spread"), "needs a system"),
        (lambda: pl.run("robust_noise"), "needs a system"),
        (lambda: pl.run("spread", G), "Problem or a GymTask"),
        (lambda: pl.run("spread", cart(), episode=5), "Did you mean episodes"),
        (lambda: pl.run("spread", cart(), spread={"episodes": 5}), "spread"),
        (lambda: pl.run("spread", {"a": cart()}, {"b": LQR}), "no system"),
        (lambda: pl.run("spread", {"a": cart()}, systems=["b"]), "no system"),
        (lambda: pl.run("cost_split", cart(), [1, 2, 3]), "shape"),
        (lambda: pl.run("coverage", cart(), noise=PINK), "does not depend on noise"),
        (lambda: pl.run("gain_grid", cart(), LQR), "does not depend on K"),
        (lambda: pl.run("cost_split", cart(), cost_grid={"horizon": 3}), "does not build on"),
        (lambda: pl.run("spread", cart(), noise=PINK, schemes={"a": PINK}), "Drop noise"),
        (lambda: pl.run("cost_grid", cart(), beta=[0, 1]), "sweep="),
        (lambda: pl.plot(pl.run("spread", cart(), **FEW).isel(scheme=[1, 2])), "cut or changed"),
        (lambda: pl.plot(pl.gain_grid(cart(), PINK, beta=[1]).isel(state=1)), "cut or changed"),
        (lambda: pl.plot("."), "is a folder"),
        (lambda: pl.run("reality_check", cart()), "real environment"),
        (lambda: pl.plot(pl.expected_cost(cart(), LQR, PINK)), "not this Cost"),
        (lambda: pl.plot(pl.cost_grid(cart(), LQR, PINK, beta=[1])["cost"]), "not this DataArray"),
        (lambda: pl.plot([pl.cost_grid(cart(), LQR, PINK), pl.gain_grid(cart(), PINK)]), "same"),
        (lambda: pl.plot(pl.cost_grid(cart(), LQR, PINK), "fig9"), "Use fig4"),
        (lambda: pl.plot(pl.cost_grid(cart(), LQR, PINK), width=300), "246pt"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
