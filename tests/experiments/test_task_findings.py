"""The findings on real tasks, held to `make why_pink_tasks` and `make gait`.

Contacts are chaotic, so another machine may draw other samples. Each `value ± error` of the page
must be within four standard errors of its difference from the value that is measured here.
"""

import re

import numpy as np
import pytest
import xarray as xr
from helpers import ROOT

import pinklqr as pl

pytestmark = pytest.mark.findings
ESTIMATE = r"([\d.]*\d) ± ([\d.]*\d)"
GAITS = ("half_cheetah", "swimmer")


def stored(study):
    paths = (ROOT / "runs" / study).glob("results/*/measurement.nc")
    return {path.parent.name: xr.load_dataset(path) for path in paths}


def assert_says(passage, *estimates):
    """The page has this passage, with each (value, error) in place of a {}."""
    text = " ".join((ROOT / "docs/findings.md").read_text("utf-8").split())
    wanted = passage.format(*(f"{value:.4g} ± {error:.2g}" for value, error in estimates))
    found = re.search(re.escape(passage).replace(r"\{\}", ESTIMATE), text)
    assert found, f"The page should say: {wanted}"
    said, bar = np.array(found.groups(), float).reshape(-1, 2).T
    value, error = np.transpose(estimates)
    assert (abs(said - value) <= 4 * np.hypot(bar, error)).all(), wanted


def mean_and_error(samples):
    return np.mean(samples).item(), np.std(samples, ddof=1).item() / np.sqrt(len(samples))


@pytest.fixture(scope="module")
def tasks():
    return stored("why_pink_tasks")


@pytest.fixture(scope="module")
def gaits():
    return stored("gait")


def share(task, measure, sigma, beta):
    """The spread in percent of the best color's, and its error."""
    values = task[f"{measure}_groups"].sel(sigma=sigma)
    best = values[task[measure].sel(sigma=sigma).values.argmax()]
    scale = task.sizes["entry"] * (2 if measure == "coverage" else 1)
    log, error = mean_and_error((values.sel(beta=beta).values - best.values) / scale)
    return 100 * np.exp(log), 100 * np.exp(log) * error


@pytest.mark.parametrize("sigma", [0.1, 0.3, 0.6])
@pytest.mark.parametrize(("measure", "name"), [("coverage", "covariance"), ("entropy", "entropy")])
def test_the_worst_case(tasks, measure, name, sigma):
    assert len(tasks) == 16
    betas = (0, 0.5, 1, 1.5, 2)
    worst = [min(share(task, measure, sigma, beta) for task in tasks.values()) for beta in betas]
    assert_says(f"| {name} | {sigma} |" + " {} |" * len(betas), *worst)
    pink, error = worst[2]
    assert all(pink > value - 4 * np.hypot(error, own) for value, own in worst)
    assert pink > max(worst[0][0], worst[-1][0])


def test_where_pink_falls_short(tasks):
    for passage, *cell in (
        ("{}% on cartpole-swingup at σ = 0.1", "cartpole-swingup", "coverage", 0.1),
        ("{}% on LunarLander at σ = 0.6", "LunarLander", "coverage", 0.6),
        ("{}% on InvertedPendulum at σ = 0.6", "InvertedPendulum", "coverage", 0.6),
    ):
        assert_says(passage, share(tasks[cell[0]], *cell[1:], beta=1))
    red = (share(tasks["walker-run"], measure, 0.3, 2) for measure in ("coverage", "entropy"))
    assert_says("red keeps {}% by covariance and {}% by entropy", *red)


def size(dataset, name, sigma, steps=None):
    """Under pink noise, an RMS over the first steps, and how much an error of its square adds."""
    squares = dataset[f"{name}_groups"].sel(beta=1, sigma=sigma)
    mean, error = mean_and_error((squares[:, :steps].mean("t") if steps else squares).values)
    value = np.sqrt(max(mean, 0))
    return value, np.sqrt(value**2 + error) - value


def loss(dataset, sigma, beta=1):
    point = dataset.sel(beta=beta, sigma=sigma)
    return point["loss"].item(), point["loss_error"].item()


def exponent(dataset, low, high):
    """The least-squares slope of log loss over log σ under pink noise, by the delta method."""
    returns = dataset["returns"].sel(beta=1, sigma=slice(low, high))
    losses, x = (
        dataset["noise_free_returns"].values - returns.values,
        np.log(returns["sigma"].values),
    )
    mean, weights = losses.mean(axis=1, keepdims=True), (x - x.mean()) / (len(x) * x.var())
    return mean_and_error(weights @ (np.log(mean) + losses / mean - 1))


@pytest.mark.parametrize("sigma", [0.01, 0.03, 0.1, 0.3])
def test_the_table_of_gaits(gaits, sigma):
    cells = [(size(gaits[k], "mean_shift", sigma, 50), loss(gaits[k], sigma)) for k in GAITS]
    assert_says(f"| | {sigma} |" + " {} |" * 4, *cells[0], *cells[1])


def test_the_phase_drifts(gaits):
    late = (size(gaits[name], "mean_shift", 0.03, 200) for name in GAITS)
    assert_says("Over 200 steps the shifts at σ = 0.03 are {} and {}", *late)
    average = (size(gaits[name], "average_shift", 0.03) for name in GAITS)
    assert_says("moves by only {} and {}", *average)
    assert_says("scatter by {} at σ = 0.001", size(gaits["half_cheetah"], "path_std", 0.001, 20))


def test_the_loss(gaits):
    cheetah, swimmer = (gaits[name] for name in GAITS)
    levels = (mean_and_error(gaits[name]["noise_free_returns"].values) for name in GAITS)
    assert_says("Without noise they return {} and {}", *levels)
    slopes = exponent(cheetah, 0.03, 0.1), exponent(cheetah, 0.1, 0.3)
    assert_says("is {} from σ = 0.03 to 0.1, and {} from there to 0.3", *slopes)
    assert_says("is {} from σ = 0.001 to 0.03", exponent(swimmer, 0.001, 0.03))
    for passage, dataset in (
        ("Swimmer {}, {} and {}", swimmer),
        ("Cheetah {}, {} and {}", cheetah),
    ):
        assert_says(passage, *(loss(dataset, 0.1, beta) for beta in (0, 1, 2)))


def test_the_swimmer_with_room_for_its_noise():
    stored = dict(np.load(ROOT / "config/examples/gait/swimmer.npz"))

    def actions(observations):
        return (observations - stored["mean"]) / stored["std"] @ stored["weights"].T

    quiet = pl.measure("Swimmer-v5", pl.WhiteNoise(0), stored, 8, horizon=399, keep=8, cores=1)
    assert (abs(actions(np.vstack(quiet.observations))) > 1).mean() > 0.8
    capped = pl.Policy(lambda seen: np.clip(actions(seen), -0.7, 0.7), batched=True)
    settings = {"horizon": 399, "episodes": 128, "sweep": {"beta": [1], "sigma": [0.01, 0.03, 0.1]}}
    dataset = pl.run("measurement", "Swimmer-v5", policy=capped, **settings)
    assert_says("it is {} from σ = 0.01 to 0.1", exponent(dataset, 0.01, 0.1))
