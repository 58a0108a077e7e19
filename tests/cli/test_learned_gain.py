"""`pinklqr gain --learned`."""

import json

from helpers import (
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
