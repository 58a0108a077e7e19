"""Fig. 3."""

from helpers import (
    cart,
    visible_text,
)

import pinklqr as pl


def test_long_trajectories_are_shaded_and_their_title_is_tidy():
    result = pl.run("trajectories", cart(horizon=999, s0_mean=None, s0_cov=1e-4 / 3), episodes=30)
    figure = pl.plot(result)
    assert "N(0, 3.33·10⁻⁵ I)" in visible_text(figure)
    assert [type(c).__name__ for c in figure.axes[0].collections] == ["QuadMesh"]
