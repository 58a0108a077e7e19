"""One noise for all systems: the color, and the free spectrum, with the best worst efficiency."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr.datasets import AXES, Dataset, as_dataset, stored_problem, variable
from pinklqr.evidence.findings import Finding, agrees, is_lowest
from pinklqr.evidence.plain.scheme import Scheme
from pinklqr.evidence.result import Evidence, spread_evenly
from pinklqr.evidence.volumes import efficiency, promise
from pinklqr.experiments._base import Experiment, Result
from pinklqr.experiments._plant import Plants
from pinklqr.noise import noise_settings
from pinklqr.optimise.robust import robust_noise
from pinklqr.settings.system import Shared, System
from pinklqr.settings.values import count
from pinklqr.sizes import Size


class Robust(Experiment):
    """It runs on the results of `best_spectrum`, with that section's systems, `of` and range."""

    figures = ("efficiency_over_beta",)

    length: Annotated[int, count(2, limits.NOISE_LENGTH)] | None = Field(
        default=None, description="Of the color's buffer; the longest episode by default."
    )

    def steps(
        self, top: Shared, seed: int, systems: Mapping[str, System], plants: Plants
    ) -> Iterator[Result]:
        if not (each := dict(top)["best_spectrum"]).enabled:
            yield from each.steps(top, seed, systems, plants)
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

    @staticmethod
    def audit(found: Evidence) -> Iterator[Finding]:
        results = {(d.attrs["experiment"], d.attrs.get("system")): d for d in found.study}
        color, spectrum = (json.loads(found.attrs[name]) for name in ("noise", "spectrum"))
        betas, curves, worst = found["beta"], found["curves"], found["worst"]
        yield agrees("best_beta against its settings", found["best_beta"], color["beta"], 1)
        yield agrees("power against its settings", found["power"], np.ravel(spectrum["power"]))
        yield agrees("worst against the curves", worst, curves.min(axis=0))
        yield is_lowest("best_beta against every beta", worst.max(), found["efficiency"].min())
        step, peaks = betas[1] - betas[0], betas[curves.argmax(axis=1)]
        near = np.clip(found["own_beta"], peaks - step, peaks + step)
        yield agrees("own_beta against the curves", found["own_beta"], near, 1)

        ratios = found["spectrum_efficiency"] / found["spectrum_efficiency"].min()
        gained, paid = np.zeros((2, len(found["power"])))
        for i, name in enumerate(found["system"]):
            own = replace(found, dataset=results["best_spectrum", name])
            colored, free = (Scheme(settings, own.plant.steps) for settings in (color, spectrum))
            some = spread_evenly(len(betas), 3)
            stored = [found["efficiency"][i], found["spectrum_efficiency"][i], *curves[i, some]]
            schemes = [colored, free, *(colored.but(beta=beta) for beta in betas[some])]
            again = [efficiency(own, scheme) for scheme in schemes]
            yield agrees(f"{name}: efficiencies against the plain recursion", stored, again, 1)
            gains, costs = (part.sum(axis=1) for part in promise(own, free))
            gained += found["weights"][i] * ratios[i] * gains
            paid += found["weights"][i] * costs
        yield agrees(
            "gap against every sinusoid, stepped", 1 + found["gap"], np.max(gained / paid), 100
        )
