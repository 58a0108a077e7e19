"""The color that covers most within a budget, beside its rivals."""

import xarray as xr

from pinklqr.core.recommend import CAVEAT, recommend
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import AXES, described, for_case, scheme_axis, variable


def run(case: Case) -> xr.Dataset:
    found = recommend(case.problem, case.K, **case.recommend_options)
    candidates = {"best": found.best, "sufficient": found.sufficient, **found.rivals}
    chosen = candidates.values()
    margins = [found.best.coverage - candidate.coverage for candidate in chosen]
    variables = scheme_axis({name: c.noise for name, c in candidates.items()}) | {
        "beta": variable("beta", found.betas, AXES["beta"]),
        "curve": variable("beta", [c.coverage for c in found.curve], "coverage within the budget"),
        "curve_sigma": variable("beta", [c.sigma for c in found.curve], "sigma that spends it"),
        "best_beta": variable("", found.beta, "beta with the most coverage"),
        "sufficient_beta": variable(
            "", found.sufficient_beta, "least beta with 90% of the benefit"
        ),
        "sigma": variable("scheme", [c.sigma for c in chosen], "sigma that spends the budget"),
        "coverage": variable("scheme", [c.coverage for c in chosen], "coverage at that sigma"),
        "margin": variable("scheme", margins, "coverage of the best color less this one"),
        "budget": variable("", found.budget, "extra expected cost allowed"),
        "noise_free": variable("", found.noise_free, "expected cost without noise"),
    }
    dataset = described("Recommended noise", variables, case.problem, case.K).assign_attrs(
        outcome=found.outcome,
        budget=str(case["budget"]),
        of=case["of"],
        part=case["part"],
        pink_noise_rl=found.pink_noise_rl,
        caveat=CAVEAT,
    )
    return for_case(dataset, case)
