"""Coverage, the log-determinant of the covariance, against its extra cost, for each scheme."""

import numpy as np

from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.coverage import (
    SPACES,
    Part,
    SingularCovariance,
    log_determinant,
    mean_covariance,
)
from pinklqr.exact.families import evaluator
from pinklqr.exact.scaling import scale_to_cost
from pinklqr.experiments._datasets import Result, scheme_axis, variable
from pinklqr.experiments._schemes import MatchedComparison
from pinklqr.model.basis import closed_loop
from pinklqr.noise import Noise, WhiteNoise

SHARES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0])  # of the noise-free cost
PARTS: tuple[Part, ...] = ("noise", "whole")


class Coverage(MatchedComparison):
    """Each scheme stands alone, and takes nothing from `noise`."""

    figures = ("coverage_per_cost",)

    def check_scheme(self, noise: Noise) -> None:
        super().check_scheme(noise)
        evaluator(self.problem.system, noise).require_exact("Coverage")

    def compute(self) -> Result:
        problem, K = self.problem, self.gain
        noise_free = cost_or_estimate(problem, K, WhiteNoise(0.0)).noise_free
        excess = SHARES * (noise_free or 1.0)
        coverage = np.full((len(self.named_noises), len(excess), 2, 2), np.nan)
        factors = np.empty(coverage.shape[:2])
        loop, messages = closed_loop(problem.system, K), set()
        for i, noise in enumerate(self.named_noises.values()):
            for j, extra in enumerate(excess):
                scaled = scale_to_cost(problem, K, noise, extra)
                factors[i, j] = scaled.scale.max() / noise.scale.max()
                for k, part in enumerate(PARTS):
                    joint = mean_covariance(problem.system, loop, scaled, part)
                    for space, of in enumerate(SPACES):
                        try:
                            coverage[i, j, k, space] = log_determinant(problem, K, joint, of)
                        except SingularCovariance as error:
                            messages.add(str(error))

        dims = "scheme excess part space"
        variables = scheme_axis(self.named_noises) | {
            "excess": variable("excess", excess, "extra expected cost"),
            "part": variable("part", PARTS, "the part that the noise drives, or the whole"),
            "space": variable("space", SPACES, "what is covered"),
            "noise_free": variable("", noise_free, "expected cost without noise"),
            "sigma_factor": variable(
                "scheme excess", factors, "factor on sigma that costs this much"
            ),
            "coverage": variable(dims, coverage, "log det of the time-averaged covariance"),
            "singular": variable(dims, np.isnan(coverage), "true where coverage has no value"),
        }
        return self.result(
            "Coverage against extra cost", variables, message=" ".join(sorted(messages))
        )
