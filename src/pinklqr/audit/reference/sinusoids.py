"""Every sinusoid on every action, fed through the loop one step after another."""

import numpy as np

from pinklqr.audit.reference.problem import Array, StoredProblem

MOST_WORK = 10**11  # multiplications


def each_sinusoid(
    plant: StoredProblem, K: Array, length: int, weight: Array
) -> tuple[Array, Array]:
    """At unit variance, (frequencies, actions): the time average of E[zᵀ weight z] for z = (s, a),
    and the cost. Both are NaN if the work is out of reach."""
    (n, m), frequencies = plant.H.shape, np.fft.rfftfreq(length)
    traces, costs = np.zeros((2, len(frequencies), m))
    if 6 * plant.steps * length * m * (n + m + 20) ** 2 / 2 > MOST_WORK:
        return traces * np.nan, costs * np.nan
    gain, joint = K @ plant.outputs, np.block([[plant.Q, plant.N], [plant.N.T, plant.R]])
    s = np.zeros((2 * traces.size, n))  # for the cosines, and then the sines

    def squares(vectors: Array, matrix: Array) -> Array:
        return np.vecdot(vectors @ matrix, vectors).reshape(2, -1, m).sum(axis=0)

    for t in range(plant.steps):
        waves = np.array([wave(2 * np.pi * frequencies * t) for wave in (np.cos, np.sin)])
        a = (waves[..., None, None] * np.diag(plant.action_scale)).reshape(-1, m) - s @ gain.T
        z = np.hstack([s, a])
        traces += squares(z, weight) / plant.steps
        costs += plant.discount**t * squares(z, joint)
        s = s @ plant.G.T + a @ plant.H.T
    return traces, costs + plant.discount**plant.steps * squares(s, plant.Q_final)
