"""The predicted cost and variance against the reference, and real episodes against those."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, bounds_failures, matches_mean, undecided, within
from pinklqr.audit.risks import clipped_episodes

MOST_RISK = 0.0501  # beyond it, the model does not claim to predict the real cost
COST_SHARE, STANDARD_ERRORS = 0.05, 4  # that cost may miss by the larger of these


def checks(evidence: Evidence) -> Iterator[Finding]:
    K, costs = evidence["K"], evidence.per_point("cost")
    yield agrees("cost against the reference", costs, evidence.grid_costs(K))
    fresh, _, trusted = evidence.simulate(K, evidence.noise_at(len(costs) - 1))
    variance = evidence["cost_std"].flat[-1] ** 2
    squares, scale = (fresh - fresh.mean()) ** 2, variance + 1e-12 * costs[-1] ** 2
    yield matches_mean("variance against simulation", variance, squares, trusted, scale)

    real, terminated = evidence["costs"], evidence["lengths"] <= evidence.attrs["horizon"]
    summaries = {
        "measured_cost": real.mean(axis=-1),
        "measured_std": real.std(axis=-1, ddof=1),
        "standard_error": real.std(axis=-1, ddof=1) / np.sqrt(evidence.attrs["episodes"]),
        "ended_early": terminated.mean(axis=-1),
    }
    stored = [evidence[name] for name in summaries]
    yield agrees("summaries against the episodes", stored, list(summaries.values()))
    yield from against_real_episodes(evidence)


def against_real_episodes(evidence: Evidence) -> Iterator[Finding]:
    """Failures against the predicted risk, and the other episodes' cost against the predicted one.

    Every allowance comes from the model. A sample's own error would grow with its failures.
    """
    costs, failed, lengths = map(evidence.per_point, ("costs", "failed", "lengths"))
    terminated = lengths <= evidence.attrs["horizon"]
    yield agrees("failures against terminations", failed | terminated, 1.0 * failed, 1)
    bounds = evidence.get("episode_risk", np.zeros(len(costs))).ravel()
    saturated = evidence.get("clipped_share", np.zeros(len(costs))).ravel()
    if (testable := bounds < 1).any():
        check = "real failures against the predicted risk"
        yield bounds_failures(check, bounds[testable], failed[testable])
    predictable = (np.maximum(bounds, saturated) <= MOST_RISK) & ~failed.all(axis=1)
    if not predictable.any():
        yield undecided("cost against the real environment", 1, "no risk is within 5%")
    for point in np.flatnonzero(predictable).tolist():
        predicted, std = evidence["cost"].flat[point], evidence["cost_std"].flat[point]
        real, error = costs[point, ~failed[point]], 0.0
        if bounds[point] > 1e-3 or saturated[point] > 1e-5:  # the limits change the prediction
            noise = evidence.noise_at(point)
            model, model_failed = next(clipped_episodes(evidence, evidence["K"], noise))
            model = model[~model_failed]
            predicted, std, error = model.mean(), model.std(), model.std() / np.sqrt(len(model))
        error = np.hypot(error, std / np.sqrt(len(real)))
        allowance = max(COST_SHARE * predicted, STANDARD_ERRORS * error)
        check = f"cost at {evidence.label(point)} against the real one"
        finding = within(check, predicted, real.mean(), allowance)
        yield replace(finding, relative_error=allowance / (predicted or 1))
