"""Which colored noise covers most, within a risk or a budget on the cost."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import gcd
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr._numerics.display import tracked
from pinklqr.answers import attributes, context
from pinklqr.answers.line import CAVEAT, COST_FACTOR, TIE, Line, rounded_down
from pinklqr.answers.noises import ComputedAnswer
from pinklqr.design.candidates import (
    DEFAULT_BUDGET,
    Candidate,
    Constraint,
    Constraints,
    best_beta,
    beta_grid,
)
from pinklqr.exact.coverage import Part, Space, spread_ratio
from pinklqr.exact.model_based import TARGET
from pinklqr.exact.violation import action_reach
from pinklqr.model.problem import Problem
from pinklqr.model.risk import no_sigma
from pinklqr.model.stability import HasLoop, loop_radius, warn, warn_unless_stable
from pinklqr.noise import AdditiveNoise, ColoredNoise, OUNoise, WhiteNoise
from pinklqr.optimise.default_gain import GIVEN, default_gain, gain_source

SEARCH_POINTS, RISK_POINTS, LENGTH_POINTS = 101, 41, 9
MOST = 0.9  # of the benefit: the best coverage less the worst in the range
LENGTH_RATIOS = (1 / 16, 1 / 4, 1, 4, 16)  # of the other buffers to an episode
MOST_WEIGHTS = 4  # of states, that other costs change
MOST_OFFSETS = 32  # into such a buffer, since the risk takes each by itself


class Validation(NamedTuple):
    """How many validation rollouts failed, at this share of the σ that the linear model allows."""

    failed: int
    episodes: int
    share: float


class _BetaSearch(NamedTuple):
    """The best β with its candidate, and the candidate at each β of the grid that was tried."""

    beta: float
    best: Candidate
    curve: dict[float, Candidate]


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(HasLoop):
    """The result of `recommend`. It is about the linear model, and promises nothing of learning.

    It shows itself as the command does, with its rivals in a table.

    Attributes
    ----------
    beta, sigma, length, noise
        The choice. σ is a factor on `action_scale`.
    missing : list of str
        The keys, of `horizon` and `s0_cov`, whose defaults σ would rest on. If there are any,
        `sigma` is None, and asking for the noise, its units or a line raises ValueError.
    plant_sigma, range_share : (m,) arrays
        σ in the plant's action units, and as a share of half the action range.
    outcome : "interior", "edge" or "tie"
        Whether the best β lies inside the range, on its edge, or is tied with all.
    binds : str
        What sets σ: "budget", "early ends", "clipping", "real episodes" or a given "sigma".
    best
        The choice as a candidate: its `noise`, `sigma`, `coverage`, `excess` cost and `risk`.
    sufficient_beta, sufficient
        The smallest β searched that gets 90% of the benefit, and its candidate.
    betas, curve
        The β searched, and a candidate for each.
    rivals, margins : dict
        The candidates of white, pink and Ornstein–Uhlenbeck noise, and the best coverage less each
        one's.
    beta_by_length, beta_by_cost : dict
        The best β for other buffers and, where a task's cost had to be given, for other costs.
    budget, noise_free : float
        The extra cost that was allowed, if it was bounded, and the cost without noise.
    episodes_to_fit, enough_episodes : float
        The episodes after which `model_based_loss` is 0.1% of the best cost per step. Where those
        are too few to be trusted, the first is None and the second an upper bound.
    trial
        From `GymTask.recommend`: how many real `episodes` `failed`, at that `share` of the model's
        σ.
    line
        As text, the call of `explore_with` that gives a `model` the noise as it was judged.
    pink_noise_rl : str
        A line of Python that makes this `action_noise` for TD3, given `env`. None if the answer
        holds only where actions are clipped once.
    spectral_radius, stability, stable
        Of the loop: see `StabilityWarning`.

    Methods
    -------
    spread_ratio
    """

    beta: float
    best: Candidate
    outcome: Literal["interior", "edge", "tie"]
    sufficient_beta: float
    sufficient: Candidate
    betas: Array
    curve: list[Candidate]
    length: int
    spectral_radius: float
    constraints: Constraints
    trial: Validation | None = None
    gain_source: str = GIVEN
    task: Mapping[str, Any] | None = None  # the record of its operating point

    measured = False

    def __repr__(self) -> str:
        return "\n".join(self.answer().lines("Recommendation"))

    def answer(self, details: bool = False) -> ComputedAnswer:
        """With `details` it has the best β for other buffers, which takes further searches."""
        _, part, budget, _, _ = self.constraints.options
        line, problem = None if self.missing else self.line, self._problem
        fits = any(
            one.enough_episodes for one in (self.best, self.sufficient, *self.rivals.values())
        )
        shares = self.range_share if line else np.full(problem.actions, np.nan)
        rivals = {
            name: self.rivals[name].record(fits)
            | {"margin": margin, "spread_ratio": self.spread_ratio(margin)}
            for name, margin in self.margins.items()
        }
        return ComputedAnswer(
            attributes(self, "measured beta outcome sufficient_beta beta_range missing noise_free"),
            **self.best.record(fits),
            of=self.constraints.response.of,
            unexcited=self.constraints.asked_dimensions - self.dimensions,
            part=part,
            budget=self.budget and (budget or DEFAULT_BUDGET),
            extra_cost=self.budget,
            risk=self.constraints.risk,
            length=vars(self.best.compared)["length"],
            buffer=self.length,
            sufficient_sigma=self.sufficient.sigma,
            plant_sigma=self.plant_sigma if line else None,
            range_share=[None if np.isnan(share) else share for share in shares],
            trial=self.trial and self.trial._asdict(),
            beta_by_length=self.beta_by_length if details else None,
            beta_by_cost=self.beta_by_cost,
            rivals=rivals,
            **{"fit_target": TARGET} if fits else {},
            caveat=CAVEAT,
            explore_with=line and str(line),
            pink_noise_rl=line and self.pink_noise_rl,
            **context(problem, self.constraints.response.K, self.gain_source, self.task),
            _line=line,
        )

    @property
    def noise(self) -> AdditiveNoise:
        """The recommended model."""
        return self.best.noise

    @property
    def sigma(self) -> float | None:
        return self.best.sigma

    @property
    def missing(self) -> list[str]:
        return self.constraints.missing

    def warn_of_doubts(self) -> None:
        """What the command would say beside the answer."""
        warn_unless_stable(self.spectral_radius)
        if self.missing:
            warn(no_sigma(self.missing))

    @property
    def binds(self) -> Constraint:
        return self.best.binds

    @property
    def episodes_to_fit(self) -> float | None:
        """What a model-based learner needs under the best color: see `Candidate`."""
        return self.best.episodes_to_fit

    @property
    def enough_episodes(self) -> float | None:
        return self.best.enough_episodes

    @property
    def budget(self) -> float | None:
        """The extra cost that was allowed, if it was bounded."""
        return self.constraints.budget

    @property
    def noise_free(self) -> float:
        return self.constraints.response.noise_free

    @property
    def beta_range(self) -> list[float]:
        return self.betas[[0, -1]].tolist()

    @property
    def dimensions(self) -> int:
        return len(self.constraints.response.entries)

    @property
    def plant_sigma(self) -> Array:
        """σ in the plant's action units, (m,)."""
        return self.best.noise.amplitude(self._problem)

    @property
    def range_share(self) -> Array:
        """`plant_sigma` as a share of half the action range, or NaN where there is none."""
        half = np.ptp(self._problem.box[..., self._problem.states :], axis=0).min(axis=0) / 2
        return self.plant_sigma / np.where(np.isfinite(half), half, np.nan)

    @cached_property
    def rivals(self) -> dict[str, Candidate]:
        """White, pink and Ornstein–Uhlenbeck noise under the same constraints."""
        pink = self.best.compared.with_fields(beta=1.0, sigma=1.0)
        searched = dict(zip(self.betas, self.curve, strict=True))
        return {
            "white": self.constraints.candidate(WhiteNoise()),
            "pink": searched.get(1.0) or self.constraints.candidate(pink),
            "ou": self.constraints.candidate(OUNoise()),
        }

    @property
    def margins(self) -> dict[str, float]:
        """The best coverage less each rival's. It is negative where the rival covers more."""
        return {name: self.best.coverage - rival.coverage for name, rival in self.rivals.items()}

    def spread_ratio(self, margin: float) -> float:
        """A margin as a ratio of standard deviations, the geometric mean over directions."""
        return spread_ratio(margin, self.dimensions)

    @cached_property
    def beta_by_length(self) -> dict[int, float]:
        """The best β for this buffer, and for shorter and longer ones that need no sampling."""
        betas, best = beta_grid(self.beta_range, LENGTH_POINTS), {self.length: self.beta}
        for length in tracked(set(_buffer_lengths(self._problem)) - {self.length}, "buffers"):
            search = _search_beta(self.constraints, betas, length, sample=False)
            best |= {} if search.best.is_sampled else {length: search.beta}
        return dict(sorted(best.items()))

    @cached_property
    def beta_by_cost(self) -> dict[str, float]:
        """The best β, roughly, under the default gain of each of some other costs, by their names.

        It is empty unless the cost had to be given. A gain that breaks the risk is left out.
        """
        if not self.task or self.task["peak_reward"] is not None or self.gain_source == GIVEN:
            return {}
        betas, best = beta_grid(self.beta_range, LENGTH_POINTS), {"as given": self.beta}
        for name, other in tracked(_other_costs(self._problem).items(), "costs"):
            with suppress(ValueError):
                constraints = Constraints(other, default_gain(other), *self.constraints.options)
                search = _search_beta(constraints, betas, self.length, sample=False)
                if search.best.is_sampled:  # the linear loop cannot tell
                    search = _search_beta(constraints, betas, self.length)
                best[name] = search.beta
        return best

    @cached_property
    def line(self) -> Line:
        """On a task, σ is a share of half its action range. Any other environment must be wide
        enough for the actions that were judged."""
        problem, sigma, scale = self._problem, float(self.noise.scale), self._problem.action_scale
        is_half_range = self.task and np.array_equal(scale, self.task["half_range"])
        return Line.of(
            self.beta,
            sigma if self.binds == "sigma" else rounded_down(sigma),
            self.length,
            problem.steps,
            fixed_sigma=True,
            horizon=int(problem.horizon),
            action_scale=None if is_half_range else _per_action(scale),
            action_limits=None if self.task else self._action_limits(),
            clips_once=self._needs_one_clip,
        )

    @property
    def pink_noise_rl(self) -> str | None:
        """Stable-Baselines3 adds noise to actions normalised to [−1, 1], so the line converts σ.

        β is a list because, given a single β, the library applies the first σ to every action.
        """
        sigma = [rounded_down(value, 5) for value in self.plant_sigma]
        if self._needs_one_clip:
            return None
        return (
            "from pink import ColoredActionNoise; "
            f"action_noise = ColoredActionNoise(beta={[self.beta] * len(sigma)}, "
            f"sigma={sigma} / ((env.action_space.high - env.action_space.low) / 2), "
            f"seq_len={self.length})"
        )

    def _action_limits(self) -> tuple[float | list[float], ...]:
        """The problem's widest or, where it has none, how far the actions go."""
        low, high = self._problem.box[..., self._problem.states :]
        sides = np.array([low.min(axis=0), high.max(axis=0)])
        if np.isinf(sides).any():
            reach = action_reach(self._problem.system, self.constraints.response.K, self.noise)
            reach = np.outer([-1, 1], [float(f"{each:.2g}") for each in reach])
            sides = np.where(np.isinf(sides), reach, sides)
        return tuple(_per_action([rounded_down(limit) for limit in side]) for side in sides)

    @property
    def _needs_one_clip(self) -> bool:
        return self._problem.clips_once and bool(np.isfinite(self._problem.action_limits).any())

    @property
    def _problem(self) -> Problem:
        return self.constraints.response.problem


def recommend(
    problem: Problem,
    K: ArrayLike | None = None,
    budget: float | str | None = None,
    beta_range: Sequence[float] = (0.0, 2.0),
    of: Space = "states",
    part: Part = "noise",
    length: int | None = None,
    risk: float | None = None,
    sigma: float | None = None,
    *,
    source: str | None = None,
    task: Mapping[str, Any] | None = None,
) -> Recommendation:
    """argmax over β and σ of `coverage`, where the excess ≤ `budget` and the risk ≤ `risk`.

    `pinklqr.recommend` describes the arguments. `source` says where K is from, if it is given.
    """
    gain = default_gain(problem) if K is None else K
    constraints = Constraints(problem, gain, of, part, budget, risk, sigma)
    advice = _recommend_within(constraints, beta_range, length)
    return replace(advice, gain_source=source or gain_source(problem, K), task=task)


def after_validation(advice: Recommendation, validation: Validation) -> Recommendation:
    """The recommendation with every σ lowered to the share that validation rollouts bore."""
    if validation.share < 1:
        constraints = copy(advice.constraints)
        constraints.share = validation.share
        lowered = _recommend_within(constraints, advice.beta_range, advice.length)
        advice = replace(lowered, gain_source=advice.gain_source, task=advice.task)
    return replace(advice, trial=validation)


def _recommend_within(
    constraints: Constraints, beta_range: Sequence[float], length: int | None
) -> Recommendation:
    problem, K = constraints.response.problem, constraints.response.K
    grid = beta_grid(beta_range, RISK_POINTS if constraints.risk else SEARCH_POINTS)
    beta, best, by_beta = _search_beta(constraints, grid, length)
    betas, curve = np.array(list(by_beta)), list(by_beta.values())

    allowed = np.flatnonzero([point.is_allowed for point in curve])
    coverages = np.array([point.coverage for point in curve])
    dimensions = len(constraints.response.entries)
    tied = np.ptp([best.coverage, *coverages]) < 2 * dimensions * np.log1p(TIE)
    sufficient_beta, sufficient = beta, best
    if len(allowed):
        benefit = coverages[allowed] - coverages[allowed].min()
        enough = allowed[0 if tied else np.argmax(benefit >= MOST * benefit.max())]
        sufficient_beta, sufficient = float(betas[enough]), curve[enough]
    return Recommendation(
        beta=beta,
        best=best,
        outcome="tie" if tied else "edge" if beta in betas[[0, -1]] else "interior",
        sufficient_beta=sufficient_beta,
        sufficient=sufficient,
        betas=betas,
        curve=curve,
        length=length or problem.steps,
        spectral_radius=loop_radius(problem.system, K),
        constraints=constraints,
    )


def _search_beta(
    constraints: Constraints, grid: Array, length: int | None, sample: bool = True
) -> _BetaSearch:
    """The β that covers most, from five colors and then the grid between them.

    Sampling is slow, so the grid is filled in only between colors that need none.
    """

    @cache
    def colored(beta: float) -> Candidate:
        return constraints.candidate(ColoredNoise(float(beta), length=length, run_on=True), sample)

    quarter = len(grid) // 4
    betas = {*grid[::quarter]}
    for first in tracked(range(0, len(grid) - 1, quarter), "colors"):
        if not (colored(grid[first]).is_sampled or colored(grid[first + quarter]).is_sampled):
            betas.update(grid[first : first + quarter])
    floor = min(colored(beta).coverage for beta in betas) - 1

    def score(beta: float) -> float:
        candidate = colored(beta)
        return candidate.coverage if candidate.is_allowed else floor - candidate.overrun

    searched = np.array(sorted(betas))
    scores = np.array(list(map(score, searched)))
    top = int(np.argmax(scores))
    near = searched[max(top - 1, 0) : top + 2]
    if any(colored(beta).is_sampled for beta in near):
        betas.update(((near + searched[top]) / 2).round(12))
        beta = float(max(sorted(betas), key=score))
    else:
        beta = best_beta(score, searched, scores)
    return _BetaSearch(beta, colored(beta), {b: colored(b) for b in sorted(betas)})


def _per_action(values: ArrayLike) -> float | list[float]:
    """One number if all actions share it, and otherwise a list."""
    each = [float(f"{value:.12g}") for value in np.ravel(values)]
    return each[0] if len(set(each)) == 1 else each


def _other_costs(problem: Problem) -> dict[str, Problem]:
    """With a smaller and a larger R, and with more weight on each of a few evenly spaced states."""
    (n, m), costs = problem.H.shape, {}
    changes = {f"R × {f:g}": np.append(np.ones(n), [f] * m) for f in (1 / COST_FACTOR, COST_FACTOR)}
    for i in np.linspace(0, problem.plant_states - 1, MOST_WEIGHTS).round().astype(int):
        changes[f"state {i + 1} × {COST_FACTOR}"] = np.where(np.arange(n + m) == i, COST_FACTOR, 1)
    for name, factors in changes.items():
        W = problem.joint_weight * np.sqrt(np.outer(factors, factors))
        costs[name] = problem.but(Q=W[:n, :n], R=W[n:, n:], N=W[:n, n:])
    return costs


def _buffer_lengths(problem: Problem) -> list[int]:
    """Near each of LENGTH_RATIOS, the buffer that an episode enters at the fewest offsets."""

    def offsets(length: int) -> int:
        return min(length, problem.steps) // gcd(length, problem.steps)

    lengths = []
    for target in np.multiply(LENGTH_RATIOS, problem.steps).round().astype(int).tolist():
        near = range(max(target - min(target // 4, 500), 1), target + min(target // 4, 500) + 1)
        lengths.append(min(near, key=lambda n: (offsets(n), abs(n - target)), default=0))
    most = MOST_OFFSETS if problem.has_limits else np.inf
    return [n for n in lengths if 4 <= n <= limits.NOISE_LENGTH // 10 and offsets(n) <= most]
