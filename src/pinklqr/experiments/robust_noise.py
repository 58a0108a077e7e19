"""One noise for all systems: the color, and the free spectrum, with the best worst efficiency."""

import json
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr.design.robust import robust_noise
from pinklqr.experiments._base import Experiment
from pinklqr.experiments._datasets import AXES, as_dataset, variable
from pinklqr.experiments._sizes import Size
from pinklqr.experiments._system import SystemBuilder
from pinklqr.io.results import Dataset, stored_problem
from pinklqr.noise import noise_settings
from pinklqr.study.schema import TopLevel
from pinklqr.study.values import count


class Robust(Experiment):
    """It runs on the results of `best_spectrum`, with that section's systems, `of` and range."""

    figures = ("efficiency_over_beta",)

    length: Annotated[int, count(2, limits.NOISE_LENGTH)] | None = Field(
        default=None, description="Of the color's buffer; the longest episode by default."
    )

    def steps(self, study: TopLevel, plants: SystemBuilder) -> Iterator[Experiment]:
        if not (each := dict(study)["best_spectrum"]).enabled:
            yield from each.steps(study, plants)
        yield self

    def size(self) -> Size:
        return Size(30.0, 2000.0)

    def run(self) -> Dataset:
        each = self.stored("best_spectrum")
        problems, gains = list(map(stored_problem, each)), [d["K"].values for d in each]
        of, beta_range = each[0].attrs["of"], each[0]["beta"].values[[0, -1]].tolist()
        found = robust_noise(problems, gains, of, beta_range, self.length)
        frequency = np.fft.rfftfreq(max(problem.steps for problem in problems))
        variables = {
            "system": variable("system", [d.attrs["system"] for d in each], "name of the system"),
            "setting": variable("system", [d.attrs["setting"] for d in each], "its gain and start"),
            "loop": variable("system", [d.attrs["stability"] for d in each], "its stability"),
            "beta": variable("beta", found.betas, AXES["beta"]),
            "curves": variable("system beta", found.curves, "efficiency of each color"),
            "worst": variable("beta", found.curves.min(axis=0), "the least of those"),
            "own_beta": variable("system", found.own_betas, "each system's own best beta"),
            "best_beta": variable("", found.beta, "beta with the best worst case"),
            "efficiency": variable("system", found.efficiencies, "efficiency of that color"),
            "frequency": variable("frequency", frequency, "cycles per step"),
            "power": variable("frequency", np.ravel(found.spectrum.power), "best free spectrum"),
            "spectrum_efficiency": variable(
                "system", found.spectrum_efficiencies, "its efficiency"
            ),
            "gap": variable("", found.gap, "no spectrum's worst case is better by this share"),
            "weights": variable("system", found.weights, "multipliers in that certificate"),
        }
        noises = {"noise": found.noise, "spectrum": found.spectrum}
        attrs = {name: json.dumps(noise_settings(noise)) for name, noise in noises.items()}
        return as_dataset(variables, attrs | {"title": "One noise for all systems", "of": of})
