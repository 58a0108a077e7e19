"""`pinklqr gain --learned`."""

import json

from helpers import (
    command,
    only,
    pinklqr,
    write_study,
)
from numpy.testing import assert_allclose


def test_the_quick_answer(tmp_path):
    study = write_study(tmp_path, only())
    answer = json.loads(pinklqr("gain", study, "--learned", "--baseline", "mean", "--json").stdout)[
        "cart"
    ]
    assert_allclose(
        [answer["gain"], answer["optimal"]["gain"]],
        [[[1.671, 3.142]], [[0.9661, 2.2732]]],
        atol=6e-5,
    )
    assert "Add --learned" in pinklqr("gain", study, "--gae-lambda", 0, check=False).stderr


def test_the_learner_is_ppos_unless_it_is_changed(tmp_path):
    study = write_study(tmp_path, only())
    assert "state_critic, λ = 0.95, γ = 0.99.\n" in command("gain", study, "--learned").stdout
    for flags, gain in ([], [1.0425, 2.1020]), (["--gamma", 1, "--no-bootstrap"], [0.8038, 1.6788]):
        answer = json.loads(command("gain", study, "--learned", "--json", *flags).stdout)["cart"]
        assert_allclose(answer["gain"], [gain], atol=6e-5)
        assert answer["bootstrap"] is not bool(flags)
