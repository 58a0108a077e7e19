"""`recommend`: computed for a linear problem, or measured on a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import as_count, as_positive
from pinklqr._numerics.display import briefly
from pinklqr.design import recommend as exact
from pinklqr.design.candidates import beta_grid
from pinklqr.design.line import Line
from pinklqr.design.recommend import Recommendation
from pinklqr.exact.coverage import Part, Space, spread_ratio
from pinklqr.linearisation.task import GymTask
from pinklqr.measuring.allowance import Allowance
from pinklqr.measuring.color_search import BudgetedSearch, Comparison, Confirmation, Search
from pinklqr.measuring.coverage import GROUPS
from pinklqr.measuring.measure import Measurement
from pinklqr.measuring.sampler import Sampler
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise
from pinklqr.optimise.default_gain import default_gain

COLORS = 5
UNTRAINED_SIGMA = 0.3
STEPS_PER_COLOR, MOST_EPISODES = 64_000, 1024  # for an untrained agent, by default
SEARCH_EPISODES = 5  # about, in all, for each of the confirmation


class MeasuredColor(NamedTuple):
    """A color at its σ. `spread` is the observations' standard deviation over that under the
    recommended color, as a geometric mean over directions. `runs` were at that σ, or near it."""

    beta: float
    sigma: float
    spread: float
    spread_error: float
    runs: Measurement


@dataclass(frozen=True, eq=False, repr=False)
class MeasuredRecommendation:
    """The result of `recommend` on a task. It holds for that policy, and not for learning.

    Attributes
    ----------
    beta, sigma, noise
        The choice. σ is a share of half the action range.
    outcome, tied
        "interior", "edge" or "tie", and the β that could not be told from the best.
    colors : list
        Each color's `beta`, `sigma` and `runs`, and its `spread` over the best one's, with
        `spread_error`.
    binds : str
        What sets σ.
    line
        As text, the call of `explore_with` that gives a `model` the noise as it was judged.
    allowance, confirmation, is_allowed
        For a trained policy: what the noise may cost, fresh episodes, and whether they kept to it.
    task, policy, horizon, setting
        What was measured. `setting` says it in words.
    dimensions, steps : int
        How many entries of the observation count, and all the task's steps that were taken.
    """

    task: str
    policy: str
    horizon: int
    setting: str
    noise: AdditiveNoise
    colors: list[MeasuredColor]
    tied: list[float]
    dimensions: int
    binds: str
    steps: int
    allowance: Allowance | None = None
    confirmation: Confirmation | None = None
    clips_once: bool = False

    measured = True

    def __repr__(self) -> str:
        overrun = {} if self.is_allowed else {"KEEPS_TO_THE_CONSTRAINTS": False}
        return briefly(self, "task", "policy", "beta", "sigma", "binds", "outcome", **overrun)

    @property
    def beta(self) -> float:
        return float(vars(self.noise)["beta"])

    @property
    def sigma(self) -> float:
        """As a share of half the action range."""
        return float(self.noise.scale)

    @property
    def line(self) -> Line:
        """An untrained agent is promised nothing, and SAC and PPO keep learning their own σ."""
        judged: dict[str, Any] = {}
        if self.confirmation:
            judged = {"fixed_sigma": True, "horizon": self.horizon, "clips_once": self.clips_once}
        length = vars(self.noise)["length"]
        return Line.of(self.beta, self.sigma, length, self.horizon + 1, **judged)

    @property
    def is_allowed(self) -> bool:
        return not self.confirmation or self.confirmation.is_allowed

    @property
    def outcome(self) -> Literal["interior", "edge", "tie"]:
        at_edge = self.beta in (self.colors[0].beta, self.colors[-1].beta)
        return "tie" if len(self.tied) > 1 else "edge" if at_edge else "interior"


@overload
def recommend(problem: Problem, *given: Any, **keys: Any) -> Recommendation: ...
@overload
def recommend(problem: Any, *given: Any, **keys: Any) -> Any: ...
def recommend(
    problem: Any,
    K: ArrayLike | Any = None,
    budget: float | str | None = None,
    beta_range: Sequence[float] = (0.0, 2.0),
    of: Space = "states",
    part: Part = "noise",
    length: int | None = None,
    risk: float | None = None,
    sigma: float | None = None,
    *,
    policy: Any = None,
    episodes: int | None = None,
    seed: int | None = None,
    horizon: int | None = None,
    cores: int | None = None,
) -> Recommendation | MeasuredRecommendation:
    """argmax over β and σ of the coverage, where the loss ≤ `budget` and the risk ≤ `risk`.

    The noise is `pink-noise-rl`'s, whose buffer persists across episodes. Coverage rises with σ, so
    each β gets the largest σ allowed.

    For a `Problem` the answer is computed, and the risk is `limit_risk`'s. Where that is sampled, β
    is found to an eighth of its range. It has no σ, and warns, where that would rest on a horizon
    or a start that was not given. For a task, five colors are measured as by `measure`, and
    pink wins a tie. Without a policy they are compared at one σ. With one, the choice is confirmed
    on fresh episodes, at 95% confidence.

    Parameters
    ----------
    problem : Problem, or a task: a registered name or an environment
    K : (m, n) array, or for a task its policy
        The gain in a = −K s + ε, or (m, p) for a structured gain; `default_gain` by default.
    budget : float, or a share such as "10%"
        For a problem, extra cost, or a share of the noise-free cost: by default 10% without limits,
        and none with them. For a policy, lost return, or a share of what it gains over no policy:
        by default 10%.
    beta_range : (low, high)
        Where β is searched.
    of : "states", "states_and_actions", or a list of state names
        What is covered, for a problem.
    part : "noise" or "whole"
        For a problem: the departure from the noise-free path, or all that varies.
    length : int
        Samples in one draw, by default T+1.
    risk : float
        For a problem, of failure and of clipped steps: with limits 0.05 by default. For a policy,
        the share of episodes that may terminate beyond those that do without noise.
    sigma : float
        Compare the colors at this σ, which for an untrained agent is 0.3 by default. If none keeps
        to the constraints, the best is the one that overruns them least.
    policy : anything that `Policy` takes
        For a task, in place of K. By default the agent is untrained.
    episodes : int
        For a task: per color, by default about 64,000 steps. With a policy, those of the
        confirmation, by default at least 256.
    seed, horizon, cores : int
        For a task, as in `measure`.

    Returns
    -------
    Recommendation or MeasuredRecommendation
        `beta`, `sigma` and that `noise`; what `binds`; whether it was `measured`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.recommend(cart.but(horizon=999, s0_cov=1), [1, 2]).outcome
    'interior'
    >>> pl.recommend("MountainCarContinuous-v0").beta
    1.0
    """
    if isinstance(problem, GymTask):
        raise ValueError("For a GymTask, use task.recommend(). To measure, give its environment.")
    if not isinstance(problem, Problem):
        if (of, part) not in (("states", "noise"), ("states", "whole")):
            raise ValueError("On a task, the observations are covered, whole. Drop of and part.")
        if K is not None and policy is not None:
            raise ValueError("Give the policy once: as the second argument, or as policy=.")
        sampler = Sampler(problem, K if policy is None else policy, horizon, cores)
        options = budget, beta_range, length, risk, sigma, episodes
        return recommend_on_task(sampler, *options, seed or 0)
    for_tasks = {"policy": policy, "episodes": episodes, "seed": seed, "horizon": horizon}
    for name, value in (for_tasks | {"cores": cores}).items():
        if value is not None:
            raise ValueError(f"{name} is for a task, and this is a linear problem. Drop it.")
    K = default_gain(problem) if K is None else K
    advice = exact.recommend(problem, K, budget, beta_range, of, part, length, risk, sigma)
    advice.warn_of_doubts()
    return advice


def recommend_on_task(
    sampler: Sampler,
    budget: float | str | None = None,
    beta_range: Sequence[float] = (0.0, 2.0),
    length: int | None = None,
    risk: float | None = None,
    sigma: float | None = None,
    episodes: int | None = None,
    seed: int = 0,
) -> MeasuredRecommendation:
    betas, search = _colors(beta_range), Search(sampler, length, as_count("seed", seed, 0))
    sigma = None if sigma is None else as_positive("sigma", sigma)
    if episodes is not None:
        episodes = as_count("episodes", episodes, GROUPS, limits.TASK_EPISODES)
    if sampler.policy:
        allowance = Allowance(sampler, budget, risk, search.next_seed())
        budgeted = BudgetedSearch(search, allowance, episodes)
        with sampler.progress(round(SEARCH_EPISODES * budgeted.episodes)):
            return _for_policy(budgeted, betas, sigma)
    if budget is not None or risk is not None:
        raise ValueError("A budget or a risk is for a trained policy. Give one, or drop them.")
    sigma = sigma or UNTRAINED_SIGMA
    episodes = episodes or _affordable_episodes(search, sigma)
    with sampler.progress(len(betas) * episodes):
        comparison = Comparison.of(search.round(dict.fromkeys(betas, sigma), episodes)[0])
    return _recommendation(search, [comparison], comparison.best_among(betas))


def _for_policy(
    budgeted: BudgetedSearch, betas: Sequence[float], sigma: float | None
) -> MeasuredRecommendation:
    if sigma:
        comparisons = [Comparison.of(budgeted.run(dict.fromkeys(betas, sigma), 1 / 2)[0])]
        overrun = {b: max(u.upper_bound for u in budgeted.history[b][0].values()) for b in betas}
        allowed = [beta for beta in betas if overrun[beta] <= max(1, min(overrun.values()))]
        tied = comparisons[0].best_among(allowed)
        confirmation, binds = budgeted.fresh_episodes(tied[0], sigma), "sigma"
    else:
        comparisons = budgeted.compare(betas)
        tied = _unbeaten(comparisons)
        confirmation, binds = budgeted.confirm(tied[0]), budgeted.fit(tied[0])[1]
    return _recommendation(
        budgeted.search, comparisons, tied, binds, budgeted.allowance, confirmation
    )


def _colors(beta_range: Sequence[float]) -> list[float]:
    """Evenly spaced, but with pink in place of the nearest if it lies between the ends."""
    betas = beta_grid(beta_range, COLORS)
    if betas[0] < 1 < betas[-1]:
        betas[1 + np.abs(betas[1:-1] - 1).argmin()] = 1
    return betas.tolist()


def _affordable_episodes(search: Search, sigma: float) -> int:
    """A multiple of the jackknife's groups, from the lengths in a small round of white noise."""
    (pilot,) = search.round({0.0: sigma}, 8)[0].values()
    groups = round(STEPS_PER_COLOR / pilot.mean_length / GROUPS)
    return min(GROUPS * max(groups, 1), MOST_EPISODES)


def _unbeaten(comparisons: Sequence[Comparison]) -> list[float]:
    """The last round's choice first, then the colors that it did not beat where they last met."""
    last = comparisons[-1]
    best = last.best_among(list(last.estimates))[0]
    others = {beta: met for beta, met in _last_meetings(comparisons).items() if beta != best}
    return [best, *(beta for beta, met in others.items() if not met.beats(best, beta))]


def _last_meetings(comparisons: Sequence[Comparison]) -> dict[float, Comparison]:
    """Each color's last round. The chosen one took part in all of them."""
    return dict(sorted({b: c for c in comparisons for b in c.estimates}.items()))


def _recommendation(
    search: Search,
    comparisons: Sequence[Comparison],
    tied: Sequence[float],
    binds: str = "sigma",
    allowance: Allowance | None = None,
    confirmation: Confirmation | None = None,
) -> MeasuredRecommendation:
    best, sampler, colors = tied[0], search.sampler, []
    noise = (confirmation or comparisons[-1].estimates[best]).runs.noise
    for beta, met in _last_meetings(comparisons).items():
        estimate = met.estimates[beta]
        difference, error = estimate.less(met.estimates[best])
        spread = spread_ratio(difference, met.dimensions)
        spread_error = spread * error / (2 * met.dimensions)
        # Later rounds moved the chosen color's σ, and would have moved the others' as much.
        sigma = float(noise.scale) * (estimate.sigma / met.estimates[best].sigma)
        colors.append(MeasuredColor(beta, sigma, spread, spread_error, estimate.runs))
    return MeasuredRecommendation(
        task=sampler.name,
        policy=sampler.policy_name,
        horizon=sampler.episode.steps - 1,
        setting=sampler.setting,
        noise=noise,
        colors=colors,
        tied=sorted(tied),
        dimensions=comparisons[-1].dimensions,
        binds=binds,
        steps=sampler.steps_taken,
        allowance=allowance,
        confirmation=confirmation,
        clips_once=sampler.clips_once,
    )
