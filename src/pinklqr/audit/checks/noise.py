"""Checks of noise.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence, amplitude, point_name
from pinklqr.audit.findings import Finding, matches_mean


def checks(found: Evidence) -> Iterator[Finding]:
    plant = found.problem
    for cell, draws in enumerate(found.cells("draws")):
        scheme = found.point_noise(cell)
        check = f"draws at {point_name(found, cell)} against their covariance"
        if not scheme.is_additive:
            free = scheme.std(plant) > 0
            unit = draws[:, : -(-plant.steps // scheme.hold), free] / scheme.std(plant)[free]
            yield amplitude(check, unit.reshape(-1, 1), np.ones((1, 1)) * free.any())
            continue
        # The mean square of ε[t] − ε[t−1] tells the color, where that of ε[t] tells the scale.
        t, actions = np.arange(plant.steps), range(len(plant.R))
        own, next_door = (
            np.transpose([scheme.between(plant, *pair, j) for j in actions])
            for pair in ((t, t), (t[1:], t[:-1]))
        )
        change = own[1:] + own[:-1] - 2 * next_door
        for what, samples, exact in (
            ("", draws, own),
            ("steps of ", np.diff(draws, axis=1), change),
        ):
            expected, squares = np.mean(exact), np.mean(samples**2, axis=(1, 2))
            scale = 2 * max(expected, 1e-6 * np.mean(own))  # 2, for an amplitude
            yield matches_mean(what + check, expected, squares, True, scale)
