"""`recommend` on a task, where five colors are measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import as_count, as_positive
from pinklqr.answers import Record, attributes
from pinklqr.answers.line import Line
from pinklqr.answers.noises import MeasuredAnswer
from pinklqr.design.candidates import beta_grid
from pinklqr.exact.coverage import spread_ratio
from pinklqr.measuring.allowance import Allowance
from pinklqr.measuring.color_search import BudgetedSearch, Comparison, Confirmation, Search
from pinklqr.measuring.coverage import GROUPS
from pinklqr.measuring.measure import Measurement
from pinklqr.measuring.sampler import Sampler
from pinklqr.noise import AdditiveNoise, noise_settings

COLORS = 5
UNTRAINED_SIGMA = 0.3
STEPS_PER_COLOR, MOST_EPISODES = 64_000, 1024  # for an untrained agent, by default
BEST_EPISODES = 3  # whose returns an answer gives
CAVEAT = "This is measured for that agent as it is now. It is not a promise about learning."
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

    It shows itself as the command does, with the colors in a table.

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
        return "\n".join(self.answer().lines(self.task))

    def answer(self) -> MeasuredAnswer:
        keys = "measured task policy horizon beta sigma outcome tied binds dimensions steps setting"
        colors = [
            attributes(color, "beta sigma spread spread_error")
            | (_outcomes(color.runs) if self.binds == "sigma" else {})
            for color in self.colors
        ]
        return MeasuredAnswer(
            attributes(self, keys),
            allowed=self.is_allowed,
            noise=noise_settings(self.noise),
            colors=colors,
            confirmation=self.confirmation and _confirmed(self.confirmation, self.allowance),
            explore_with=str(self.line),
            caveat=CAVEAT,
            _line=self.line,
        )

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


def _outcomes(runs: Measurement) -> Record:
    keys = "mean_return return_error mean_length length_error termination_rate termination_error"
    best = np.sort(runs.returns)[::-1][:BEST_EPISODES].tolist()
    return attributes(runs, keys) | {"best_returns": best, "episodes": len(runs.returns)}


def _confirmed(confirmation: Confirmation, allowance: Allowance | None) -> Record:
    assert allowance
    runs, noise_free, usages = confirmation
    record = _outcomes(runs) | {"noise_free": _outcomes(noise_free)}
    limits = {"budget": ("loss", allowance.loss), "risk": ("added_terminations", allowance.risk)}
    for key, usage in usages.items():
        (name, allowed), shares = limits[key], attributes(usage, "mean error upper_bound")
        record[name] = {"allowed": allowed} | {k: allowed * share for k, share in shares.items()}
    return record | {"gain_over_no_policy": allowance.gain}
