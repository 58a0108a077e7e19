"""The search among stabilising gains, for the least cost per step in the steady state."""

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.exact.forced_response import evaluate_steady_state
from pinklqr.model.loop import ClosedLoop, Evaluation
from pinklqr.model.stability import is_stable, settling_steps
from pinklqr.model.system import LinearSystem
from pinklqr.optimise.minimize import SETTLED, Starts
from pinklqr.optimise.search import GridGains, search


def search_stable(
    system: LinearSystem,
    starts: Array,
    lags: Array | None = None,
    most_lags: int = 1,
    settled: float = SETTLED,
) -> GridGains:
    """The best gain under the loop's disturbance, and any noise with the autocovariance `lags`.

    A gain costs infinity if it is not stable, or so slow that more than `most_lags` matter.
    """
    (n, m), no_noise = system.H.shape, np.zeros((1, system.actions))
    barred = Evaluation(*(np.full((1, *s), np.inf) for s in [(), (), (m, n), (m, m), (n, n)]))

    def evaluate(K: Array) -> Evaluation:
        loop = ClosedLoop(system, K[None])
        if not is_stable(radius := float(loop.radii[0])):
            return barred
        needed = no_noise if lags is None else lags[: settling_steps(n, radius)]
        return evaluate_steady_state(loop, needed) if len(needed) <= most_lags else barred

    def objective(gains: Array, _: Indices) -> Evaluation:
        return Evaluation.joined(map(evaluate, gains))

    return search(system, objective, Starts.fresh(starts, 1), settled)
