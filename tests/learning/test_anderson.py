"""The fixed point of a gain with many entries, and its stability, against the whole Jacobian."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinklqr as pl
from benchmarks.plants import beam
from pinklqr.learning import fixed_point as anderson
from pinklqr.learning import gain
from pinklqr.learning.fixed_point import Point, stable_fixed_point


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("rate", [1e-3, -1e-3, -0.5])
def test_one_unstable_mode_in_sixty_is_seen(seed, rate):
    rng = np.random.default_rng(seed)
    modes = np.eye(60) + 0.02 * rng.standard_normal((60, 60))
    J = modes * np.append(rng.uniform(0.7, 1.5, 59), rate) @ np.linalg.inv(modes)

    def at(x):
        return Point(J @ x, 1e-10, 100.0, np.eye(60))

    # The start lies along the stable modes, so the way to the fixed point shows nothing.
    end = stable_fixed_point(at, at, modes[:, :5].sum(axis=1), np.ones((6, 10), bool))
    assert (end is not None) == (rate > 0)


@pytest.mark.slow
@pytest.mark.parametrize("baseline", ["state_critic", "mean"])
@pytest.mark.parametrize(
    ("keys", "horizon"), [({}, 170), ({"mask": np.tri(3, 6, 3)}, 20), ({"action_delay": 1}, 20)]
)
def test_it_ends_where_the_flow_does(monkeypatch, keys, horizon, baseline):
    problem = pl.Problem(*pl.random_plant(6, 3, 1), 1, 1, horizon, **keys)
    noise = pl.ColoredNoise(sigma=0.5)
    followed = pl.learned_gain(problem, noise, baseline)
    monkeypatch.setattr(gain, "MANY_ENTRIES", 1)
    monkeypatch.setattr(gain, "FEW_AT_ONCE", np.inf)
    monkeypatch.delattr(gain, "follow")
    accelerated = pl.learned_gain(problem, noise, baseline)
    assert followed.attracts
    assert accelerated.attracts
    assert_allclose(accelerated.gain, followed.gain, atol=1e-7)


def test_the_factor_that_all_actions_share_saves_updates_on_a_beam(monkeypatch):
    problem, counts, gains = pl.Problem(*beam(6, 3, 0.01), 1, 1, 100), [], []
    for misfit in (anderson.MISFIT, 0):  # no factor fits that well
        monkeypatch.setattr(anderson, "MISFIT", misfit)
        with patch.object(gain, "mean_steps", wraps=gain.mean_steps) as update:
            gains.append(pl.learned_gain(problem, pl.ColoredNoise(), "critic").gain)
        counts.append(update.call_count)
    assert_allclose(*gains, atol=1e-6)
    assert counts[0] < 0.75 * counts[1]
