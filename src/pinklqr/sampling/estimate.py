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
from pinklqr.sampling.rare_draws import HeldDraw, tail_share

CHAINS = 32  # independent compositions, whose variance gives the standard error
PAIRS = 256  # of draws ±Δ, per chain and resampling of Δ
CHAIN_NUMBERS = 2**21  # in the draws of the chains that run side by side

MAX_VARIATION = 0.3  # the chains' coefficient of variation; beyond it they are too skewed
MAX_TAIL_SHARE = 0.5  # of one draw's variance, in draws too rare for the sample
MAX_EPISODE_SHARE = 0.25  # of a sample's variance that one episode may hold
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
    """The excess cost under a gain K + Δ, where Δ has this `std` (m, p) and is held for `steps`.

    The draws are fixed, so the estimate is smooth in σ.
    """
    system, held = loop.system, HeldDraw(loop, std, steps)
    pairs = max(PAIRS, system.states)
    costs, moments = _chains(held, pairs)
    # The same process noise without Δ cancels its sampling error in the excess.
    noise_free = (
        _chains(HeldDraw(loop, 0 * std, steps), pairs)[0]
        if system.process_cov.any()
        else loop.noise_free_cost()
    )
    excess = costs - noise_free

    sums = np.column_stack([costs.sum(axis=1), np.diagonal(moments, axis1=1, axis2=2)])
    from_process_noise = loop.free_moments(0 * system.Q, min(steps, 100) + 1)[0, -1]
    typical_moment = moments.mean(axis=0) + from_process_noise
    doubt = ""
    is_finite = np.isfinite(sums**2).all()
    if not (is_finite and tail_share(held, typical_moment, CHAINS * pairs) <= MAX_TAIL_SHARE):
        doubt = RARE_DRAWS
    elif (sums.std(axis=0) > MAX_VARIATION * sums.mean(axis=0)).any():
        doubt = COMPOUNDING
    error = float(excess.sum(axis=1).std(ddof=1) / np.sqrt(CHAINS))
    return Estimate(excess.mean(axis=0), error, doubt)


def _chains(held: HeldDraw, pairs: int) -> tuple[Array, Array]:
    """`_compose` for all chains, as many at a time as fit in memory."""
    rng = Generator(SFC64(0))
    size = int(np.clip(CHAIN_NUMBERS // (pairs * held.std.size), 1, CHAINS))
    groups = tracked(np.array_split(range(CHAINS), CHAINS // size), "estimate")
    costs, moments = zip(*(_compose(held, rng, len(group), pairs) for group in groups), strict=True)
    return np.concatenate(costs), np.concatenate(moments)


def _compose(held: HeldDraw, rng: Generator, chains: int, pairs: int) -> tuple[Array, Array]:
    """Each chain's cost per step, and its sum of γᵗ E[s sᵀ] over the steps at which Δ is drawn.

    Every draw starts from fresh states that have exactly the second moment reached so far.
    """
    system = held.system
    n, steps = system.states, system.steps
    unit = np.linalg.qr(rng.standard_normal((pairs, n))).Q * np.sqrt(pairs)
    root = np.broadcast_to(square_root(system.s0_moment).T, (chains, n, n))
    costs, moments = np.empty((chains, steps)), np.zeros((chains, n, n))
    for first in range(0, steps, held.steps):
        moments += root.mT @ root
        span = range(first, min(first + held.steps, steps))
        z = rng.standard_normal((chains * pairs, *held.std.shape))
        costs[:, span], last = held.run((unit @ root).reshape(-1, n), z, span, chains, rng)
        root = np.linalg.qr(last.reshape(chains, -1, n), mode="r") / np.sqrt(2 * pairs)
        root *= np.where(np.diagonal(root, axis1=1, axis2=2) < 0, -1, 1)[..., None]
    costs[:, -1] += np.sum(root @ system.Q_final * root, axis=(1, 2))
    return costs, moments


class Sample(NamedTuple):
    """Statistics of some episodes' costs. `largest` is their largest deviation from the mean."""

    episodes: int
    mean: float
    variance: float
    largest: float

    @classmethod
    def of(cls, costs: Array) -> Sample:
        mean = float(costs.mean())
        return cls(len(costs), mean, float(costs.var(ddof=1)), float(np.abs(costs - mean).max()))


def is_reliable(sample: Sample, loop: ClosedLoop, std: Array, steps: int) -> bool:
    """Whether episodes sampled under held parameter noise can be believed: no one of them
    dominates the variance, the `estimate` is not in doubt, and their mean is not well below it."""
    if sample.largest**2 > MAX_EPISODE_SHARE * sample.variance * sample.episodes:
        return False
    excess, excess_error, doubt = estimate(loop, std, steps)
    error = np.sqrt(sample.variance / sample.episodes + excess_error**2)
    total = loop.noise_free_cost().sum() + excess.sum()
    return not doubt and bool(total - sample.mean <= AGREEMENT * error)
