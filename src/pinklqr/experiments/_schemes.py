"""Experiments that set several exploration schemes side by side."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from pinklqr.exact.families import evaluator
from pinklqr.experiments._base import SystemExperiment, error_prefix
from pinklqr.experiments._sizes import Size, gain_seconds, working_mb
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
    """Each scheme is laid over the section's noise."""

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
        return self.but(schemes={name: own.over(base) for name, own in schemes.items()}, noise=None)

    def within_limits(self, section: Self, built: Self) -> Self:
        """The schemes that have no σ get the same one."""
        schemes = self.schemes or {}
        open_ = {name: keys for name, keys in schemes.items() if "sigma" not in keys.given()}
        sigma = built.bearable_factor(built.named_noises[name] for name in open_)
        scaled = {name: noise_keys(**keys.given(), sigma=sigma) for name, keys in open_.items()}
        return self.but(schemes=schemes | scaled)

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
        pass

    def size(self) -> Size:
        seconds = 2 * sum(gain_seconds(self.problem, noise) for noise in self.noise_models())
        return Size(seconds, working_mb(self.problem, self.noise_models()))


class MatchedComparison(SchemeComparison):
    """Schemes that are scaled to be like for like, so that none inherits a σ."""

    ignores: ClassVar[tuple[str, ...]] = ("noise",)
    usual_schemes: ClassVar[dict[str, NoiseKeys]] = ADDITIVE | EACH_STEP

    def default_schemes(self) -> dict[str, NoiseKeys]:
        """Parameter noise needs a start other than zero to act on."""
        start = [part for part in (self.s0_mean, self.s0_cov) if part is not None]
        moving = not start or any(map(np.any, start))
        return {
            k: v
            for k, v in self.usual_schemes.items()
            if moving or v.given()["kind"] != "parameter"
        }

    def within_limits(self, section: Self, built: Self) -> Self:
        return self

    def check_scheme(self, noise: Noise) -> None:
        evaluator(self.problem, noise).require_effect()
