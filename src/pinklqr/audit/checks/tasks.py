"""Checks of episodes and training runs on a real task."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import bootstrap

from pinklqr.audit.checks.risks import clipped_episodes
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import (
    Finding,
    agrees,
    bounds_failures,
    matches_mean,
    same_distribution,
    undecided,
    within,
)
from pinklqr.audit.reference.simulation import task_episode

GROUPS, FRESH_STEPS = 32, 32_000  # at least one fresh episode in each group
STANDARD_ERRORS = 6
MOST_REPLAYS, SHORT = 4096, 100
MOST_ENTRIES = 512  # beyond them, as in an image, `entry` numbers only some


def check_measurement(evidence: Evidence) -> Iterator[Finding]:
    """The summaries against the stored episodes, and those against fresh ones from a plain loop."""
    returns, groups = evidence["returns"], evidence["coverage_groups"]
    for mean, error, samples in (
        ("mean_return", "return_error", returns),
        ("mean_length", "length_error", evidence["lengths"]),
        ("loss", "loss_error", evidence["noise_free_returns"] - returns),
        ("coverage", "coverage_error", groups),
    ):
        errors = samples.std(axis=-1, ddof=1) / np.sqrt(samples.shape[-1])
        stored, scale = [evidence[mean], evidence[error]], np.abs(samples).max()
        yield agrees(f"{mean} against its samples", stored, [samples.mean(axis=-1), errors], scale)
    ends, count = evidence["terminated"].sum(axis=-1), returns.shape[-1]
    errors = np.sqrt((ends + 2) * (count - ends + 2) / (count + 4) ** 3)
    stored = [evidence["termination_rate"], evidence["termination_error"]]
    yield agrees("termination_rate against its samples", stored, [ends / count, errors], 1)
    log_det = np.linalg.slogdet(evidence["covariance"])[1]
    biased = evidence["coverage"] + evidence["coverage_bias"]
    yield agrees("coverage against the covariance", biased, log_det, 1e4)
    yield from against_pseudo_values(evidence)
    yield from against_replays(evidence)
    for point in evidence.points_to_simulate(evidence.per_point("mean_return"))[-2:]:
        yield from against_fresh_episodes(evidence, point)


def against_pseudo_values(evidence: Evidence) -> Iterator[Finding]:
    """The figures take their errors from these, and their means too."""
    for name in ("entropy", "mean_shift", "path_std", "average_shift"):
        groups = evidence.per_point(f"{name}_groups")
        stored, mean = evidence.per_point(name), groups.mean(axis=1)
        if name != "entropy":
            stored, mean = stored**2, np.maximum(mean, 0)
        if (known := np.isfinite(mean)).any():
            check, scale = (
                f"{name} against its pseudo-values",
                np.abs(groups[np.isfinite(groups)]).max(),
            )
            yield agrees(check, stored[known], mean[known], scale)


def against_replays(evidence: Evidence) -> Iterator[Finding]:
    """From the stored resets, without noise. A policy or a long episode may magnify another
    machine's rounding, so only short idle episodes and first steps must agree exactly."""
    (env, policy), seeds = evidence.task, evidence["reset_seed"].tolist()[:MOST_REPLAYS]
    still = np.zeros((evidence.attrs["horizon"] + 1, *env.action_space.shape))
    for name, act in ("noise_free_returns", policy), ("no_policy_returns", None):
        stored = evidence[name]
        totals, _, paths = zip(*(task_episode(env, act, s, still) for s in seeds[:4]), strict=True)
        may_part = act is not None or max(map(len, paths)) > SHORT
        allowance = may_part * STANDARD_ERRORS * stored.std() + 1e-6 * np.abs(stored).max()
        yield within(f"{name} against a plain loop", stored[:4], totals, allowance)
    if len(seeds) < evidence.attrs["episodes"]:
        return
    if paths[0].shape[1] > MOST_ENTRIES:
        return
    starts = np.vstack([task_episode(env, None, s, still[:1]).observations for s in seeds])
    starts = starts[:, evidence["entry"]]
    for name, expected in {
        "paths": starts[: evidence["paths"].shape[-3]],
        "mean_path": starts.mean(axis=0),
        "noise_free_mean_path": starts.mean(axis=0),
    }.items():
        first, scale = evidence[name][..., 0, :], 1e3 * np.abs(starts).max()
        yield agrees(f"{name}: the first step against the resets", first, expected, scale)


def against_fresh_episodes(evidence: Evidence, point: int) -> Iterator[Finding]:
    affordable = int(FRESH_STEPS / evidence.per_point("mean_length")[point])
    count = min(max(affordable, GROUPS), evidence.attrs["episodes"])
    fresh, where = evidence.task_episodes(point, count), evidence.label(point)
    longest = evidence.per_point("lengths")[point].max()  # a truncation before it is no time-out
    outcomes: dict[str, list[float]] = {
        "returns": [episode.total_reward for episode in fresh],
        "lengths": [len(episode.observations) for episode in fresh],
        "terminated": [one.terminated or len(one.observations) < longest for one in fresh],
    }
    for name, values in outcomes.items():
        stored = evidence.per_point(name)[point]
        yield same_distribution(f"{name} at {where} against a plain loop", stored, values)

    # The jackknife again, by leaving out one group at a time.
    if fresh[0].observations.shape[1] > MOST_ENTRIES:
        return
    seen = [episode.observations[:, evidence["entry"]] for episode in fresh]
    paths = [np.vstack(seen[group::GROUPS]) for group in range(GROUPS)]
    samples = [paths, *(paths[:i] + paths[i + 1 :] for i in range(len(paths)))]
    whole, *others = (
        np.linalg.slogdet(np.atleast_2d(np.cov(np.vstack(sample).T, bias=True)))[1]
        for sample in samples
    )
    values = len(paths) * whole - (len(paths) - 1) * np.array(others)
    check = f"coverage at {where} against a plain loop"
    stored, stored_error = (evidence.per_point(n)[point] for n in ("coverage", "coverage_error"))
    error = np.hypot(stored_error, values.std(ddof=1) / np.sqrt(len(values)))
    if np.isfinite(error):
        yield within(check, stored, values.mean(), STANDARD_ERRORS * error)
    else:
        yield undecided(check, 1, "an entry varies in too few of the fresh episodes")


MOST_RISK = 0.0501  # beyond it, the model does not claim to predict the real cost
COST_SHARE, COST_ERRORS = 0.05, 4  # that cost may miss by the larger of these


def check_reality_check(evidence: Evidence) -> Iterator[Finding]:
    """The predicted cost and variance against the reference, and real episodes against those."""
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
        allowance = max(COST_SHARE * predicted, COST_ERRORS * error)
        check = f"cost at {evidence.label(point)} against the real one"
        finding = within(check, predicted, real.mean(), allowance)
        yield replace(finding, relative_error=allowance / (predicted or 1))


def check_training(evidence: Evidence) -> Iterator[Finding]:
    """Means and their intervals against the stored runs. The training itself is not repeated."""
    returns = evidence["returns"].swapaxes(2, 3)  # the runs last
    scores = np.stack([returns.mean(axis=2), returns[:, :, -1]], axis=2)
    ran = ~np.isnan(returns).all(axis=(2, 3))  # each algorithm has its own rivals
    for name, every in ("curve", returns), ("score", scores), ("lead", scores[:, :1] - scores):
        runs, (mean, *ends), scale = every[ran], evidence[name][:, ran], np.abs(returns[ran]).max()
        yield agrees(f"{name} against the runs", mean, runs.mean(axis=-1), scale)
        keys = {"axis": -1, "method": "percentile", "batch": 500, "random_state": evidence.seed}
        means = bootstrap([runs], np.mean, **keys).bootstrap_distribution
        # Other resamples put each end within a percent of the 2.5% or the 97.5% point.
        least, most = np.quantile(means, [[0.015, 0.965], [0.035, 0.985]], axis=-1)
        allowance = (most - least) / 2 + 1e-9 * scale
        yield within(f"{name}: interval against SciPy's", ends, (least + most) / 2, allowance)
