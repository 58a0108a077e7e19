"""Which color covers most on a task, at one σ or within an allowance, by measuring episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, Indices, mean_and_error
from pinklqr.answers.line import TIE
from pinklqr.measuring import coverage
from pinklqr.measuring.allowance import (
    HIGHEST_SIGMA,
    LOWEST_SIGMA,
    Allowance,
    SigmaFit,
    Usage,
    confirmable_usage,
    dispersion,
    fit_sigma,
)
from pinklqr.measuring.measure import Measurement, measure_each
from pinklqr.measuring.sampler import NO_NOISE, Sampler
from pinklqr.noise import ColoredNoise

SIGNIFICANCE = 2.5  # standard errors: with four rivals, chance passes it in about 1 run of 30
FIRST_SIGMA, BRACKET_ROUNDS = 0.1, 8
CONFIRMATIONS, BACKOFF = 6, 0.9


class Estimate(NamedTuple):
    """The coverage at `sigma`, as the jackknife's pseudo-values, and any further error in it."""

    sigma: float
    coverage: Array
    further_error: float
    runs: Measurement  # at that σ, or near it

    def less(self, other: Estimate) -> tuple[float, float]:
        """The difference in coverage, and its standard error."""
        difference, error = mean_and_error(self.coverage - other.coverage)
        further = 0 if self is other else np.hypot(self.further_error, other.further_error)
        return float(difference), float(np.hypot(error, further))


@dataclass(frozen=True)
class Comparison:
    """The colors' coverages on the same resets, and on these entries of the observation."""

    estimates: Mapping[float, Estimate]
    entries: Indices

    @classmethod
    def of(cls, measured: Mapping[float, Measurement]) -> Comparison:
        first, moments = next(iter(measured.values())), [r.moments for r in measured.values()]
        entries = coverage.shared_entries(moments, first.origin, first.task)
        estimates = {
            beta: Estimate(float(r.noise.scale), coverage.pseudo_values(r.moments, entries), 0, r)
            for beta, r in measured.items()
        }
        return cls(estimates, entries)

    @property
    def dimensions(self) -> int:
        return len(self.entries)

    @property
    def ranking(self) -> list[float]:
        return sorted(self.estimates, key=lambda beta: -self.estimates[beta].coverage.mean())

    def beats(self, beta: float, other: float, significance: float = SIGNIFICANCE) -> bool:
        difference, error = self.estimates[beta].less(self.estimates[other])
        return bool(difference > max(significance * error, 2 * self.dimensions * np.log1p(TIE)))

    def best_among(self, betas: Sequence[float]) -> list[float]:
        """Those that no other of them clearly beats, with the nearest to pink first."""
        tied = [beta for beta in betas if not any(self.beats(other, beta) for other in betas)]
        return sorted(tied, key=lambda beta: (abs(beta - 1), self.ranking.index(beta)))


class Search:
    """Rounds of fresh episodes, each on resets of its own."""

    def __init__(self, sampler: Sampler, length: int | None, seed: int) -> None:
        self.sampler, self.seed, self.rounds_run = sampler, seed, 0
        self.pink = ColoredNoise(length=length or sampler.episode.steps, run_on=True)

    def next_seed(self) -> list[int]:
        self.rounds_run += 1
        return [self.seed, self.rounds_run]

    def round(
        self, sigmas: Mapping[float, float], episodes: int, clips_once: bool = False
    ) -> tuple[dict[float, Measurement], Measurement | None]:
        """Each color at its σ and, if there is a policy, that policy without noise."""
        noises = [self.pink.with_fields(beta=beta, sigma=sigma) for beta, sigma in sigmas.items()]
        noise_free = [NO_NOISE] if self.sampler.policy else []
        runs = measure_each(
            self.sampler, [*noises, *noise_free], episodes, self.next_seed(), clips_once=clips_once
        )
        return dict(zip(sigmas, runs, strict=False)), runs[-1] if noise_free else None


class Confirmation(NamedTuple):
    """Episodes that played no part in the choice, and how much of the allowance they used."""

    runs: Measurement
    noise_free: Measurement
    usage: dict[str, Usage]

    @property
    def is_allowed(self) -> bool:
        return all(usage.upper_bound <= 1 for usage in self.usage.values())


class BudgetedSearch:
    """Successive halving over the colors, while each one's σ is fitted to the allowance.

    The color nearest to pink stays to the end, since it wins any tie.
    """

    def __init__(self, search: Search, allowance: Allowance, episodes: int | None) -> None:
        self.search, self.allowance, self.given_episodes = search, allowance, episodes
        self.episodes = allowance.confirming_episodes(episodes)
        self.history: dict[float, list[dict[str, Usage]]] = {}

    def compare(self, betas: Sequence[float]) -> list[Comparison]:
        """The rounds that compare colors: first all, and then those that lead."""
        default = min(betas, key=lambda beta: abs(beta - 1))
        sigma = FIRST_SIGMA
        for _ in range(BRACKET_ROUNDS):
            self.run({default: sigma}, 1 / 32)
            sigma, last = self.fit(default)[0].sigma, sigma
            if abs(np.log(sigma / last)) < np.log(1.5):
                break
        self.run(dict.fromkeys(betas, sigma), 1 / 16)
        comparisons = []
        for share, most_rivals in (1 / 8, 2), (1 / 4, 1), (1 / 2, 0):
            sigmas = {beta: self.fit(beta)[0].sigma for beta in betas}
            comparisons.append(latest := self._at_fitted_sigmas(*self.run(sigmas, share)))
            rivals = [beta for beta in latest.ranking if latest.beats(beta, default, 0.5)]
            betas = [default, *rivals[:most_rivals]]
        return comparisons

    def confirm(self, beta: float) -> Confirmation:
        """At the fitted σ or, while fresh episodes leave the allowance in doubt, at a lower one."""
        sigma = HIGHEST_SIGMA / BACKOFF
        for _ in range(CONFIRMATIONS):
            sigma = min(self.fit(beta)[0].sigma, BACKOFF * sigma)
            confirmation = self.fresh_episodes(beta, float(f"{sigma:.2g}"))
            if confirmation.is_allowed:
                return confirmation
            if sigma <= LOWEST_SIGMA:
                break
        raise ValueError(
            f"Even at σ = {sigma:.2g}, {len(confirmation.runs.returns):,} episodes cannot confirm "
            "that the noise keeps to its budget and risk. Raise those, or the episodes."
        )

    def fresh_episodes(self, beta: float, sigma: float) -> Confirmation:
        """If the policy passes its bounds, and nothing tells whether its algorithm clips it before
        the noise is added, the worse of the two ways counts."""

        def confirmation(clips_once: bool) -> Confirmation:
            measured, noise_free = self.run({beta: sigma}, 1, clips_once)
            return Confirmation(measured[beta], noise_free, self.history[beta].pop())

        sampler, tried = self.search.sampler, [confirmation(False)]
        if sampler.policy_saturated and sampler.policy and sampler.policy.clips_once is None:
            tried.append(confirmation(True))
        worse = max(tried, key=lambda one: max(usage.upper_bound for usage in one.usage.values()))
        self.history[beta].append(worse.usage)
        return worse

    def run(
        self, sigmas: Mapping[float, float], share: float, clips_once: bool = False
    ) -> tuple[dict[float, Measurement], Measurement]:
        """A round with this share of a confirmation's episodes."""
        episodes = max(ceil(share * self.episodes), 8)
        measured, noise_free = self.search.round(sigmas, episodes, clips_once)
        assert noise_free
        for runs in measured.values():
            self.allowance.note_failures(runs, noise_free)
        self.episodes = self.allowance.confirming_episodes(self.given_episodes)
        for beta, runs in measured.items():
            self.history.setdefault(beta, []).append(self.allowance.usage(runs, noise_free))
        return measured, noise_free

    def fit(self, beta: float) -> tuple[SigmaFit, str]:
        """The largest σ that a confirmation will likely pass, and the constraint that binds."""
        fits = []
        for name, worst in self.allowance.worst.items():
            scatter = dispersion([r[name] for rounds in self.history.values() for r in rounds])
            target = confirmable_usage(scatter, worst, self.episodes)
            fits.append((fit_sigma([r[name] for r in self.history[beta]], target, scatter), name))
        fit, binds = min(fits)
        return fit, "action range" if fit.sigma == HIGHEST_SIGMA else binds

    def _at_fitted_sigmas(
        self, measured: Mapping[float, Measurement], noise_free: Measurement
    ) -> Comparison:
        """Each coverage C is moved to its color's fitted σ, as if variances were v₀ + c σ²:

        dC / d log σ = 2n (1 − exp(−(C − C₀) / n))        C₀ is the coverage without noise
        """
        comparison, estimates = Comparison.of(measured), {}
        still = coverage.covariance(noise_free.moments.sum(axis=0), comparison.entries)
        n, without_noise = comparison.dimensions, np.linalg.slogdet(still).logabsdet
        for beta, (sigma, values, _, runs) in comparison.estimates.items():
            fit, binds = self.fit(beta)
            slope = -2 * n * np.expm1(min(without_noise - values.mean(), 0) / n)
            moved, error = values + slope * np.log(fit.sigma / sigma), slope * fit.log_error
            estimates[beta] = Estimate(fit.sigma, moved, error * (binds != "action range"), runs)
        return Comparison(estimates, comparison.entries)
