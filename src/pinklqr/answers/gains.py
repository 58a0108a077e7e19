"""Answers about a gain under one noise: its cost, the best gain, and the learned one."""

from itertools import product

import numpy as np

from pinklqr.answers import (
    DIGITS,
    Answer,
    Lines,
    Record,
    Rows,
    context_lines,
    last_columns,
    risk_lines,
    rounded,
    stability_lines,
    table,
    with_error,
)
from pinklqr.model.risk import ACCEPTABLE_RISK, NOT_LINEAR, real_outcome

MOST_ROWS = 8  # of a gain's table, unless verbose
TERMS = "direct", "propagated", "cross"


class CostAnswer(Answer):
    def lines(self, name: str, verbose: bool = False) -> Lines:
        total, excess = (rounded(self[key], DIGITS[verbose]) for key in ("total", "excess"))
        if self["exact"]:
            yield f"{name}: expected cost {total}"
        else:
            total, excess = (
                with_error(self[k], self["standard_error"]) for k in ("total", "excess")
            )
            yield f"{name}: estimated cost {total}, from sampled episodes; ± is a standard error"
        yield from context_lines(self, verbose)
        rows = [("noise-free", self["noise_free"]), ("excess from the noise", excess)]
        rows += [(f"  {term}", self[term]) for term in TERMS if verbose and term in self]
        yield from table(rows, verbose)
        yield from _doubts(self)

    def rows(self) -> Rows:
        keys = "total", "noise_free", "excess", *TERMS, "standard_error"
        row = {key: self[key] for key in keys if key in self}
        yield row | last_columns(self, "estimated cost" * (not self["exact"]))


class GainAnswer(Answer):
    """`rows` and `columns` name those of the gain."""

    def lines(self, name: str, verbose: bool = False) -> Lines:
        found, cost = "K*" if self["converged"] else "found", rounded(self["cost"], DIGITS[verbose])
        yield f"{name}: the best constant gain {found} has an expected cost of {cost}"
        yield from context_lines(self, verbose)
        if verbose or max(self["gain"].shape) <= MOST_ROWS:
            # Transposed, since there are more states than actions and a terminal has few columns.
            columns = zip(self["columns"], *self["gain"], strict=True)
            yield from table([("", *self["rows"]), *columns], verbose)
        if not self["converged"]:
            yield f"The search did not converge ({self['status']}), so a better gain may exist."
        elif verbose:
            yield "The search converged."
        yield from self._last_lines(verbose)

    def rows(self) -> Rows:
        shared = {key: self[key] for key in ("cost", "spectral_radius")}
        return self._entries({"gain": self["gain"]}, shared)

    def _last_lines(self, verbose: bool) -> Lines:
        """The gain has all its digits, since the cost of an unstable plant can turn on the last."""
        yield from _doubts(self)
        if verbose:
            yield f"The loop's spectral radius is {self['spectral_radius']:.6g}."
        rows = (f"[{', '.join(f'{entry:.8g}' for entry in row)}]" for row in self["gain"])
        yield f"To paste, for a = −K {'y' if self['_is_structured'] else 's'}:"
        yield f"K = [{', '.join(rows)}]"

    def _entries(self, gains: Record, shared: Record, doubt: str = "", setting: str = "") -> Rows:
        """A row for each entry of a gain, with a column for each of these `gains`."""
        doubt = doubt if self["converged"] else f"not converged: {self['status']}"
        shared = shared | last_columns(self, doubt, setting=setting)
        for (i, action), (j, name) in product(enumerate(self["rows"]), enumerate(self["columns"])):
            entries = {key: K[i, j].item() for key, K in gains.items()}
            yield {"action": action, "input": name} | entries | shared


class LearnedAnswer(GainAnswer):
    """Like the answer itself, `optimal` and `noise_free` have a gain and its two costs."""

    def lines(self, name: str, verbose: bool = False) -> Lines:
        gains = self, self["optimal"], self["noise_free"]
        cost, best, _ = (rounded(gain["cost"], DIGITS[verbose]) for gain in gains)
        if self["converged"]:
            beside = f"and the best, K*, {best}"
            yield f"{name}: the learned gain has an expected cost of {cost}, {beside}"
        else:
            yield f"{name}: learning {self['status']}, and the gain below is only where it stopped"
        yield f"Learned by a policy gradient with {self._learner}."
        yield from context_lines(self, verbose)
        rows = [["", "learned", "K*", "best without noise"]]
        for i, j in (
            np.ndindex(self["gain"].shape) if verbose or self["gain"].size <= MOST_ROWS else ()
        ):
            action = f"{self['rows'][i]}, " * (len(self["rows"]) > 1)
            rows.append([action + self["columns"][j], *(gain["gain"][i, j] for gain in gains)])
        for label, key in ("cost with noise", "cost"), ("cost without", "noise_free_cost"):
            rows.append([label, *(gain[key] for gain in gains)])
        yield from table(rows, verbose)
        if self["converged"] and not self["attracts"]:
            yield "This fixed point of learning is not locally stable, so training may leave it."
        elif self["converged"] and verbose:
            yield "That is a fixed point of learning, and locally stable."
        yield from self._last_lines(verbose)

    def rows(self) -> Rows:
        gains = {"learned": self["gain"]} | {k: self[k]["gain"] for k in ("optimal", "noise_free")}
        costs = {"learned_cost": self["cost"], "optimal_cost": self["optimal"]["cost"]}
        doubt = "not locally stable" * (not self["attracts"])
        return self._entries(gains, costs, doubt, self._learner)

    @property
    def _learner(self) -> str:
        is_cut = self["baseline"] == "state_critic" and not self["bootstrap"]
        settings = "baseline {baseline}, λ = {gae_lambda:g}, γ = {gamma:g}".format_map(self)
        return settings + ", not bootstrapped" * is_cut


def _doubts(answer: Answer) -> Lines:
    """The risk, what the real task does, the σ that is safe, and the stability."""
    advice = answer.get("risk", {})
    yield from risk_lines(answer["_risk"])
    if answer["_nonlinear"]:
        yield NOT_LINEAR
    if real := advice.get("real"):
        yield real_outcome(
            real["failed"], real["episodes"], with_error(real["cost"], real["standard_error"])
        )
    if "bearable_sigma" in advice:
        sigma = ", ".join(f"{value:.3g}" for value in np.ravel(advice["bearable_sigma"]))
        limit = f"{ACCEPTABLE_RISK:.0%}"
        yield f"Under this gain, failures or clipped steps reach {limit} at σ = {sigma}."
    if "cause" in advice:
        yield advice["cause"]
    yield from stability_lines(answer)
