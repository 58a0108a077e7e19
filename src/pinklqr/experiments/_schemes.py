"""Experiments that set several exploration schemes side by side."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from pinklqr.exact.families import evaluator
from pinklqr.experiments._base import SystemExperiment, error_prefix
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import MOST_PANELS
from pinklqr.noise import Noise
from pinklqr.study.noise import NoiseKeys, NoiseSettings, noise_keys
from pinklqr.study.values import Label

COLORS = {f"β = {beta}": noise_keys(beta=float(beta)) for beta in (0, 1, 2)}
ADDITIVE = {
    "white": noise_keys("white"),
    "pink": COLORS["β = 1"],
    "red": COLORS["β = 2"],
    "Ornstein–Uhlenbeck": noise_keys("ou"),
}
EACH_STEP = {"parameter, every step": noise_keys("parameter", resample_every=1)}


class SchemeComparison(SystemExperiment):
    """An experiment on named noises. What a scheme leaves out comes from the section's noise."""

    schemes: dict[Label, NoiseSettings] | None = Field(
        default=None,
        min_length=1,
        max_length=MOST_PANELS,
        description="The noises to compare, by name.",
    )

    def default_schemes(self) -> dict[str, NoiseKeys]:
        """The study's own noise if it is not colored, and three colors."""
        assert self.noise
        kind = self.noise.given()["kind"]
        return ({} if kind == "colored" else {kind: self.noise}) | COLORS

    def with_defaults(self) -> Self:
        base, schemes = self.noise or noise_keys(), self.schemes or self.default_schemes()
        return self.but(schemes={k: keys.over(base) for k, keys in schemes.items()}, noise=None)

    def with_safe_sigma(self, section: Self) -> Self:
        """The schemes that have no σ all get the same one."""
        schemes = self.schemes or {}
        unset = [name for name, keys in schemes.items() if "sigma" not in keys.given()]
        sigma = self.safe_factor(self.named_noises[name] for name in unset)
        return self.but(schemes=schemes | {name: schemes[name].with_sigma(sigma) for name in unset})

    @cached_property
    def named_noises(self) -> dict[str, Noise]:
        return {name: keys.build() for name, keys in (self.schemes or {}).items()}

    def noise_models(self) -> list[Noise]:
        return list(self.named_noises.values())

    def check(self) -> None:
        super().check()
        for name, noise in self.named_noises.items():
            with error_prefix(f"schemes.{name}"):
                self.check_scheme(noise)

    def check_scheme(self, noise: Noise) -> None:
        """Raise ValueError for a noise that the experiment cannot take."""

    def workload(self) -> Workload:
        return Workload(searches=2 * len(self.named_noises))


class MatchedComparison(SchemeComparison):
    """A comparison that scales its schemes to equal power, cost or risk, so none inherits a σ."""

    ignores: ClassVar[tuple[str, ...]] = ("noise",)
    usual_schemes: ClassVar[dict[str, NoiseKeys]] = ADDITIVE | EACH_STEP

    def default_schemes(self) -> dict[str, NoiseKeys]:
        """The `usual_schemes`, less parameter noise if it has only a state of zero to act on."""
        start = [moment for moment in (self.s0_mean, self.s0_cov) if moment is not None]
        starts_at_zero = start and not any(map(np.any, start))
        return {
            name: keys
            for name, keys in self.usual_schemes.items()
            if not (starts_at_zero and keys.given()["kind"] == "parameter")
        }

    def with_safe_sigma(self, section: Self) -> Self:
        return self

    def check_scheme(self, noise: Noise) -> None:
        evaluator(self.problem.system, noise).require_effect()
