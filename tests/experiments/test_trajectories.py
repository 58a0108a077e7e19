"""The experiment behind Fig. 3."""

import numpy as np
from helpers import load


def test_the_stored_noise_drives_the_trajectories(everything):
    dataset = load(everything, "cart/trajectories")
    G, H, K, s = (dataset[name].values for name in ("G", "H", "K", "paths"))
    noise = load(everything, "cart/noise")["draws"].values[:, :30, :-1]
    np.testing.assert_allclose(s[:, :, 1:], s[:, :, :-1] @ (G - H @ K).T + noise @ H.T, atol=1e-12)
