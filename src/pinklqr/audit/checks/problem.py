"""Checks of problem.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees


def checks(found: Evidence) -> Iterator[Finding]:
    if "rates" not in found.dataset:
        return
    n, size = found["rates"].shape
    # exp(M) − I, from a tiny step that is doubled: (I + E)² = I + 2E + E².
    change = np.pad(found["rates"], ((0, size - n), (0, 0))) * found.attrs["dt"] / 2**80
    for _ in range(80):
        change = 2 * change + change @ change
    held = (np.eye(size) + change)[:n]
    stored = np.hstack([found["G"][:n, :n], found["H"][:n]])
    yield agrees("G and H against many tiny steps", stored, held, np.abs(held).max())
