"""`recommend` on a task: colors are searched for a trained policy, and shown for an untrained one.

An untrained agent's noise is the same on every task, since no measurement chose a better one in
training: see docs/findings.md.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import as_count, as_positive
from pinklqr.answers import Record, attributes
from pinklqr.answers.line import Line
from pinklqr.answers.noises import MeasuredAnswer, UntrainedAnswer
from pinklqr.design.candidates import beta_grid
from pinklqr.exact.coverage import spread_ratio
from pinklqr.measuring.allowance import Allowance
from pinklqr.measuring.color_search import BudgetedSearch, Comparison, Confirmation, Search
from pinklqr.measuring.coverage import GROUPS
from pinklqr.measuring.measure import Measurement, measure_each
from pinklqr.measuring.sampler import Sampler
from pinklqr.noise import AdditiveNoise, noise_settings

COLORS = 5
# For an untrained agent. TD3 draws σ for each episode, and the others keep their own.
UNTRAINED_BETAS = {"PPO": 0.5, "SAC": 1.0, "TD3": 1.0}
UNTRAINED_SCALE = (0.1, 1.0)
# Each color is shown on so many steps. A body with many actions is slow, and gets fewer.
STEPS_PER_COLOR, ACTIONS_PER_COLOR, MOST_EPISODES = 24_000, 100_000, 256
BEST_EPISODES = 3  # whose returns an answer gives
CAVEAT = "This is measured for that agent as it is now. It is not a promise about learning."
UNTRAINED_CAVEAT = (
    "Its lead over many tasks is small and unproven. On one task another may be best."
)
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
    """The result of `recommend` on a task. It shows itself as the command does, with a table.

    For a trained policy it holds for that policy, and not for learning. For an untrained agent it
    is one noise for all tasks, chosen in training, and the table shows what it does on this task.

    Attributes
    ----------
    beta, sigma, noise
        The choice. σ is a share of half the action range. Where the noise draws σ for each episode,
        `sigma` is its root mean square.
    outcome, tied
        "interior", "edge" or "tie", and the β that a search could not tell from the best.
    colors : list
        Each color's `beta`, `sigma` and `runs`, and its `spread` over the best one's, with
        `spread_error`.
    binds : str
        What sets σ.
    line, lines
        As text, the call of `explore_with` that gives a `model` the noise as it was judged. For an
        untrained agent that is TD3's, and `lines` has one each for "PPO", "SAC" and "TD3".
    allowance, confirmation, is_allowed
        For a trained policy: what the noise may cost, fresh episodes, and whether they kept to it.
    task, policy, horizon, of, setting
        What was measured. `setting` says it in words.
    dimensions, steps : int
        How many entries of the observation count, and all the task's steps that were taken.
    """

    task: str
    policy: str
    horizon: int
    of: str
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
    own_sigma_betas: Mapping[str, float] = field(default_factory=dict)

    measured = True

    def __repr__(self) -> str:
        return "\n".join(self.answer().lines(self.task))

    def answer(self) -> MeasuredAnswer:
        keys = "measured task policy horizon beta sigma outcome tied binds dimensions steps of"
        colors = [
            attributes(color, "beta sigma spread spread_error")
            | (_outcomes(color.runs) if self.binds in ("sigma", "training") else {})
            for color in self.colors
        ]
        return (MeasuredAnswer if self.confirmation else UntrainedAnswer)(
            attributes(self, f"{keys} setting"),
            allowed=self.is_allowed,
            noise=noise_settings(self.noise),
            colors=colors,
            confirmation=self.confirmation and _confirmed(self.confirmation, self.allowance),
            explore_with=str(self.line),
            explore_with_each={name: str(line) for name, line in self.lines.items()},
            caveat=CAVEAT if self.confirmation else UNTRAINED_CAVEAT,
            _line=self.line,
        )

    @property
    def beta(self) -> float:
        return float(vars(self.noise)["beta"])

    @property
    def sigma(self) -> float:
        """As a share of half the action range."""
        return float(self.noise.rms_scale)

    @property
    def line(self) -> Line:
        judged: dict[str, Any] = {}
        if self.confirmation:
            judged = {"fixed_sigma": True, "horizon": self.horizon, "clips_once": self.clips_once}
        return self._line(self.beta, float(self.noise.scale), self.noise.random_scale, **judged)

    @property
    def lines(self) -> dict[str, Line]:
        """An untrained SAC or PPO is promised nothing, and keeps learning its own σ."""
        own = {name: self._line(beta, 1.0, None) for name, beta in self.own_sigma_betas.items()}
        return {name: own.get(name, self.line) for name in UNTRAINED_BETAS}

    def _line(self, beta: float, sigma: float, random_scale: Any, **judged: Any) -> Line:
        line = Line.of(beta, sigma, vars(self.noise)["length"], self.horizon + 1, **judged)
        return line._replace(noise=line.noise.with_fields(random_scale=random_scale))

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
    return _for_untrained_agent(search, betas[0], betas[-1], sigma, episodes)


def _for_untrained_agent(
    search: Search, low: float, high: float, sigma: float | None, episodes: int | None
) -> MeasuredRecommendation:
    """The noise is measured beside the colors at the ends of the range, at the same σ."""
    sampler = search.sampler
    betas = {name: min(max(beta, low), high) for name, beta in UNTRAINED_BETAS.items()}
    beta, scale = betas.pop("TD3"), None if sigma else UNTRAINED_SCALE
    noises = {
        shown: search.pink.with_fields(beta=shown, sigma=sigma or 1.0, random_scale=scale)
        for shown in (low, beta, high)
    }
    steps = min(STEPS_PER_COLOR, ACTIONS_PER_COLOR // len(sampler.episode.action_scale))
    expected = episodes or min(steps // sampler.noise_free_steps, MOST_EPISODES)
    with sampler.progress(len(noises) * expected):
        size = episodes or MOST_EPISODES, search.next_seed()
        runs = measure_each(sampler, [*noises.values()], *size, steps=None if episodes else steps)
    comparison = Comparison.of(dict(zip(noises, runs, strict=True)))
    advice = _recommendation(search, [comparison], [beta], "sigma" if sigma else "training")
    return replace(advice, own_sigma_betas=betas)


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
    binds: str,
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
        sigma = float(noise.rms_scale) * (estimate.sigma / met.estimates[best].sigma)
        colors.append(MeasuredColor(beta, sigma, spread, spread_error, estimate.runs))
    return MeasuredRecommendation(
        task=sampler.name,
        policy=sampler.policy_name,
        horizon=sampler.episode.steps - 1,
        of=sampler.covered,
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
    counts = {"rewarded": int(runs.rewarded.sum()), "episodes": len(runs.returns)}
    return attributes(runs, keys) | {"best_returns": best} | counts


def _confirmed(confirmation: Confirmation, allowance: Allowance | None) -> Record:
    assert allowance
    runs, noise_free, usages = confirmation
    record = _outcomes(runs) | {"noise_free": _outcomes(noise_free)}
    limits = {"budget": ("loss", allowance.loss), "risk": ("added_terminations", allowance.risk)}
    for key, usage in usages.items():
        (name, allowed), shares = limits[key], attributes(usage, "mean error upper_bound")
        record[name] = {"allowed": allowed} | {k: allowed * share for k, share in shares.items()}
    return record | {"gain_over_no_policy": allowance.gain}
