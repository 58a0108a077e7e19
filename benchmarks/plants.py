"""G and H of mechanical plants, which are sampled fast and so forget slowly."""

import numpy as np

from pinklqr.model.arguments import discretise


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


def arm(links, dt):
    """A planar arm that stands upright, with a motor in each joint and 1 kg on each 0.3 m link."""
    index = np.arange(links)
    carried = links - np.maximum.outer(index, index)
    inertia, gravity = 0.3**2 * carried + 0.01 * np.eye(links), 0.3 * 9.81 * np.diag(links - index)
    torques = np.eye(links) - np.eye(links, k=1)
    forces = np.hstack([gravity, -0.2 * torques @ torques.T, torques])
    A, B = np.split(np.linalg.solve(inertia, forces), [2 * links], axis=1)
    A = np.vstack([np.eye(links, 2 * links, links), A])
    return discretise(A, np.vstack([0 * B, B]), dt)


def beam(modes, actions, dt):
    """A pinned beam in modal coordinates: 2 k² rad/s, 1% damping, and evenly spaced forces."""
    k = np.arange(1, modes + 1)
    rates = np.diag(2.0 * k**2)
    A = np.block([[0 * rates, rates], [-rates, -0.02 * rates]])
    shapes = np.sin(np.pi * np.outer(k, (np.arange(actions) + 0.7) / (actions + 0.6)))
    return discretise(A, np.vstack([0 * shapes, shapes]), dt)


def platoon(trucks, dt):
    """Gaps and speeds of trucks with drag. Every second one is driven, and the others follow."""
    identity, follows = np.eye(trucks), np.diag(np.arange(trucks) % 2)
    closing = np.eye(trucks, k=-1) - identity
    A = np.block(
        [[0 * identity, closing], [0.3 * follows, 0.6 * follows @ closing - 0.02 * identity]]
    )
    return discretise(A, np.vstack([0 * identity, identity])[:, ::2], dt)
