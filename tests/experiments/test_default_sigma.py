"""The σ that an experiment takes where the study gives none."""

import pytest
from helpers import (
    LQR,
    TOPPLING,
    WALLED,
    cart,
    case_of,
    write_study,
)

import pinklqr as pl
from pinklqr.exact.risk import risk_of

K = pl.lqr_gain(WALLED)


@pytest.mark.parametrize("kind", ["colored", "ou", "parameter"])
def test_a_sigma_that_is_not_given_is_one_that_the_system_bears(tmp_path, kind):
    system = TOPPLING | {"state_limits": [-0.1, 0.1], "horizon": 40}
    study = write_study(tmp_path, {"systems": {"plant": system}, "noise": {"kind": kind}})
    for section in ("", "cost_split", "trajectories", "cost_grid", "gain_grid"):
        case = case_of(study, "plant", section)
        noise = case.noise_grid.noises()[-1] if case.grid else case.noise_model
        assert risk_of(case.problem.system, K, noise).worst < 0.011
        assert risk_of(case.problem.system, K, noise.scaled(1.7)).worst > 0.005


def test_a_sigma_that_is_given_or_harmless_stays(tmp_path):
    systems = {"tight": TOPPLING, "wide": TOPPLING | {"action_limits": [-50, 50]}}
    keys = {"cost_split": {"noise": {"sigma": 1}}, "cost_grid": {"sweep": {"sigma": [0, 3]}}}
    study = write_study(tmp_path, {"systems": systems} | keys)
    assert case_of(study, "tight").noise_model.sigma < 1 == case_of(study, "wide").noise_model.sigma
    assert case_of(study, "tight", "cost_split").noise_model.sigma == 1
    assert case_of(study, "tight", "cost_grid").grid["sigma"].tolist() == [0, 3]


def test_a_first_run_within_limits_needs_no_warning():
    problem = cart(s0_mean=0, s0_cov=1e-4, state_limits=(-0.1, 0.1), action_limits=(-1, 1))
    for experiment in ("trajectories", "cost_grid", "cost_split", "comparison", "spread"):
        assert not pl.run(experiment, problem, LQR)["past_limits"].any()
