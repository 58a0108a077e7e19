"""G and H of a continuous-time system, against its matrix exponential from many tiny steps."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees


def checks(evidence: Evidence) -> Iterator[Finding]:
    if "rates" not in evidence:
        return
    # With a zero-order hold, (G, H) are the top rows of exp(M) for M = dt [[A, B], [0, 0]].
    n, size = evidence["rates"].shape
    M = evidence.attrs["dt"] * np.pad(evidence["rates"], ((0, size - n), (0, 0)))
    E = M / 2**80
    for _ in range(80):
        E = 2 * E + E @ E  # (I + E)² − I, which keeps the digits of a small E
    reference = (np.eye(size) + E)[:n]
    stored = np.hstack([evidence["G"][:n, :n], evidence["H"][:n]])
    yield agrees("G and H against many tiny steps", stored, reference, np.abs(reference).max())
