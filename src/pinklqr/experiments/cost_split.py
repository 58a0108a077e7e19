"""The expected cost per step, split into its terms (Fig. 6)."""

from functools import cached_property

from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.evaluator import Cost
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._datasets import Result, time_axis, variable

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

    @cached_property
    def cost(self) -> Cost:
        return cost_or_estimate(self.problem, self.gain, self.noise_model)

    def compute(self) -> Result:
        cost = self.cost
        variables = {term: variable("t", cost.terms[term], TERMS[term]) for term in cost.terms}
        variables |= {
            "t": time_axis(self.problem),
            "per_step": variable("t", cost.per_step, "expected cost per step"),
            "cost": variable("", cost.total, "expected cost, an estimate unless exact"),
            "exact": variable("", cost.exact, "false if the excess was estimated by sampling"),
            "standard_error": variable("", cost.standard_error, "error of the estimate"),
            "trustworthy": variable("", cost.trustworthy, "false if the excess is missing"),
        }
        if cost.total > 0:
            share = cost.noise_free / cost.total
            variables["noise_free_share"] = variable("", share, "noise-free share of the cost")
        # The paper's J_ε can be negative, and then its ratio is no share.
        if "direct" in cost.terms and cost.total - cost.direct >= cost.noise_free > 0:
            share = cost.noise_free / (cost.total - cost.direct)
            meaning = "J_s0 / (J_s0 + J_eps), as in the paper"
            variables["noise_free_share_without_direct"] = variable("", share, meaning)
        return self.result("Cost per step by term", variables)
