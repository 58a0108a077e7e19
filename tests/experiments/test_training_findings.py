"""Whether the advice helps TD3 and SAC, held to `make training`.

Training is chaotic, so another machine may draw other runs. Each interval of the page must
overlap the one that is measured here.
"""

import json
import re

import numpy as np
import pytest
import xarray as xr
from helpers import ROOT, table_rows

import pinklqr as pl


def said():
    """The mean, low and high of each lead, (3 rivals, 3), by task and algorithm."""
    rows = table_rows("docs/findings.md", "| task | algorithm |")
    numbers = [re.findall(r"-?[\d.]+", " ".join(row[2:]).replace("−", "-")) for row in rows]
    leads = np.array(numbers, float).reshape(-1, 3, 3)
    return {tuple(row[:2]): lead for row, lead in zip(rows, leads, strict=True)}


@pytest.mark.parametrize("page", ["README.md", "docs/findings.md"])
def test_the_verdicts_are_those_of_the_table(page):
    _, low, high = np.vstack(list(said().values())).T
    words = f"in {sum(low > 0)} of {len(low)} comparisons, and slightly harms in {sum(high < 0)}"
    assert words in (ROOT / page).read_text("utf-8")


@pytest.mark.trained
@pytest.mark.parametrize("name", ["mountain_car", "pendulum"])
def test_the_lead_of_the_recommended_noise(name):
    dataset = xr.load_dataset(ROOT / f"runs/training/results/{name}/training.nc")
    advice, used = pl.recommend(dataset.gymnasium).noise, json.loads(dataset.noise)
    assert (used["beta"], used["sigma"]) == (advice.beta, advice.sigma)
    for algorithm in dataset["algorithm"].values:
        _, low, high = dataset["lead"].sel(algorithm=algorithm, measure="average").values[:, 1:]
        _, said_low, said_high = said()[dataset.gymnasium, algorithm].T
        assert ((said_low <= high) & (low <= said_high)).all()
