"""The distribution of one episode's cost, with its exact mean and standard deviation."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.cost_variance import cost_std, sample_size
from pinklqr.exact.families import evaluator
from pinklqr.experiments._datasets import Result, scheme_axis, variable
from pinklqr.experiments._schemes import SchemeComparison
from pinklqr.experiments._sizes import Workload
from pinklqr.noise import Noise
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import simulate
from pinklqr.study.values import Episodes, Number

BINS = 80

Probability = Annotated[Number, Field(ge=0.5, le=0.999999)]


class Spread(SchemeComparison):
    """What a scheme leaves out comes from `noise`."""

    draws_at_random = True
    figures = ("cost_spread",)

    episodes: Episodes = Field(default=50_000, description="Simulated under each scheme.")
    confidence: Probability = Field(
        default=0.95, description="The confidence level of the test that tells two schemes apart."
    )
    power: Probability = Field(default=0.8, description="The power of that test.")

    def check(self) -> None:
        episodes = len(self.noise_models()) * self.episodes
        limits.require("schemes × episodes", episodes, limits.STORED_NUMBERS / 5)
        super().check()

    def check_scheme(self, noise: Noise) -> None:
        evaluator(self.problem.system, noise).require_variance()

    def workload(self) -> Workload:
        count = len(self.named_noises)
        episodes = count * self.episodes
        return Workload(variances=count, episodes=episodes, stored_numbers=episodes)

    def compute(self) -> Result:
        problem, K, episodes = self.problem, self.gain, self.episodes
        noises = self.noise_models()
        means = [cost_or_estimate(problem, K, noise).total for noise in noises]
        stds = [cost_std(problem, K, noise) for noise in noises]
        samples = np.array(
            [simulate(problem, K, n, episodes, self.seed_for(n), keep=0).costs for n in noises]
        )
        edges = np.histogram_bin_edges(
            [samples.min(), np.quantile(samples, 0.995, axis=1).max()], BINS
        )
        density = [np.histogram(costs, edges)[0] / episodes / np.diff(edges) for costs in samples]
        squares = (samples - samples.mean(axis=1, keepdims=True)) ** 2
        pairs = list(zip(means, stds, strict=True))
        needed = [
            [sample_size([a, b], [s, t], self.confidence, self.power) for b, t in pairs]
            for a, s in pairs
        ]
        trusted = [
            evaluator(problem.system, noise).trusts(K, Sample.of(costs))
            for noise, costs in zip(noises, samples, strict=True)
        ]
        root, per_scheme = np.sqrt(episodes), partial(variable, "scheme")
        # The histogram holds whatever the tail is, but these moments do not.
        samples[~np.array(trusted)] = squares[~np.array(trusted)] = np.nan
        variables = scheme_axis(self.named_noises) | {
            "cost": per_scheme(means, "exact expected cost"),
            "cost_std": per_scheme(stds, "exact standard deviation of the cost"),
            "episodes_needed": variable(
                "scheme other_scheme",
                np.array(needed, dtype=float),
                "episodes of each to tell two schemes apart; infinite for equal costs",
            ),
            "other_scheme": variable("other_scheme", [*self.named_noises], "scheme compared with"),
            "edges": variable("edge", edges, "edges of the histogram's bins"),
            "density": variable("scheme bin", density, "sampled probability density of the cost"),
            "sample_mean": per_scheme(samples.mean(axis=1), "sample mean of the cost"),
            "standard_error": per_scheme(samples.std(axis=1, ddof=1) / root, "its error"),
            "sample_variance": per_scheme(samples.var(axis=1, ddof=1), "variance of the sample"),
            "variance_error": per_scheme(squares.std(axis=1, ddof=1) / root, "its error"),
            "trustworthy": per_scheme(trusted, "false where those are missing: sampling fails"),
        }
        test = {"episodes": episodes, "confidence": self.confidence, "power": self.power}
        return self.result("The distribution of the cost", variables, **test)
