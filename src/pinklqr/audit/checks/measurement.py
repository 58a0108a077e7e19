"""The summaries against the stored episodes, and those against fresh ones from a plain loop."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, same_distribution, undecided, within

GROUPS, FRESH_STEPS = 32, 32_000  # at least one fresh episode in each group
STANDARD_ERRORS = 6


def checks(evidence: Evidence) -> Iterator[Finding]:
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
    rates = evidence["terminated"].mean(axis=-1)
    yield agrees("termination_rate against its samples", evidence["termination_rate"], rates, 1)
    for point in evidence.points_to_simulate(evidence.per_point("mean_return"))[-2:]:
        yield from against_fresh_episodes(evidence, point)


def against_fresh_episodes(evidence: Evidence, point: int) -> Iterator[Finding]:
    affordable = int(FRESH_STEPS / evidence.per_point("mean_length")[point])
    count = min(max(affordable, GROUPS), evidence.attrs["episodes"])
    fresh, where = evidence.task_episodes(point, count), evidence.label(point)
    outcomes: dict[str, list[float]] = {
        "returns": [episode.total_reward for episode in fresh],
        "lengths": [len(episode.observations) for episode in fresh],
        "terminated": [episode.terminated for episode in fresh],
    }
    for name, values in outcomes.items():
        stored = evidence.per_point(name)[point]
        yield same_distribution(f"{name} at {where} against a plain loop", stored, values)

    # The jackknife again, by leaving out one group at a time.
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
