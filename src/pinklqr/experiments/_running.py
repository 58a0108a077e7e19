"""Running a step so that no estimate passes for an exact number."""

import warnings
from collections.abc import Callable

from pinklqr.exact.cost import EstimateWarning
from pinklqr.io.results import Dataset
from pinklqr.model.stability import StabilityWarning


def flagging_estimates(run: Callable[[], Dataset]) -> Dataset:
    """Calls `run`. If that warns of an estimate, the dataset says so, unless `exact` does."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EstimateWarning)
        warnings.simplefilter("ignore", StabilityWarning)  # every dataset says that itself
        dataset = run()
    for warning in caught:
        warnings.warn(warning.message, stacklevel=4)
    if "exact" not in dataset and any(warning.category is EstimateWarning for warning in caught):
        dataset.attrs["estimated"] = "Some of these numbers are estimates from sampling."
    return dataset
