"""Whether the advice helps TD3 and SAC, held to the table of runs and to `make training`.

Training is chaotic, so another machine may draw other runs. Each interval of the page must
overlap the one that is measured here.
"""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import ROOT, table_rows
from scipy.stats import bootstrap

import pinklqr as pl

RUNS = pd.read_csv(ROOT / "docs/data/training.csv", index_col=[0, 1, 2]).sort_index()


def said():
    """The mean, low and high of both leads, (2, 3), by task, algorithm and rival."""
    rows = table_rows("docs/findings.md", "| task | algorithm |")
    numbers = [re.findall(r"-?[\d.]+", " ".join(row[3:]).replace("−", "-")) for row in rows]
    leads = np.array(numbers, float).reshape(-1, 2, 3)
    return {tuple(row[:3]): lead for row, lead in zip(rows, leads, strict=True)}


def test_the_leads_are_those_of_the_runs():
    assert len(said()) == 12
    for (task, algorithm, rival), (mean, *ends) in ((k, v.T) for k, v in said().items()):
        given, other = (
            RUNS.loc[task, algorithm, noise].values[:, 1:] for noise in ("given", rival)
        )
        np.testing.assert_allclose((given - other).mean(axis=0), mean, atol=0.06)
        # Eight runs give a lumpy distribution, so an end is held to its rank, and not its value.
        means = bootstrap([given - other], np.mean, method="percentile").bootstrap_distribution
        least, most = np.quantile(means, [[0.015, 0.965], [0.035, 0.985]], axis=-1)
        assert ((least - 0.06 <= ends) & (ends <= most + 0.06)).all()


def test_the_verdicts_are_those_of_the_table():
    (_, _), (low, last_low), (high, last_high) = np.array(list(said().values())).T
    findings, readme = ((ROOT / p).read_text("utf-8") for p in ("docs/findings.md", "README.md"))
    words = f"in {sum(low > 0)} of {len(low)} comparisons, and harms in {sum(high < 0)}."
    assert words in readme
    assert (
        f"{words} At the end it helps in {sum(last_low > 0)} and harms in {sum(last_high < 0)}"
        in findings
    )
    learnt = (
        (RUNS.loc["MountainCarContinuous-v0", "TD3"]["last_return"] > 80).groupby("noise").sum()
    )
    assert learnt["given"] == learnt.sum()
    assert f"above 80 in {learnt['given']} of 8 runs" in findings
    assert f"TD3 in {learnt['given']} runs of 8" in readme


@pytest.mark.trained
@pytest.mark.parametrize("name", ["mountain_car", "pendulum", "inverted_pendulum", "reacher"])
def test_the_lead_of_the_recommended_noise(name):
    dataset = xr.load_dataset(ROOT / f"runs/training/results/{name}/training.nc")
    advice, used = pl.recommend(dataset.gymnasium, episodes=32).noise, json.loads(dataset.noise)
    assert (used["beta"], used["sigma"]) == (advice.beta, advice.sigma)
    assert tuple(used["random_scale"]) == advice.random_scale
    for (task, algorithm, rival), ((_, said_low, said_high), _) in said().items():
        if task == dataset.gymnasium:
            lead = dataset["lead"].sel(algorithm=algorithm, exploration=rival, measure="average")
            assert said_low <= lead.sel(estimate="high")
            assert lead.sel(estimate="low") <= said_high
