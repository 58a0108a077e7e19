"""The cost under held parameter noise where quadrature is out of reach, and when to believe it.

Draws are independent, so E[s sᵀ] passes through one linear map per draw. That map is sampled, and
the samples are composed. Sampled episodes would not do: growth that compounds over draws sits in
episodes too rare ever to turn up.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import SFC64, Generator

from pinklqr._numerics.arrays import Array, regularised_inverse, square_root
from pinklqr._numerics.display import tracked
from pinklqr.model.loop import ClosedLoop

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


# One draw of parameter noise held for some steps, and how much its rarest values matter.
#
# A rare draw makes the loop unstable, and such draws can dominate a mean without ever turning up in
# a sample. So they are searched for, not waited for.

RADII = 10
SEARCHES = 6  # per radius
ASCENT_STEPS = 10
DRAWS = 16  # around each costly draw found; as many in all come from the noise itself


class HeldDraw:
    """s′ = √γ (G s + H a) under a = −(K + Δ) s, with one Δ = std · z held for `steps` steps.

    The factor √γ makes the undiscounted cost of these states the discounted cost of the problem.
    """

    def __init__(self, loop: ClosedLoop, std: Array, steps: int) -> None:
        self.system = system = loop.system
        self.K, self.std, self.steps = loop.K[0, 0], std, steps
        self.G, self.H = (np.sqrt(system.discount) * part for part in (system.G, system.H))

    def _deltas(self, z: Array) -> Array:
        """Δᵀ as it acts on the state, (draws, n, m)."""
        return np.ascontiguousarray(((z * self.std) @ self.system.outputs).mT)

    def run(
        self, starts: Array, z: Array, steps: range, groups: int, rng: Generator | None = None
    ) -> tuple[Array, Array]:
        """Runs each start (draws, n) under both +Δ and −Δ, which cancels the cost's odd terms.

        Gives the mean cost of each step in each of `groups` (groups, steps), and the states
        after the last step (draws, 2, n). There is process noise only if there is an `rng`.
        """
        system, (n, m) = self.system, self.H.shape
        delta, signs = self._deltas(z), np.array([[1.0], [-1.0]])
        process_root = square_root(system.process_cov)
        s, costs = np.repeat(starts, 2, axis=0), np.empty((groups, len(steps)))
        for i, t in enumerate(steps):
            a = -s @ self.K.T - (s.reshape(-1, 2, n) @ delta * signs).reshape(-1, m)
            parts = (s, s @ system.Q), (a, a @ system.R + s @ (2 * system.N))
            costs[:, i] = sum(
                np.vecdot(x.reshape(groups, -1), y.reshape(groups, -1)) for x, y in parts
            )
            s = s @ self.G.T + a @ self.H.T
            if rng and process_root.any():
                w = rng.standard_normal(starts.shape) @ process_root.T
                s += system.discount ** ((t + 1) / 2) * w.repeat(2, axis=0)
        return costs * (groups / len(s)), s.reshape(-1, 2, n)

    def gradients(self, starts: Array, z: Array, stage: float, final: Array) -> tuple[Array, Array]:
        """Half the gradients of stage · Σ_t c[t] + s′ᵀ final s′ in the starts and in z, where s′
        is the last state. They come from the adjoint recursion."""
        Q, N, R = (stage * part for part in (self.system.Q, self.system.N, self.system.R))
        gains = self.K.T + self._deltas(z)
        path, s = [], starts
        for _ in range(self.steps):
            a = -(s[:, None] @ gains)[:, 0]
            path.append((s, a))
            s = s @ self.G.T + a @ self.H.T
        by_state, by_gain = s @ final, np.zeros(gains.mT.shape)
        for s, a in reversed(path):
            by_action = a @ R + s @ N + by_state @ self.H
            by_gain -= by_action[:, :, None] * s[:, None]
            by_state = s @ Q + a @ N.T + by_state @ self.G - (gains @ by_action[..., None])[..., 0]
        return by_state, by_gain @ self.system.outputs.T * self.std


def tail_share(held: HeldDraw, moment: Array, sample_size: int) -> float:
    """The share of one draw's variance that lies in draws rarer than one in `sample_size`.

    A draw's effect is the cost while it is held, from states with the second `moment`, plus the
    growth that it passes on. The share comes from importance sampling around the costliest draws.
    """
    from scipy.special import logsumexp

    rng, n = Generator(SFC64(1)), len(moment)
    root = square_root(moment)
    no_draws = np.zeros((n, *held.std.shape))
    noise_free_cost = n * held.run(root.T, no_draws, range(held.steps), 1)[0].sum()
    stage = 1 / noise_free_cost if noise_free_cost > 0 else 1.0
    final = regularised_inverse(moment) / n * (held.steps < held.system.steps)
    final += stage * held.system.Q_final

    centres = _costly_draws(held, root, stage, final, rng).reshape(-1, held.std.size)
    centres = np.vstack([centres, -centres, np.zeros((2 * len(centres), held.std.size))])
    log_weights, effects = [], []
    for part in np.array_split(centres, 1 + centres.size * DRAWS // 2**22):
        z = part.repeat(DRAWS, axis=0) + rng.standard_normal((len(part) * DRAWS, held.std.size))
        log_ratios = z @ centres.T - np.vecdot(centres, centres) / 2
        log_weights.append(-logsumexp(log_ratios, axis=1))
        starts = _unit(rng.standard_normal((len(z), n))) @ root.T * np.sqrt(n)
        effects.append(
            _effect(held, starts, z.reshape(-1, *held.std.shape), stage, final)
            - _effect(held, starts, np.zeros((1, *held.std.shape)), stage, final)
        )
    effect, log_weight = np.abs(np.concatenate(effects)), np.concatenate(log_weights)
    if not np.isfinite(effect).all():
        return 1.0
    if effect.max() < 1e-12:  # rounding
        return 0.0
    order = np.argsort(-effect)
    log_weight = log_weight[order] - logsumexp(log_weight)
    log_squares = log_weight + 2 * np.log(effect[order])
    in_tail = np.cumsum(np.exp(log_weight)) < 1 / sample_size
    return float(np.exp(log_squares[in_tail] - logsumexp(log_squares)).sum())


def _effect(held: HeldDraw, starts: Array, z: Array, stage: float, final: Array) -> Array:
    """stage · Σ_t c[t] + s′ᵀ final s′ for each start, as the mean over ±Δ."""
    costs, last = held.run(starts, z, range(held.steps), groups=len(starts))
    return stage * costs.sum(axis=1) + np.vecdot(last @ final, last).mean(axis=1)


def _costly_draws(held: HeldDraw, root: Array, stage: float, final: Array, rng: Generator) -> Array:
    """On spheres of growing radius, the z with the largest effect on its worst start.

    The effect's square is a polynomial of degree 4 · steps, so its weight under the normal
    density peaks below the radius 2 √steps.
    """
    radii = np.geomspace(2.5, 3 + 2 * np.sqrt(held.steps), RADII).repeat(SEARCHES)[:, None, None]
    z = _unit(rng.standard_normal((len(radii), *held.std.shape)) * (held.std > 0))
    directions = _unit(rng.standard_normal((len(radii), len(root))))
    for _ in range(ASCENT_STEPS):
        by_start, by_z = held.gradients(directions @ root.T, radii * z, stage, final)
        # Damped steps, since a full one can swing between two unstable sides.
        z, directions = _unit(z + 2 * _unit(by_z)), _unit(directions + 2 * _unit(by_start @ root))
    return radii * z


def _unit(rows: Array) -> Array:
    """Each entry along the first axis at length 1, or at 0 if it has no direction."""
    flat = rows.reshape(len(rows), -1)
    flat = flat / np.abs(flat).max(axis=1, keepdims=True)
    return np.nan_to_num(flat / np.linalg.norm(flat, axis=1, keepdims=True)).reshape(rows.shape)
