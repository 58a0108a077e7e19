"""A noise needs no plant."""

import numpy as np
import pytest

import pinklqr as pl
from pinklqr.noise import EpisodeSpec

SCALE, MASK = np.array([0.5, 3.0]), np.array([[1.0, 0, 1], [1, 1, 0]])
PROBLEM = pl.Problem(np.eye(3), np.ones((3, 2)), 1, 1, horizon=9, action_scale=SCALE, mask=MASK)
ADDITIVE = [
    pl.WhiteNoise(schedule=[1, 0]),
    pl.ColoredNoise(beta=[1, 2], length=16, run_on=True),
    pl.OUNoise(),
    pl.GaussianNoise(autocovariance=[1, 0.4]),
    pl.SinusoidNoise([0, 1, 0], length=4),
    pl.GuidedNoise(
        pl.MovementPrimitive(np.zeros(10), np.ones((10, 1, 1))), [1, 2], pl.WhiteNoise()
    ),
]


@pytest.mark.parametrize("noise", [*ADDITIVE, pl.ParameterNoise(resample_every=4)], ids=repr)
def test_the_draws_are_those_on_a_problem(noise):
    episode = EpisodeSpec(10, SCALE, MASK)
    noise.check(episode)
    alone, on_plant = (noise.draw(e, np.random.default_rng(0), 3) for e in (episode, PROBLEM))
    np.testing.assert_array_equal(alone, on_plant)


@pytest.mark.parametrize("noise", ADDITIVE, ids=repr)
def test_the_covariance_is_that_on_a_problem(noise):
    alone = noise.covariance_over(EpisodeSpec(10, SCALE))
    np.testing.assert_array_equal(alone.dense(), noise.covariance_over(PROBLEM).dense())


def test_parameter_noise_needs_a_mask():
    with pytest.raises(ValueError, match="mask"):
        pl.ParameterNoise().check(EpisodeSpec(10, SCALE))


@pytest.mark.parametrize(("steps", "scale"), [(1, 1), (10**9, 1), (10, 0), (10, np.nan)])
def test_an_impossible_episode_is_refused(steps, scale):
    with pytest.raises(ValueError, match=r"steps|action_scale"):
        EpisodeSpec(steps, np.array([scale]))
