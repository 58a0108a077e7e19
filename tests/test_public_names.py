"""The help, reprs and hints of the public names."""

import doctest
import inspect

import numpy as np
import pytest
from helpers import LQR, G, H, cart, guided

import pinklqr as pl

PINK = pl.ColoredNoise()


def test_a_task_in_place_of_its_problem_says_so():
    with pytest.raises(AttributeError, match=r"task\.problem"):
        pl.lqr_gain(pl.GymTask("Pendulum-v1", s0_cov=1e-4))


def test_reprs_are_short_and_say_what_matters():
    problem = pl.Problem(*pl.random_plant(8, 3), 1, 1, 40, s0_cov=1, state_limits=(-30, 30))
    K, steps = pl.lqr_gain(problem), problem.steps
    advice, best = pl.recommend(problem, K), pl.best_spectrum(problem, K)
    shown = {
        "beta=": [advice.best, pl.robust_noise([problem])],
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
    assert "No color keeps to the constraints" in repr(pl.recommend(cart(), LQR, "1%", sigma=3))
    assert "unstable" in repr(pl.optimal_gain(pl.Problem(G, H, 1, 1, 5, [0.5, 0.5]), PINK))


def is_called_by_users(name):
    return name[0].islower() or name.endswith(("Noise", "Task", "Policy", "Problem", "Primitive"))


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
