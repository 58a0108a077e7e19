"""The learners and noises that are refused."""

import numpy as np
import pytest
from helpers import (
    CART,
    LQR,
    cart,
    guided,
)

import pinklqr as pl

PINK, PAPER = pl.ColoredNoise(), pl.Problem(**CART)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pl.expected_update(PAPER, LQR, pl.ParameterNoise()), "additive"),
        (lambda: pl.expected_update(PAPER, LQR, pl.WhiteNoise(0)), "above zero"),
        (lambda: pl.expected_update(PAPER, LQR, pl.WhiteNoise(1e-200)), "at least 1e-100"),
        (lambda: pl.expected_update(PAPER, LQR, guided(PINK, 31)), "without a guide"),
        (lambda: pl.expected_update(PAPER, LQR, pl.WhiteNoise(schedule=[1, 0])), "zero at step 30"),
        (lambda: pl.learned_gain(PAPER, pl.WhiteNoise(schedule=[0, 1])), "zero at step 0"),
        (lambda: pl.train(PAPER, pl.WhiteNoise(schedule=[1, 0, 1]), 0.1), "zero at step 15"),
        (
            lambda: pl.expected_update(PAPER, LQR, pl.ColoredNoise(length=1024, run_on=True)),
            "run_on",
        ),
        (lambda: pl.expected_update(PAPER, LQR, PINK, "value"), "baseline must"),
        (lambda: pl.expected_update(PAPER, LQR, PINK, gae_lambda=2), "gae_lambda"),
        (lambda: pl.expected_update(cart(horizon=10**5), LQR, PINK, "mean"), "limit"),
        (lambda: pl.expected_update(PAPER, LQR, PINK, gamma=1), "set bootstrap to false"),
        (lambda: pl.expected_update(PAPER, LQR, PINK, gamma=1.5), "gamma"),
        (lambda: pl.learned_gain(PAPER, PINK, start=-LQR), "stabilising"),
        (lambda: pl.train(PAPER, PINK, 0.1, batch=10**7), "limit"),
        (
            lambda: pl.train(PAPER, pl.SinusoidNoise(np.eye(16)[2]), 0.1, score="unbiased"),
            "singular",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
