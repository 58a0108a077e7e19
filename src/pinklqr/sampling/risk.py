"""The risk of failure (termination or windup) and the cost under saturation, by Monte Carlo."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.progress import tracked
from pinklqr.model.risk import Risk
from pinklqr.model.system import LinearSystem
from pinklqr.noise import Noise
from pinklqr.sampling.clipped import ClippedLoop, Flags, Outcomes
from pinklqr.sampling.fixed_draws import Batch, FixedDraws

# A confidence bound is taken after each of these numbers of episodes, and the least is reported.
# Each is too low with this chance, so the least has a confidence of 99.7% (Bonferroni).
SAMPLE_SIZES, ALPHA = (1000, 4000, 16_000), 0.001
ENOUGH_FAILURES = 500  # the bound is then within 15% of the estimate
WORK, MOST_WORK = 2e8, 2e10  # numbers simulated: for a larger sample, and for the smallest
NOTICEABLE = 0.03  # a share of the cost by which clipping moves it
FEWEST_SURVIVORS = 30  # for their mean cost
COST_EPISODES = 250  # where nothing can fail, and only the cost is wanted
RESOLUTION = 0.01  # of the search for σ


def upper_confidence_bound(failures: ArrayLike, episodes: int) -> Array:
    """Clopper–Pearson: the chance p at which P(Binomial(episodes, p) ≤ failures) = ALPHA."""
    from scipy.special import betaincinv

    k = np.asarray(failures, dtype=float)
    return np.where(k < episodes, betaincinv(k + 1, np.maximum(episodes - k, 1e-9), 1 - ALPHA), 1)


def sample_sizes(system: LinearSystem, noise: Noise) -> list[int]:
    """The `SAMPLE_SIZES` that are affordable for this problem, which may be none."""
    work = system.steps * sum(system.H.shape) + noise.draw_size(system)
    first, *larger = SAMPLE_SIZES
    return [first] * (first * work <= MOST_WORK) + [size for size in larger if size * work <= WORK]


def sampled_risk(
    loop: ClippedLoop, draws: FixedDraws, factor: float, sizes: list[int], exact_cost: float | None
) -> Risk:
    """The risk at this factor on σ, from samples of growing `sizes` until enough episodes fail.

    Failures and cost are each the worse among the loop's variants. The chances per step are counted
    only for noise that is not Gaussian. Where the linear loop's `exact_cost` is known, the same
    episodes without saturation serve as a control variate.
    """
    parts: dict[ClippedLoop, list[Outcomes]] = {one: [] for one in loop.variants(draws.noise)}
    bounds, done = [], 0
    for size in sizes if loop.can_fail else [COST_EPISODES]:
        for variant, outcomes in parts.items():
            outcomes += _outcomes(variant, draws, factor, done, size)
        samples, done = list(map(Outcomes.joined, parts.values())), size
        failures = max(int(sample.failed.sum()) for sample in samples)
        bounds.append(float(upper_confidence_bound(failures, size)) * loop.can_fail)
        if failures >= ENOUGH_FAILURES:
            break
    outside, clipped = np.split(samples[0].at_limits / done, [-loop.system.actions], axis=1)
    risk = Risk(outside, clipped, min(bounds), False, failures, done)
    if done - failures < FEWEST_SURVIVORS or not np.isfinite(loop.system.action_limits).any():
        return risk
    linear = ClippedLoop(loop.system.without_limits(), loop.gain)
    unclipped = Outcomes.joined(_outcomes(linear, draws, factor, 0, done)).costs
    controls = np.zeros(done) if exact_cost is None else unclipped - exact_cost
    cost, error = max(_mean_of_survivors(costs, ~failed, controls) for failed, costs, _ in samples)
    return replace(
        risk,
        clipped_cost=cost,
        clipped_cost_error=error,
        linear_cost=float(unclipped.mean()) if exact_cost is None else exact_cost,
        clipping_matters=not all(
            np.isclose(costs[~failed].mean(), unclipped[~failed].mean(), rtol=NOTICEABLE, atol=0)
            for failed, costs, _ in samples
        ),
    )


def _outcomes(
    loop: ClippedLoop, draws: FixedDraws, factor: float, first: int, stop: int
) -> Iterator[Outcomes]:
    for batch in tracked(draws.batches(first, stop), "clipped episodes"):
        yield loop.outcomes(draws.noise, batch, min(draws.size, stop), factor)


@np.errstate(all="ignore")
def _mean_of_survivors(costs: Array, survived: Flags, controls: Array) -> tuple[float, float]:
    """E[cost | no failure] and its standard error, less its regression on controls of mean zero."""
    mean = costs[survived].mean()
    influence = np.where(survived, costs - mean, 0) / survived.mean()
    centred = controls - controls.mean()
    slope = np.nan_to_num(influence @ centred / (centred @ centred), posinf=0, neginf=0)
    error = np.std(influence - slope * centred, ddof=2) / np.sqrt(len(costs))
    return float(mean - slope * controls.mean()), float(error)


def largest_sampled_factor(
    loop: ClippedLoop, draws: FixedDraws, most: float, risk: float, episodes: int
) -> float:
    """The largest factor on σ, up to `most`, whose confidence bound keeps to the risk, or zero.

    Each variant of the loop in turn may lower it, until all pass at one factor.
    """
    counts = np.arange(int(risk * episodes) + 1)
    allowed = int(np.sum(upper_confidence_bound(counts, episodes) <= risk)) - 1
    variants = loop.variants(draws.noise)
    factor, unchecked = most * (allowed >= 0), variants.copy()
    while factor and unchecked:
        variant = unchecked.pop(0)
        if (lower := _largest_factor(variant, draws, factor, allowed, episodes)) < factor:
            factor, unchecked = lower, [other for other in variants if other is not variant]
    return factor


def _largest_factor(
    loop: ClippedLoop, draws: FixedDraws, most: float, allowed: int, episodes: int
) -> float:
    """The largest factor, up to `most`, at which no more episodes fail than are `allowed`.

    The bracket (low, high) is cut at many points at once. An episode that survives some σ nearly
    always survives a smaller one, so only the `undecided` episodes, which fail at `high` and not
    at `low`, are run again. The answer is then checked on all episodes.
    """

    def failing(factor: float) -> list[Indices]:
        """For each batch, the episodes that fail."""
        whole, batches = np.arange(draws.size), draws.batches(0, episodes)
        return [np.flatnonzero(loop.fails(draws.noise, batch, whole, factor)) for batch in batches]

    def failure_table(batch: Batch, rows: Indices, factors: Array) -> Flags:
        """Whether each episode fails at each factor, of which the two ends are known."""
        table, inner = np.zeros((len(rows), len(factors)), dtype=bool), factors[1:-1]
        table[:, -1] = True
        if len(rows):
            pairs = rows.repeat(len(inner)), np.tile(inner, len(rows))
            table[:, 1:-1] = loop.fails(draws.noise, batch, *pairs).reshape(len(rows), -1)
        return table

    undecided, low, high, certain = failing(most), 0.0, most, 0
    if sum(map(len, undecided)) <= allowed:
        return most
    while high - low > RESOLUTION * high and high > 1e-6 * most:
        points = int(np.clip(episodes // sum(map(len, undecided)), 2, 32))
        factors = np.hstack([low, np.linspace(low or high / 2, high, points + 2)[1:]])
        batches = zip(draws.batches(0, episodes), undecided, strict=True)
        tables = [failure_table(batch, rows, factors) for batch, rows in batches]
        failures = certain + np.vstack(tables).sum(axis=0)
        unsafe = int(np.argmax(failures > allowed))
        low, high = factors[unsafe - 1 : unsafe + 1]
        between = [table[:, unsafe] & ~table[:, unsafe - 1] for table in tables]
        undecided = [rows[kept] for rows, kept in zip(undecided, between, strict=True)]
        certain = failures[unsafe] - sum(map(len, undecided))
    step = RESOLUTION * low
    while low > 0 and sum(map(len, failing(low))) > allowed:
        low, step = low - step, 2 * step
    return float(max(low, 0))
