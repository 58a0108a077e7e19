"""Every sinusoid on every action, fed through the loop one step after another."""

import numpy as np

from pinklqr.audit.reference.problem import Actuator, Array, StoredProblem

MOST_PRODUCTS = 10**11


def sinusoid_responses(
    problem: StoredProblem, K: Array, length: int, weight: Array
) -> tuple[Array, Array]:
    """The time average of E[zᵀ weight z] for z = (s, a), and the cost, each (frequencies, m).

    The noise is a cos(2πft) + b sin(2πft) on one action, with a, b ~ N(0, 1) and f = k / length.
    An expected square is then that of the cosine's response plus that of the sine's.
    """
    (n, m), frequencies = problem.H.shape, np.fft.rfftfreq(length)
    traces, costs = np.zeros((2, len(frequencies), m))
    if 3 * problem.steps * length * m * (n + m + 20) ** 2 > MOST_PRODUCTS:
        return traces * np.nan, costs * np.nan

    def expected_square(vectors: Array, matrix: Array) -> Array:
        return np.vecdot(vectors @ matrix, vectors).reshape(2, -1, m).sum(axis=0)

    s = np.zeros((2 * costs.size, n))  # a row per wave, frequency and action
    scale, actuator = np.diag(problem.action_scale), Actuator(problem)
    K = K @ problem.outputs  # sensor noise is no part of what a sinusoid drives
    for t in range(problem.steps):
        waves = np.array([wave(2 * np.pi * frequencies * t) for wave in (np.cos, np.sin)])
        a = np.multiply.outer(waves, scale).reshape(-1, m) - s @ K.T
        z = np.hstack([s, a])
        traces += expected_square(z, weight) / problem.steps
        costs += problem.discount**t * expected_square(z, problem.stage_weight)
        s = s @ problem.G.T + actuator(a) @ problem.H.T
    return traces, costs + problem.discount**problem.steps * expected_square(s, problem.Q_final)
