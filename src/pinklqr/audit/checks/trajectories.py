"""Checks of trajectories.nc."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinklqr.audit.evidence import Evidence, follows, point_name
from pinklqr.audit.findings import Finding, agrees, matches_sample, undecided
from pinklqr.audit.reference.episodes import action


def checks(found: Evidence) -> Iterator[Finding]:
    plant, K, episodes = found.problem, found["K"], found.attrs["episodes"]
    stored_noise = replace(found, dataset=found.siblings["noise"]).cells("draws")
    for cell, paths in enumerate(found.cells("paths")):
        scheme, at = found.point_noise(cell), f"at {point_name(found, cell)}"
        draws = stored_noise[cell, : len(paths)]
        actions = np.stack(
            [action(plant, K, scheme, draws, t, paths[:, t]) for t in range(plant.steps)], 1
        )
        yield follows(f"paths {at} against the stored noise", plant, paths, actions)
        mean, error = found.cells("mean")[cell], found.cells("standard_error")[cell]
        if "expected" not in found.dataset:
            yield undecided(f"mean {at}", 1, "there is no exact trajectory for this noise")
            continue
        expected = found.cells("expected")[cell]
        exact = found.exact(K, found.quiet if scheme.is_additive else scheme)["mean"]
        size = 100 * np.abs(expected).max(axis=0) + 1e-4 * np.abs(expected).max()
        yield agrees(f"exact trajectory {at} against the plain recursion", expected, exact, size)
        size = np.max(np.hypot(mean, error * np.sqrt(episodes)), axis=0)
        trusted = bool(found.cells("trustworthy")[cell])
        check = f"exact trajectory {at} against the sample mean"
        yield matches_sample(check, expected, mean, error, episodes, trusted, size)
