"""What several experiments store beside K*, the best constant gain under noise."""

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.experiments._datasets import Variables, gain_dims, variable
from pinklqr.model.problem import Problem
from pinklqr.optimise.default_gain import why_not_stable
from pinklqr.optimise.search import OptimalGain


def noise_free_variables(problem: Problem, K0: OptimalGain) -> Variables:
    return {
        "noise_free_gain": variable(
            gain_dims(problem), K0.gain, "best constant gain without noise, K0"
        ),
        "noise_free_converged": variable("", K0.converged, "whether its search converged"),
        "noise_free_stable": variable("", K0.stable, "whether its loop is stable"),
    }


def saving(cost_of_K0: Array, optimal_cost: Array) -> Array:
    """(J(K0) − J(K*)) / J(K0), with both costs under the noise."""
    return (cost_of_K0 - optimal_cost) / np.where(cost_of_K0 > 0, cost_of_K0, 1.0)


def instability_attrs(problem: Problem, *stable: ArrayLike) -> dict[str, str]:
    """An attribute that says why, if some best gain's loop is not stable."""
    return {} if all(map(np.all, stable)) else {"why_not_stable": why_not_stable(problem)}
