"""Whether a promised risk holds on unstable plants, against a plain simulation with clipping."""

from collections import defaultdict
from itertools import product
from pathlib import Path

import colorednoise
import numpy as np
from scipy.linalg import solve_discrete_lyapunov
from scipy.signal import StateSpace
from scipy.stats import binom

import pinklqr as pl
from benchmarks.measure import row
from pinklqr.exact.risk_curve import RiskCurve

DOCS = Path(__file__).parents[1] / "docs"
COLUMNS = "share that fails", "sigma over the largest safe one", "held by clipped steps"
RISK, EPISODES, FIRST_SEED, PLANTS = 0.05, 4000, 1000, 200


def _pendulum(rng):
    length, damping = rng.uniform(0.2, 2), rng.uniform(0, 0.5)
    return [[0, 1], [9.81 / length, -damping]], [[0], [1 / length**2]]


def _cart_pole(rng):
    length, ratio = rng.uniform(0.3, 1.5), rng.uniform(0.05, 0.5)
    A = np.eye(4, k=2)
    A[2:, 1] = -9.81 * ratio, 9.81 * (1 + ratio) / length
    return A, [[0], [0], [1], [-1 / length]]


def unstable_plant(seed):
    """Half are mechanical and half random. A state's limit lies 1 to 30 times as many standard
    deviations out as an action's, so that some leave at once and others only once they topple."""
    rng = np.random.default_rng(seed)
    settings = {"R": 10 ** rng.uniform(-1, 2), "horizon": round(10 ** rng.uniform(2, 4))}
    if seed % 2:
        A, B = (_pendulum, _cart_pole)[seed // 2 % 2](rng)
        plant = StateSpace(A, B, np.eye(len(A)), np.zeros((len(A), 1)))
        problem = pl.Problem.from_state_space(plant, 1, dt=rng.uniform(0.02, 0.1), **settings)
    else:
        G, H = pl.random_plant(rng.integers(1, 7), rng.integers(1, 3), seed)
        problem = pl.Problem(rng.uniform(1.02, 1.4) * G, H, 1, **settings)
    K, H = pl.lqr_gain(problem), problem.H
    S = solve_discrete_lyapunov(problem.G - H @ K, H @ H.T)
    action = np.sqrt(1 + np.diag(K @ S @ K.T))
    state = np.sqrt(np.diag(S)) * 30 ** rng.uniform(0, 1)
    limits = {"state_limits": (-state, state), "action_limits": (-action, action)}
    return problem.but(s0_cov=0.003 * S, **limits), K, rng.uniform(0, 2)


def plain_simulation(problem, K, beta, seed):
    """A function from σ to the share of the same episodes that leave their limits, in the worse
    of the loops for which the problem asks."""
    rng, (n, m) = np.random.default_rng([seed, 1]), problem.H.shape
    noise = np.empty((problem.steps, m, EPISODES), np.float32)
    for first in range(0, EPISODES, 100):
        drawn = colorednoise.powerlaw_psd_gaussian(beta, (100, m, problem.steps), random_state=rng)
        noise[..., first : first + 100] = drawn.T
    start = rng.multivariate_normal(np.zeros(n), problem.s0_cov, EPISODES).T
    wall, most = problem.state_limits[1, :, None], problem.action_limits[1, :, None]

    def share(sigma, policy_limit):
        s, inside = start, np.ones(EPISODES, bool)
        for eps in noise:
            inside &= (np.abs(s) <= wall).all(axis=0)
            action = np.clip(-K @ s, -policy_limit, policy_limit) + sigma * eps
            s = (problem.G @ s + problem.H @ np.clip(action, -most, most)) * inside
        return 1 - inside.mean()

    policy_limits = [np.inf] if problem.clips_once else [most, np.inf]
    return lambda sigma: max(share(sigma, limit) for limit in policy_limits)


def _judge(problem, K, noise, seed):
    """The share that leaves, σ over the largest safe one, and whether clipped steps set σ."""
    leaving = plain_simulation(problem, K, noise.beta, seed)
    share, low, high = leaving(noise.sigma), 0.95, 1.1
    while high < 4 and leaving(high * noise.sigma) <= RISK:
        low, high = high, high**2
    while high > 1.01 * low:
        middle = np.sqrt(low * high)
        low, high = (middle, high) if leaving(middle * noise.sigma) <= RISK else (low, middle)
    clipped = RiskCurve.of(problem.system, K, noise).linear(1.0).clipped_share
    return share, 1 / high, np.isclose(clipped, RISK)


def _write(judged):
    from matplotlib.figure import Figure

    figure = Figure((7, 3), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for i, (name, results) in enumerate(judged.items()):
        (shares, ratios, _), (function, loop) = np.transpose(results), name.split(", ")
        panels[i // 2].plot(ratios, 100 * shares, ".x"[i % 2], markersize=4, label=function)
        panels[i // 2].set(title=loop, xlabel="σ over the largest safe one")
        panels[i // 2].axhline(100 * RISK, color="black", linestyle="--", linewidth=0.8)
    panels[0].set_ylabel("episodes that fail (%)")
    panels[0].legend(loc="center left")
    figure.savefig(DOCS / "images/promised_risk.png", dpi=130)
    columns = [f"{name.replace(',', '')}: {what}" for name in judged for what in COLUMNS]
    table = np.hstack([FIRST_SEED + np.arange(PLANTS)[:, None], *judged.values()])
    header = ",".join(["seed", *columns])
    np.savetxt(DOCS / "data/promised_risk.csv", table, "%.4g", ",", header=header, comments="")


def promised_risk():
    """It also writes each plant's outcome, and their figure, to docs/."""
    judged = defaultdict(list)
    for seed, clips_once in product(range(FIRST_SEED, FIRST_SEED + PLANTS), (False, True)):
        problem, K, beta = unstable_plant(seed)
        problem, loop = problem.but(clips_once=clips_once), "once" if clips_once else "either way"
        scaled = pl.scale_to_risk(problem, K, pl.ColoredNoise(beta), RISK)
        for name, noise in ("scale_to_risk", scaled), ("recommend", pl.recommend(problem, K).noise):
            judged[f"{name}, clipped {loop}"].append(_judge(problem, K, noise, seed))
    _write(judged)
    for name, results in judged.items():
        shares, ratios, by_clipping = np.transpose(results)
        # One-sided at 5%, with Bonferroni's correction.
        above = np.sum(binom.sf(shares * EPISODES - 1, EPISODES, RISK) < 0.05 / PLANTS)
        detail = f"at most {shares.max():.1%} leave"
        row(f"{name}: plants significantly above the risk", above, detail, at_most=0)
        others = ratios[by_clipping == 0]
        detail = (
            f"{by_clipping.sum():.0f} are held by their clipped steps; of the others, the median "
            f"is {np.median(others):.2f} and the least {others.min():.2f}"
        )
        row(f"{name}: median σ over the largest safe one", np.median(ratios), detail, 0.9)
