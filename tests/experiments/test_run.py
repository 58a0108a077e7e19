"""Experiments, figures, help and progress, as met from Python."""

import doctest
import inspect
import io
import os
import pty
import subprocess
import sys
import termios

import numpy as np
import pytest
import xarray as xr
from helpers import CART, LQR, SMALL_SWEEP, G, H, cart, guided, only, python, run_jobs

import pinklqr as pl
from pinklqr._numerics import progress
from pinklqr.experiments._run import EXPERIMENTS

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


def test_every_experiment_gives_what_the_workflow_stores(tmp_path):
    assert {*SECTIONS, "reality_check"} == set(EXPERIMENTS)
    names = {"state_names": ["x", "v"]}
    study = only(systems={"system": CART | OWN | names}, seed=3, **SECTIONS)
    results = run_jobs(tmp_path, study)
    for name, settings in SECTIONS.items():
        (path,) = results.rglob(f"{name}.nc")
        fresh = pl.run(name, pl.Problem(**CART | OWN), seed=3, **names, **settings)
        assert_same_result(fresh, xr.load_dataset(path))


def test_a_task_and_a_fixed_structure_give_what_the_workflow_stores(tmp_path):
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
    found = pl.run("cost_grid", cart(), K, noise=noise, sweep={"sigma": np.array([0.5, 2])})
    assert found["cost"][1] == pytest.approx(pl.expected_cost(cart(), K, noise.scaled(2)).total)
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
    assert "NO LONGER" in pl.plot(grid).caption
    assert "NO LONGER" in pl.plot(grid.sel(sigma=2)).caption
    assert "NO LONGER" not in pl.plot(grid.sel(sigma=[0.05])).caption


@pytest.mark.parametrize(
    "change", [{"Q": 2}, {"Q": [1, 3]}, {"process_cov": 0.1}, {"Q_final": 4}, {"N": [0.1, 0.2]}]
)
def test_a_change_to_a_pd_problem_is_a_change_to_its_plant(change):
    before, after = pl.pd_problem(cart(**change), [1, 0], 0.1), pl.pd_problem(cart(), [1, 0], 0.1)
    (name,) = change
    np.testing.assert_array_equal(getattr(after.but(**change), name), getattr(before, name))


def test_a_task_in_place_of_its_problem_says_so():
    with pytest.raises(AttributeError, match=r"task\.problem"):
        pl.lqr_gain(pl.GymTask("Pendulum-v1", s0_cov=1e-4))


def test_reprs_are_short_and_say_what_matters():
    problem = pl.Problem(*pl.random_plant(8, 3), 1, 1, 40, state_limits=(-30, 30))
    K, steps = pl.lqr_gain(problem), problem.steps
    advice, best = pl.recommend(problem, K), pl.best_spectrum(problem, K)
    shown = {
        "beta=": [advice, advice.best, pl.robust_noise([problem])],
        "coverage=": [best],
        "<21×3 array>": [best.noise],
        "<41×41 array>": [pl.GaussianNoise(covariance=np.eye(steps), schedule=np.ones(steps))],
        "41 steps": [guided(PINK, steps, 3)],
        "status='converged'": [pl.optimal_gain(problem, PINK), pl.learned_gain(cart(), PINK)],
        "mean_cost=": [pl.simulate(problem, K, PINK)],
        "<41×8×8 array>": [pl.covariances(problem, K, PINK)],
        "total=": [pl.expected_cost(problem, K, PINK)],
        "episode=": [pl.limit_risk(problem, K, PINK)],
        "diverged": [pl.train(problem, PINK, 1e-6, 2, baseline="mean")],
    }
    for words, results in shown.items():
        for text in map(repr, results):
            assert words in text
            assert len(text) < 250
    assert "CONSTRAINTS=False" in repr(pl.recommend(cart(), LQR, "1%", sigma=3))
    assert "unstable" in repr(pl.optimal_gain(pl.Problem(G, H, 1, 1, 5, [0.5, 0.5]), PINK))


def is_called_by_users(name):
    return name[0].islower() or name.endswith(("Noise", "Task", "Problem", "Primitive"))


@pytest.mark.parametrize(
    "name", sorted(set(filter(is_called_by_users, pl.__all__)) - {"RobustNoise"})
)
def test_help_names_every_parameter_and_its_example_runs(name):
    function = getattr(pl, name)
    text = inspect.getdoc(function)
    listed = text.split("Parameters\n")[1].split("\n\n")[0].splitlines()[1:]
    names = {
        n.strip("*") for line in listed if line[0] != " " for n in line.split(" :")[0].split(", ")
    }
    assert names == inspect.signature(function).parameters.keys() - {"guide", "_given"}
    assert inspect.isclass(function) or "Returns\n" in text
    example = doctest.DocTestParser().get_doctest(text, {"pl": pl}, name, None, 0)
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed


IMPATIENT = (
    "import pinklqr as pl; pl._numerics.progress.PATIENCE = 0;"
    "pl.simulate(pl.Problem(1, 1, 1, 1), 1, pl.WhiteNoise(), 10**5, keep=0)"
)


def test_a_long_call_has_a_bar_in_a_terminal_and_none_in_a_log():
    assert python("-c", IMPATIENT).stderr == ""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with subprocess.Popen([sys.executable, "-c", IMPATIENT], stderr=theirs) as process:
        os.close(theirs)
        said = b""
        while b"blocks of episodes" not in said:
            said += os.read(ours, 4096)
        process.kill()
    os.close(ours)


def test_a_notebook_gets_a_bar_only_for_a_long_call(monkeypatch):
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", np.inf)
    pl.train(cart(), PINK, 1e-4, 3)
    assert not stream.getvalue()
    monkeypatch.setattr(progress, "PATIENCE", 0)
    pl.train(cart(), PINK, 1e-4, 3)
    assert "training" in stream.getvalue()
