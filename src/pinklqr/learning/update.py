"""The expected policy-gradient update, exactly. docs/learning.md defines it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr.learning import baselines as state_critic
from pinklqr.learning import baselines as timed_baseline
from pinklqr.learning.learner import (
    Baseline,
    Learner,
    require_gaussian,
    step_precisions,
)
from pinklqr.learning.pairs import FORGOTTEN, Pairs, distinct_steps, memories, pair_count
from pinklqr.model.basis import safe_basis
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.noise.covariance import Covariance


class Update(NamedTuple):
    """For a batch of gains: u (batch, m, p), the undiscounted cost, each entry's natural size,
    which is its action's root mean square over its output's, and Σ_t E[y yᵀ], (batch, p, p)."""

    step: Array
    cost: Array
    size: Array
    output_moment: Array


def expected_update(
    problem: Problem,
    K: ArrayLike,
    noise: Noise,
    baseline: Baseline = "state_critic",
    gae_lambda: float | None = None,
    gamma: float | None = None,
    bootstrap: bool = True,
) -> Array:
    """The mean step of a policy gradient that scores its noise as if it were independent:

        u(K) = E[−Σ_t ε[t] y[t]ᵀ Â[t] / σ[t]²]        Â[t] = Y[t] − b[t]
        Y[t] = c[t] + γ ((1−λ) b[t+1] + λ Y[t+1])

    σ[t] is σ times `action_scale` and the schedule. Learning moves K along −u. The defaults are
    those of PPO in Stable-Baselines3. For white noise and γ = λ = 1 without bootstrapping, u is the
    gradient of E[J].

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) under static output feedback.
    noise : additive noise model
    baseline : "state_critic", "critic", "mean" or "none"
        b is one quadratic of the state for all steps, at the fixed point of TD(λ). Or it knows the
        time, and b[t] is E[Y[t] given s[t]], E[Y[t]], or zero.
    gae_lambda, gamma : float
        λ and γ: 0.95 and 0.99 for the state critic, and otherwise 1 and the problem's discount.
    bootstrap : bool
        Whether the state critic values s[T+1], as at a time limit, or takes the end for final.

    Returns
    -------
    array
        In the shape of K.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.expected_update(cart, pl.lqr_gain(cart), pl.ColoredNoise(beta=1)).round(3)
    array([[  1.843, -14.627]])
    """
    learner = Learner.of(problem.system, baseline, gae_lambda, gamma, bootstrap)
    additive, basis = require_gaussian(problem.system, noise), safe_basis(problem.system, K)
    loop, precision = (
        ClosedLoop(basis.system, basis.gain[None]),
        step_precisions(problem.system, additive),
    )
    covariance, memory = additive.covariance_over(problem), int(memories(loop)[0])
    seen = critic_inputs(basis.system)
    update = mean_steps(loop, covariance, precision[None], learner, seen, memory, strict=True)
    if np.isfinite(update.cost).all() and np.isnan(update.step).any() and learner.bootstrap:
        raise ValueError(
            "Under this gain the state critic diverges: it bootstraps from last states that lie "
            "outside those it is fitted to. Lengthen the horizon, spread the start, set bootstrap "
            'to false, or use baseline="critic".'
        )
    require_finite(update.step)
    return update.step[0]


def critic_inputs(system: LinearSystem) -> Array:
    """What a critic sees, as a matrix on the state. If it sees all, any coordinates will do."""
    return np.eye(system.states) if len(system.to_sensed) == system.states else system.to_sensed


def require_affordable(
    system: LinearSystem, K: Array, noise: AdditiveNoise, learner: Learner
) -> None:
    """Refuses what `expected_update` would find too large, without computing it."""
    loop, inputs = ClosedLoop.of(system, K), len(system.to_sensed)
    _require_room(loop, noise.covariance_over(system), learner, int(memories(loop)[0]), inputs)


def _require_room(
    loop: ClosedLoop, covariance: Covariance, learner: Learner, memory: int, inputs: int
) -> None:
    (n, m), steps = loop.system.H.shape, loop.system.steps
    lags, shorten = learner.lags(steps), "Shorten the horizon, or lower gae_lambda."
    numbers = pair_count(steps, distinct_steps(covariance, memory), lags) * m * (n + m)
    what = "For a policy gradient, (pairs of steps that differ) × actions × (states + actions)"
    limits.require(what, numbers, limits.PAIRED_NUMBERS, shorten)
    what = "For a policy gradient, (horizon + 1) × (states + actions + 1)²"
    limits.require(
        what, steps * (n + m + 1) ** 2, limits.MOMENT_ENTRIES / 4, "Shorten the horizon."
    )
    if learner.baseline == "state_critic":
        what = "For the state critic, (states + 1) × (states + actions + 1)"
        entries = (inputs + 1) * (inputs + m + 1)
        limits.require(what, entries, limits.CRITIC_ENTRIES, "Use another baseline.")
    else:
        what = "For a baseline that knows the time, (pairs of steps) × (states + actions)"
        limits.require(
            what, pair_count(steps, steps, lags) * (n + m), limits.PAIRED_NUMBERS, shorten
        )


@np.errstate(all="ignore")
def mean_steps(
    loop: ClosedLoop,
    covariance: Covariance,
    precision: Array,
    learner: Learner,
    seen: Array,
    memory: int,
    strict: bool = False,
    cut: float = FORGOTTEN,
) -> Update:
    """The `expected_update` of each gain of the loop, under its entry of the `covariance`.

    The score is `precision`[t] ε[t], (batch, T+1, m, m), and a critic sees `seen` · s. If `strict`,
    the step is NaN where the state critic diverges.
    """
    system, (n, m) = loop.system, loop.system.H.shape
    _require_room(loop, covariance, learner, memory, len(seen))
    pairs = Pairs(loop, covariance, memory, learner.lags(system.steps, cut))
    R = np.broadcast_to(system.R, (*loop.W.shape[:2], m, m))
    stage = np.ascontiguousarray(np.block([[loop.W, loop.V], [loop.V.mT, R]])[:, 0])
    final = np.broadcast_to(np.pad(system.discount * loop.W_final, (0, m)), stage.shape)

    if learner.baseline == "state_critic":
        moment = state_critic.under_state_critic(
            pairs, learner, (stage, final), seen, precision, strict
        )
    else:
        moment = timed_baseline.under_timed_baseline(
            pairs, learner, (stage, final), seen, precision
        )
    to_outputs = np.linalg.lstsq(seen.T, system.outputs.T)[0]  # y is a linear function of f

    mean = np.ascontiguousarray(loop.mean_paths(system.steps + 1)[..., 0])
    summed, last = pairs.moments[:, :-1].sum(axis=1), pairs.moments[:, -1].copy()
    summed[:, :n, :n] += mean[:, :-1].mT @ mean[:, :-1]
    last[:, :n, :n] += mean[:, -1:].mT @ mean[:, -1:]
    cost = np.sum(stage * summed + final * last, axis=(1, 2))
    of_outputs = system.outputs @ summed[:, :n, :n] @ system.outputs.T
    size = _natural_size(loop, summed, of_outputs)
    return Update(-moment @ to_outputs * system.mask, cost, size, of_outputs)


def _natural_size(loop: ClosedLoop, moment: Array, of_outputs: Array) -> Array:
    """RMS(a_i) / RMS(y_j), (batch, m, p), from Σ_t E[z zᵀ], (batch, n+m, n+m)."""
    m, y_squared = loop.system.actions, np.einsum("bii->bi", of_outputs)
    to_actions = np.dstack([-loop.K[:, 0], np.broadcast_to(np.eye(m), (len(moment), m, m))])
    a_squared = np.vecdot(to_actions @ moment, to_actions)
    return np.sqrt(a_squared[:, :, None] / np.where(y_squared > 0, y_squared, 1.0)[:, None])
