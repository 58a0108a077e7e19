"""The expected cost per step, split into its terms (Fig. 6)."""

from pinklqr.exact.cost import cost_or_estimate
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._datasets import time_axis, variable
from pinklqr.io.results import Dataset

TERMS = {
    "noise_free": "cost per step without noise, the paper's J_s0",
    "excess": "all that the noise adds per step",
    "direct": "E[eps' R eps] per step",
    "propagated": "E[x' W x] per step, x the part of the state that the noise drove",
    "cross": "-2 E[x' K' R eps] per step",
}


class CostSplit(SystemExperiment):
    on_by_default = True
    figures = ("fig6_cost_split",)

    def run(self) -> Dataset:
        cost = cost_or_estimate(self.problem, self.gain, self.noise_model)
        variables = {
            name: variable("t", values, TERMS[name]) for name, values in cost.terms.items()
        }
        variables |= {
            "t": time_axis(self.problem),
            "per_step": variable("t", cost.per_step, "expected cost per step"),
            "cost": variable("", cost.total, "expected cost, an ESTIMATE unless exact"),
            "exact": variable("", cost.exact, "false if the excess was estimated by sampling"),
            "standard_error": variable("", cost.standard_error, "error of the estimate"),
            "trustworthy": variable("", cost.trustworthy, "false if the excess is missing"),
        }
        if cost.total > 0:
            share = cost.noise_free / cost.total
            variables["noise_free_share"] = variable(
                "", share, "noise-free share of the whole cost"
            )
        # The paper's J_ε can be negative, and then its ratio is no share.
        if "direct" in cost.terms and cost.total - cost.direct >= cost.noise_free > 0:
            variables["noise_free_share_without_direct"] = variable(
                "",
                cost.noise_free / (cost.total - cost.direct),
                "J_s0 / (J_s0 + J_eps), as in the paper",
            )
        return self.dataset("Cost per step by term", variables)
