"""Coverage against the extra cost paid for it, one curve per scheme."""

from collections.abc import Iterator

import numpy as np

from pinklqr.datasets import Dataset, scheme_axis, variable
from pinklqr.evidence.findings import Finding, agrees
from pinklqr.evidence.result import Evidence
from pinklqr.evidence.volumes import exact_coverage, simulated_coverage
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.exploration import Part, SingularCovariance, Space, log_volume, mean_covariance
from pinklqr.exact.families import evaluator
from pinklqr.exact.scaling import scale_to_cost
from pinklqr.experiments._schemes import Scaled
from pinklqr.model.basis import closed_loop
from pinklqr.noise import Noise, WhiteNoise

SHARES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0])  # of the noise-free cost
PARTS: tuple[Part, ...] = ("noise", "whole")
SPACES: tuple[Space, ...] = ("states", "states_and_actions")


class Coverage(Scaled):
    figures = ("coverage_per_cost",)

    def check_scheme(self, noise: Noise) -> None:
        super().check_scheme(noise)
        evaluator(self.problem, noise).require_exact("Coverage")

    def run(self) -> Dataset:
        problem, K = self.problem, self.gain
        noise_free = cost_or_estimate(problem, K, WhiteNoise(0.0)).noise_free
        excess = SHARES * (noise_free or 1.0)
        values = np.full((len(self.named_models), len(excess), 2, 2), np.nan)
        factors = np.empty(values.shape[:2])
        loop, messages = closed_loop(problem, K), set()
        for i, noise in enumerate(self.named_models.values()):
            for j, extra in enumerate(excess):
                scaled = scale_to_cost(problem, K, noise, extra)
                factors[i, j] = scaled.scale.max() / noise.scale.max()
                for k, part in enumerate(PARTS):
                    joint = mean_covariance(problem, loop, scaled, part)
                    for space, of in enumerate(SPACES):
                        try:
                            values[i, j, k, space] = log_volume(problem, K, joint, of)
                        except SingularCovariance as error:
                            messages.add(str(error))

        dims = "scheme excess part space"
        variables = scheme_axis(self.named_models) | {
            "excess": variable("excess", excess, "extra expected cost"),
            "part": variable("part", PARTS, "the part that the noise drives, or the whole"),
            "space": variable("space", SPACES, "what is covered"),
            "noise_free": variable("", noise_free, "expected cost without noise"),
            "sigma_factor": variable(
                "scheme excess", factors, "factor on sigma that costs this much"
            ),
            "coverage": variable(dims, values, "log det of the time-averaged covariance"),
            "singular": variable(dims, np.isnan(values), "true where coverage has no value"),
        }
        return self.dataset(
            "Coverage against extra cost", variables, message=" ".join(sorted(messages))
        )

    @staticmethod
    def audit(found: Evidence) -> Iterator[Finding]:
        quiet = found.exact(found["K"], found.quiet)["cost"]
        yield agrees("noise-free cost against the plain recursion", found["noise_free"], quiet)
        measures = [(str(part), str(space)) for part in found["part"] for space in found["space"]]
        levels = len(found["excess"])
        for i, name, scheme in found.schemes():
            stored = dict(zip(measures, found["coverage"][i].reshape(levels, -1).T, strict=True))
            factors = found["sigma_factor"][i]
            yield from exact_coverage(found, name, scheme, factors, found["excess"], stored)
            for level in [levels // 2] if scheme.is_additive else [0, levels // 2]:
                at_level = {measure: values[level] for measure, values in stored.items()}
                label, excess = f"{name} at {found['excess'][level]:.4g}", found["excess"][level]
                yield from simulated_coverage(
                    found, label, scheme.scaled(factors[level]), excess, at_level
                )
