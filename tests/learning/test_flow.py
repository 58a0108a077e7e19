"""Following a flow to its fixed point."""

import numpy as np
import pytest

from pinklqr.learning.fixed_point import FlowValues, Status, follow


@pytest.mark.parametrize(
    ("field", "start", "end", "x", "attracts"),
    [
        (lambda x: x**3 - x, [0.01, -0.01], Status.CONVERGED, [1, -1], True),  # not the nearer root
        (lambda x: x * [1, -1], [1, 0], Status.CONVERGED, [0, 0], False),
        (lambda x: -x, [1, 1], Status.DIVERGED, None, False),
        (
            lambda x: x * (np.vecdot(x, x)[:, None] - 1) + x[:, ::-1] * [1, -1],
            [0.5, 0],
            Status.UNSETTLED,
            None,
            False,
        ),
    ],
)
def test_the_ways_that_a_flow_ends(field, start, end, x, attracts):
    def values(x, _):
        return FlowValues(
            field(x), np.abs(field(x)).max(axis=1) < 1e-10, np.abs(x).max(axis=1) > 1e4
        )

    (endpoint,) = follow([np.array(start, float)], values)
    assert (endpoint.status, endpoint.locally_stable) == (end, attracts)
    assert x is None or np.allclose(endpoint.x, x)
