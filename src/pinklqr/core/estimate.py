"""The cost under held parameter noise where quadrature is out of reach, and when to believe it.

Draws are independent, so E[s sᵀ] passes through one linear map per draw. That map is sampled, and
the samples are composed. Sampled episodes would not do: growth that compounds over draws sits in
episodes too rare ever to turn up.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import SFC64, Generator

from pinklqr.core.arrays import Array, square_root
from pinklqr.core.basis import safe_basis
from pinklqr.core.noise import Noise, ParameterNoise
from pinklqr.core.problem import Problem
from pinklqr.core.rare_draws import Hold, unseen_share

CHAINS = 32  # independent compositions, whose scatter gives the standard error
PAIRS = 256  # of draws ±Δ, per chain and hold
CHAIN_NUMBERS = 2**21  # in the draws of the chains that run side by side

MOST_SCATTER = 0.3  # of the chains, relative to their mean; beyond it they are too skewed
MOST_UNSEEN = 0.5  # of one draw's variance, in draws too rare for the sample
LARGEST_SHARE = 0.25  # of a sample's variance that one episode may hold
AGREEMENT = 4  # standard errors by which sampled episodes may fall short of the estimate

RARE_DRAWS = "rare draws that make the loop unstable could outweigh all that a sample sees"
COMPOUNDING = "its growth over successive draws varies too much from sample to sample"


@dataclass(frozen=True, eq=False)
class Estimate:
    """The cost per step (T+1,), and the standard error of its sum.

    Neither means anything if there is a `doubt`, which says why.
    """

    per_step: Array
    standard_error: float
    doubt: str


@np.errstate(all="ignore")
def estimate(problem: Problem, K: Array, noise: ParameterNoise) -> Estimate:
    """K acts on the state. The draws are fixed, so the estimate is smooth in σ."""
    hold = Hold(problem, K, noise.std(problem), noise.hold(problem))
    pairs = max(PAIRS, problem.states)
    size = int(np.clip(CHAIN_NUMBERS // (pairs * hold.std.size), 1, CHAINS))
    rng = Generator(SFC64(0))
    groups = [
        _compose(hold, rng, len(c), pairs) for c in np.array_split(range(CHAINS), CHAINS // size)
    ]
    costs, moments = (np.concatenate(parts) for parts in zip(*groups, strict=True))

    totals = costs.sum(axis=1)
    sums = np.column_stack([totals, np.diagonal(moments, axis1=1, axis2=2)])
    doubt = ""
    if (
        not np.isfinite(sums**2).all()
        or not unseen_share(hold, moments.mean(axis=0), CHAINS * pairs) <= MOST_UNSEEN
    ):
        doubt = RARE_DRAWS
    elif (sums.std(axis=0) > MOST_SCATTER * sums.mean(axis=0)).any():
        doubt = COMPOUNDING
    return Estimate(costs.mean(axis=0), float(totals.std(ddof=1) / np.sqrt(CHAINS)), doubt)


def _compose(hold: Hold, rng: Generator, chains: int, pairs: int) -> tuple[Array, Array]:
    """Each chain's cost per step, and its sum of γᵗ E[s sᵀ] over the steps at which Δ is drawn.

    Every hold starts from fresh states that have exactly the second moment reached so far.
    """
    problem = hold.problem
    n, steps = problem.states, problem.steps
    unit = np.linalg.qr(rng.standard_normal((pairs, n))).Q * np.sqrt(pairs)
    root = np.broadcast_to(square_root(problem.s0_moment).T, (chains, n, n))
    costs, moments = np.empty((chains, steps)), np.zeros((chains, n, n))
    for first in range(0, steps, hold.steps):
        moments += root.mT @ root
        count = min(hold.steps, steps - first)
        z = rng.standard_normal((chains * pairs, *hold.std.shape))
        step_costs, last = hold.run((unit @ root).reshape(-1, n), z, count, groups=chains)
        costs[:, first : first + count] = step_costs
        root = np.linalg.qr(last.reshape(chains, -1, n), mode="r") / np.sqrt(2 * pairs)
        root *= np.where(np.diagonal(root, axis1=1, axis2=2) < 0, -1, 1)[..., None]
    return costs, moments


def sample_is_trustworthy(problem: Problem, K: Array, noise: Noise, costs: Array) -> bool:
    """Whether the mean and standard error of these episodes' costs hold."""
    mean = float(costs.mean())
    summary = len(costs), mean, costs.var(ddof=1), np.abs(costs - mean).max()
    return summary_is_trustworthy(problem, K, noise, *summary)


def summary_is_trustworthy(
    problem: Problem,
    K: Array,
    noise: Noise,
    episodes: int,
    mean: float,
    variance: float,
    largest: float,
) -> bool:
    """The same from a sample's mean, variance and largest deviation.

    Under additive noise the cost has light tails, so the answer is always yes.
    """
    if not isinstance(noise, ParameterNoise) or not noise.std(problem).any():
        return True
    if largest**2 > LARGEST_SHARE * variance * episodes:
        return False
    basis = safe_basis(problem, K)
    found = estimate(basis.problem, basis.gain, noise)
    error = np.sqrt(variance / episodes + found.standard_error**2)
    return not found.doubt and found.per_step.sum() - mean <= AGREEMENT * error
