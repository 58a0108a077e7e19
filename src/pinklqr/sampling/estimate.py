"""The cost under held parameter noise where quadrature is out of reach, and when to believe it.

Draws are independent, so E[s sᵀ] passes through one linear map per draw. That map is sampled, and
the samples are composed. Sampled episodes would not do: growth that compounds over draws sits in
episodes too rare ever to turn up.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import SFC64, Generator

from pinklqr._numerics.arrays import Array, square_root
from pinklqr._numerics.progress import tracked
from pinklqr.model.loop import ClosedLoop
from pinklqr.sampling.rare_draws import Hold, unseen_share

CHAINS = 32  # independent compositions, whose scatter gives the standard error
PAIRS = 256  # of draws ±Δ, per chain and hold
CHAIN_NUMBERS = 2**21  # in the draws of the chains that run side by side

MOST_SCATTER = 0.3  # of the chains, relative to their mean; beyond it they are too skewed
MOST_UNSEEN = 0.5  # of one draw's variance, in draws too rare for the sample
LARGEST_SHARE = 0.25  # of a sample's variance that one episode may hold
AGREEMENT = 4  # standard errors by which sampled episodes may fall short of the estimate

RARE_DRAWS = "rare draws that make the loop unstable could outweigh all that a sample sees"
COMPOUNDING = "its growth over successive draws varies too much from sample to sample"


class Estimate(NamedTuple):
    """The excess per step (T+1,), and the standard error of its sum.

    Neither means anything if there is a `doubt`, which says why.
    """

    excess: Array
    standard_error: float
    doubt: str


@np.errstate(all="ignore")
def estimate(loop: ClosedLoop, std: Array, steps: int) -> Estimate:
    """For Δ of this `std`, held for `steps`. The draws are fixed, so it is smooth in σ."""
    problem, hold = loop.problem, Hold(loop, std, steps)
    pairs = max(PAIRS, problem.states)
    costs, moments = _chains(hold, pairs)
    # The same process noise without Δ takes its own scatter out of the excess.
    quiet = (
        _chains(Hold(loop, 0 * std, steps), pairs)[0]
        if problem.process_cov.any()
        else loop.noise_free_cost()
    )
    excess = costs - quiet

    sums = np.column_stack([costs.sum(axis=1), np.diagonal(moments, axis1=1, axis2=2)])
    usual = moments.mean(axis=0) + loop.free_moments(0 * problem.Q, min(steps, 100) + 1)[0, -1]
    doubt = ""
    if (
        not np.isfinite(sums**2).all()
        or not unseen_share(hold, usual, CHAINS * pairs) <= MOST_UNSEEN
    ):
        doubt = RARE_DRAWS
    elif (sums.std(axis=0) > MOST_SCATTER * sums.mean(axis=0)).any():
        doubt = COMPOUNDING
    error = float(excess.sum(axis=1).std(ddof=1) / np.sqrt(CHAINS))
    return Estimate(excess.mean(axis=0), error, doubt)


def _chains(hold: Hold, pairs: int) -> tuple[Array, Array]:
    rng, size = (
        Generator(SFC64(0)),
        int(np.clip(CHAIN_NUMBERS // (pairs * hold.std.size), 1, CHAINS)),
    )
    groups = np.array_split(range(CHAINS), CHAINS // size)
    found = (_compose(hold, rng, len(group), pairs) for group in tracked(groups, "estimate"))
    costs, moments = zip(*found, strict=True)
    return np.concatenate(costs), np.concatenate(moments)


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
        held = range(first, min(first + hold.steps, steps))
        z = rng.standard_normal((chains * pairs, *hold.std.shape))
        costs[:, held], last = hold.run((unit @ root).reshape(-1, n), z, held, chains, rng)
        root = np.linalg.qr(last.reshape(chains, -1, n), mode="r") / np.sqrt(2 * pairs)
        root *= np.where(np.diagonal(root, axis1=1, axis2=2) < 0, -1, 1)[..., None]
    costs[:, -1] += np.sum(root @ problem.Q_final * root, axis=(1, 2))
    return costs, moments


class Sample(NamedTuple):
    """Of the costs of some episodes. `largest` is their largest deviation from the mean."""

    episodes: int
    mean: float
    variance: float
    largest: float

    @classmethod
    def of(cls, costs: Array) -> "Sample":
        mean = float(costs.mean())
        return cls(len(costs), mean, float(costs.var(ddof=1)), float(np.abs(costs - mean).max()))


def is_reliable(sample: Sample, loop: ClosedLoop, std: Array, steps: int) -> bool:
    """Whether sampled episodes can be believed: the estimate can, and they do not fall short."""
    if sample.largest**2 > LARGEST_SHARE * sample.variance * sample.episodes:
        return False
    found = estimate(loop, std, steps)
    error = np.sqrt(sample.variance / sample.episodes + found.standard_error**2)
    total = loop.noise_free_cost().sum() + found.excess.sum()
    return not found.doubt and bool(total - sample.mean <= AGREEMENT * error)
