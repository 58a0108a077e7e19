"""One noise for all systems: the color, and the free spectrum, with the best worst efficiency."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr.design.robust import robust_noise
from pinklqr.exact.coverage import Space
from pinklqr.experiments._base import Experiment
from pinklqr.experiments._datasets import AXES, Result, variable
from pinklqr.experiments._sizes import Size
from pinklqr.experiments._system import SystemBuilder
from pinklqr.io.results import Dataset, space_attr, stored_problem, stored_space
from pinklqr.model.problem import Problem
from pinklqr.noise import noise_settings
from pinklqr.study.schema import TopLevel
from pinklqr.study.values import count


class Robust(Experiment):
    """It runs `best_spectrum`, and takes that section's systems and keys."""

    figures = ("efficiency_over_beta",)

    length: Annotated[int, count(2, limits.NOISE_LENGTH)] | None = Field(
        default=None, description="Samples in the color's buffer. Default: the longest episode."
    )

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        if not (spectra := dict(study)["best_spectrum"]).enabled:
            yield from spectra.steps(study, build)
        if spectra.with_models(study, spectra.systems or study.systems):
            yield self

    def size(self) -> Size:
        return Size(30.0, 2000.0)

    def compute(self) -> Result:
        spectra = self.inputs_from("best_spectrum")
        of = stored_space(spectra[0].attrs["of"])
        beta_range = spectra[0]["beta"].values[[0, -1]].tolist()
        return self.across(list(map(stored_problem, spectra)), spectra, of, beta_range)

    def across(
        self,
        problems: Sequence[Problem],
        systems: Sequence[Result | Dataset],
        of: Space,
        beta_range: Sequence[float],
    ) -> Result:
        """`systems` holds a result on each problem, which gives its name and its gain."""
        gains = [np.asarray(system["K"]) for system in systems]
        robust = robust_noise(problems, gains, of, beta_range, self.length)
        frequency = np.fft.rfftfreq(max(problem.steps for problem in problems))
        per_system = partial(variable, "system")
        variables = {
            "system": per_system([s.attrs["system"] for s in systems], "name of the system"),
            "setting": per_system([s.attrs["setting"] for s in systems], "its gain and start"),
            "loop": per_system([s.attrs["stability"] for s in systems], "its stability"),
            "beta": variable("beta", robust.betas, AXES["beta"]),
            "curves": variable("system beta", robust.curves, "efficiency of each color"),
            "worst": variable("beta", robust.curves.min(axis=0), "the least of those"),
            "own_beta": per_system(robust.own_betas, "each system's own best beta"),
            "best_beta": variable("", robust.beta, "beta with the best worst case"),
            "buffer": variable("", robust.noise.length or 0, "samples in that color's buffer"),
            "efficiency": per_system(robust.efficiencies, "efficiency of that color"),
            "frequency": variable("frequency", frequency, "cycles per step"),
            "power": variable("frequency", np.ravel(robust.spectrum.power), "best free spectrum"),
            "spectrum_efficiency": per_system(robust.spectrum_efficiencies, "its efficiency"),
            "gap": variable("", robust.gap, "no spectrum's worst case is better by this share"),
            "weights": per_system(robust.weights, "multipliers in that certificate"),
        }
        noises = {"noise": robust.noise, "spectrum": robust.spectrum}
        attrs = {name: json.dumps(noise_settings(noise)) for name, noise in noises.items()}
        attrs |= {"title": "One noise for all systems", "of": space_attr(of)}
        return Result(variables, attrs)
