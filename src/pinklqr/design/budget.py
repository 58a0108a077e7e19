"""A budget on the extra cost."""

from pinklqr._numerics.arrays import as_positive
from pinklqr.exact.noise_response import NoiseResponse


def parse_budget(budget: float | str) -> tuple[float, bool]:
    """The amount, and whether it is a share: "10%" is (0.1, True), and 5 is (5, False)."""
    text = str(budget).strip()
    try:
        amount = as_positive("budget", text.removesuffix("%"))
    except ValueError:
        raise ValueError(
            f"budget must be a share of the noise-free cost, such as 10%, or an extra cost above "
            f"zero, such as 2.5; not {budget!r}."
        ) from None
    return (amount / 100, True) if text.endswith("%") else (amount, False)


def extra_cost(response: NoiseResponse, budget: float | str) -> float:
    """The budget in units of cost."""
    amount, is_share = parse_budget(budget)
    if is_share and response.noise_free == 0:
        raise ValueError("The noise-free cost is zero, so a share of it buys nothing. Drop the %.")
    return amount * response.noise_free if is_share else amount
