"""Problems from python-control and SciPy systems."""

import control
import numpy as np
import pytest
from helpers import G, H
from numpy.testing import assert_allclose
from scipy import signal

import pinklqr as pl


@pytest.mark.parametrize("library", [control.ss, signal.StateSpace])
def test_state_space_objects(library):
    output = np.eye(2), np.zeros((2, 1))
    continuous = library([[0.0, 1], [0, 0]], [[0.0], [1]], *output)
    discrete = library(G, H, *output, dt=0.1)
    for problem in (
        pl.Problem.from_state_space(continuous, 1, 1, dt=0.1, horizon=7),
        pl.Problem.from_state_space(discrete, 1, 1, horizon=7),
    ):
        assert_allclose(problem.G, G, atol=1e-15)
        assert_allclose(problem.H, H)
        assert problem.horizon == 7
    with pytest.raises(ValueError, match="Give dt"):
        pl.Problem.from_state_space(continuous, 1, 1)
    with pytest.raises(ValueError, match="already discrete"):
        pl.Problem.from_state_space(discrete, 1, 1, dt=0.2)


def test_a_system_that_leaves_its_time_open_is_refused():
    with pytest.raises(ValueError, match="dt=None"):
        pl.Problem.from_state_space(control.ss(G, H, np.eye(2), 0, dt=None), 1, 1, dt=0.1)
