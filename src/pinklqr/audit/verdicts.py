"""The table of verdicts over all of a study's results."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import xarray as xr

from pinklqr.audit import extension_checks, paper_checks
from pinklqr.audit.evidence import Evidence, own_gain
from pinklqr.audit.findings import FAIL, FALSE_ALARM, INCONCLUSIVE, PASS, Finding, undecided
from pinklqr.experiments.datasets import checksum, storable_seed, variable

CHECKS: dict[str, Callable[[Evidence], Iterator[Finding]]] = {
    "spectra": paper_checks.spectra,
    "noise": paper_checks.noise,
    "trajectories": paper_checks.trajectories,
    "cost_grid": paper_checks.cost_grid,
    "gain_grid": paper_checks.gain_grid,
    "cost_split": paper_checks.cost_split,
    "monte_carlo": paper_checks.monte_carlo,
    "comparison": extension_checks.comparison,
    "long_run": extension_checks.long_run,
    "spread": extension_checks.spread,
    "coverage": extension_checks.coverage,
    "recommendation": extension_checks.recommendation,
}
COLUMNS = {
    "file": "result file",
    "check": "what was compared",
    "verdict": "pass, FAIL or inconclusive",
    "comparisons": "how many numbers were compared",
    "stored": "stored value, in the worst comparison",
    "evidence": "independent value, in the worst comparison",
    "deviation": "their difference, in the given unit",
    "threshold": "largest deviation that passes",
    "unit": "standard errors, or relative",
    "reason": "why there is no verdict",
}


def findings(evidence: Evidence) -> Iterator[Finding]:
    dataset = evidence.dataset
    changed = float(checksum(dataset) != dataset.attrs.get("checksum"))
    yield Finding("numbers against the checksum taken on writing", 1, changed, 0.0, changed)
    try:
        with np.errstate(all="ignore"):
            yield from own_gain(evidence)
            yield from CHECKS[dataset.attrs["experiment"]](evidence)
    except NotImplementedError as error:
        yield undecided("the file can be recomputed", 1, str(error))
    except (ValueError, KeyError) as error:
        yield Finding(f"the file can be recomputed: {error}", 1, 0.0, 0.0, np.inf)


def audit(results: Mapping[str, xr.Dataset], seed: int, episodes: int | None = None) -> xr.Dataset:
    """One row per check of the results, which are given by their paths."""

    def evidence(dataset: xr.Dataset) -> Evidence:
        same = (d for d in results.values() if d.attrs.get("system") == dataset.attrs.get("system"))
        return Evidence(dataset, seed, episodes, {d.attrs["experiment"]: d for d in same})

    found = [
        (path, finding)
        for path, dataset in results.items()
        for finding in findings(evidence(dataset))
    ]
    sampled = sum(finding.comparisons for _, finding in found if finding.episodes)
    rows = []
    for path, finding in found:
        verdict, threshold, reason = finding.judge(sampled)
        unit = "standard errors" if finding.episodes else "relative"
        judged = {"verdict": verdict, "threshold": threshold, "reason": reason, "unit": unit}
        rows.append({"file": path, **vars(finding), **judged})
    return xr.Dataset(
        {
            name: variable("row", [row[name] for row in rows], text)
            for name, text in COLUMNS.items()
        },
        attrs={
            "title": "Audit of the stored results",
            "seed": storable_seed(seed),
            "sampled_comparisons": sampled,
            "false_alarm_rate": FALSE_ALARM,
            "summary": _summary([row["verdict"] for row in rows]),
        },
    )


def _summary(verdicts: list[str]) -> str:
    passed, failed, unsure = (verdicts.count(verdict) for verdict in (PASS, FAIL, INCONCLUSIVE))
    return f"Audit: {passed} checks passed, {failed} failed, {unsure} inconclusive."
