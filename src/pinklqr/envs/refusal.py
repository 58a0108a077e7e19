"""Why a task has no linear model, and what would give it one."""

from typing import Any

MEASURE = "Measure it instead, which needs no model: pl.recommend(env), or `pinklqr recommend`."
BOUND_IT = "To measure it instead, give each action a finite range: in MJCF, a ctrlrange."


class NoLinearModel(ValueError):
    """`cause` is one or two sentences. Where other settings may help, `remedy` says so in words and
    `settings` holds an example of them, which is tried before it is suggested."""

    def __init__(self, cause: str, remedy: str = "", **settings: Any) -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause, self.remedy, self.settings = cause, remedy, settings


def not_a_cost(reason: str) -> NoLinearModel:
    cause = f"The reward {reason}, so it gives no quadratic cost."
    return NoLinearModel(cause, "Give Q and R.", Q=1, R=1)


def start_too_far(cause: str, variance: float | None) -> NoLinearModel:
    """`variance` is the largest of a start that the user gave."""
    nearer = 1e-4 if variance is None or not 0 < variance < 1e-3 else float(f"{variance / 100:.0e}")
    remedy = f"Give a start that is nearer, such as s0_cov {nearer:g} with no s0_mean."
    return NoLinearModel(cause, remedy, s0_cov=nearer, s0_mean=None)
