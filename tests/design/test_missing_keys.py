"""No σ rests on a horizon or a start that the user did not give."""

import csv
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import CART, LQR, command, load, only, run_jobs, visible_text, write_study

import pinklqr as pl

WALLS = {"state_limits": [-1, 1]}
CASES = [
    ({"s0_cov": 0.01} | WALLS, ["horizon"]),
    ({"horizon": 30}, ["s0_cov"]),
    ({"horizon": 30} | WALLS, ["s0_cov"]),  # which N(0, I) alone would break
    ({}, ["horizon", "s0_cov"]),
]


@pytest.mark.parametrize(("keys", "missing"), CASES)
def test_python_and_the_command_give_beta_and_name_the_key(tmp_path, keys, missing):
    with pytest.warns(UserWarning, match="No σ is given") as said:
        advice = pl.recommend(pl.Problem(**CART | keys))
    assert (advice.missing, advice.sigma, advice.rivals["pink"].sigma) == (missing, None, None)
    assert "No σ is given" in repr(advice)
    assert said[0].filename == __file__
    for name in ("noise", "plant_sigma", "line", "pink_noise_rl"):
        with pytest.raises(ValueError, match=missing[-1]):
            getattr(advice, name)

    study = write_study(tmp_path, {"systems": {"cart": CART | keys}})
    for flags in [], ["--verbose"]:
        first, *lines, last = command("recommend", study, *flags).stdout.splitlines()
        assert (first, last) == (f"cart: β = {advice.beta:g}", str(said[0].message))
        assert not any("σ =" in line or " σ " in line for line in lines)
    answer = json.loads(command("recommend", study, "--json").stdout)["cart"]
    assert answer["missing"] == missing
    keys = "sigma", "plant_sigma", "sufficient_sigma", "explore_with", "pink_noise_rl"
    assert {answer[key] for key in keys} | {answer["rivals"]["ou"]["sigma"]} == {None}
    rows = csv.DictReader(command("recommend", study, "--csv").stdout.splitlines())
    assert {row["sigma"] for row in rows} == {""}


def test_a_stored_recommendation_has_none_either(tmp_path):
    results = run_jobs(tmp_path, only(recommendation=True, audit=True))
    for dataset in (
        load(results, "cart/recommendation"),
        pl.run("recommendation", pl.Problem(**CART)),
    ):
        assert dataset["sigma"].isnull().all()
        assert dataset.attrs["missing"] == "horizon s0_cov"
    drawn = visible_text(pl.plot(dataset))
    assert "No σ is given" in drawn
    assert "σ = " not in drawn
    assert set(load(results, "audit")["verdict"].values) == {"pass"}


def test_the_default_values_count_once_they_are_given(tmp_path):
    bare = pl.Problem(**CART)
    for derived in (
        bare.but(Q=2),
        pickle.loads(pickle.dumps(bare)),
        pl.pd_problem(bare, [1, 0], 0.1),
    ):
        assert derived.missing == ["horizon", "s0_cov"]
    assert replace(bare, horizon=30).missing == ["s0_cov"]
    advice = pl.recommend(bare.but(horizon=30, s0_cov=1))
    study = write_study(tmp_path, {"systems": {"cart": CART}, "s0_cov": 1})
    assert command("recommend", study, "--horizon", 30).stdout.splitlines()[-1] == str(advice.line)


def test_a_sigma_that_does_not_rest_on_them_is_given():
    assert pl.recommend(pl.Problem(**CART), sigma=0.2).sigma == 0.2
    by_amount = [pl.Problem(**CART, horizon=30, s0_cov=start) for start in (None, 1e-4)]
    assert np.isclose(*(pl.recommend(problem, budget=2).sigma for problem in by_amount))


@pytest.mark.parametrize(("keys", "missing"), [CASES[0], CASES[2]])
def test_nor_does_a_sigma_for_a_risk(tmp_path, keys, missing):
    with pytest.raises(ValueError, match=f"give {missing[0]}"):
        pl.scale_to_risk(pl.Problem(**CART | keys), LQR, pl.ColoredNoise())
    study = write_study(tmp_path, {"systems": {"cart": CART | keys}})
    printed = command("cost", study, "--sigma", 3).stdout
    assert f"give {missing[0]}" in printed
    assert "at σ =" not in printed
