"""G and H of mechanical plants, which are sampled fast and so forget slowly."""

import numpy as np

from pinklqr.model.state_space import discretise


def chain_of_masses(masses, actions, dt):
    """Unit masses between two walls, joined by springs of 4 N/m and dampers of 0.1 N s/m."""
    coupling = 2 * np.eye(masses) - np.eye(masses, k=1) - np.eye(masses, k=-1)
    A = np.block([[0 * coupling, np.eye(masses)], [-4 * coupling, -0.1 * coupling]])
    pushed = masses + np.linspace(0, masses - 1, actions).round().astype(int)
    return discretise(A, np.eye(2 * masses)[:, pushed], dt)


def quadrotor(dt):
    """At hover: position, attitude and their rates, under four thrusts. It weighs 0.8 kg."""
    A, B = np.eye(12, k=6), np.zeros((12, 4))
    A[6, 4], A[7, 3] = 9.81, -9.81
    mixer = np.array([[1, 1, 1, 1], [0, 1, 0, -1], [-1, 0, 1, 0], [1, -1, 1, -1]])
    B[8:] = np.array([[1 / 0.8], [0.17 / 0.007], [0.17 / 0.007], [0.016 / 0.012]]) * mixer
    return discretise(A, B, dt)
