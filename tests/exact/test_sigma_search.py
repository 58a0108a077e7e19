import numpy as np
import pytest

from pinklqr.exact.risk_curve import NARROWEST, find_root


def root_of(function):
    return find_root(function, 0.0, [-1.0, -2.0], [1.0, 2.0], xtol=1e-12)


@pytest.mark.parametrize(
    ("root", "expected"), [(-1.5, -1.5), (0, 0), (0.3, 0.3), (-3, -np.inf), (3, np.inf)]
)
def test_a_root_is_bracketed_or_said_to_lie_beyond(root, expected):
    assert root_of(lambda x: np.tanh(x - root)) == pytest.approx(expected, abs=1e-11)


def test_points_without_a_value_are_avoided_unless_the_root_lies_among_them():
    assert root_of(lambda x: x - 0.3 if x < 0.4 else np.inf) == pytest.approx(0.3)
    assert 0.4 <= root_of(lambda x: x - 0.7 if x < 0.4 else np.inf) < 0.4 + NARROWEST
