"""The table of verdicts over all of a study's results."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from pinklqr.audit.evidence import Evidence, own_gain
from pinklqr.audit.findings import FAIL, FALSE_ALARM, INCONCLUSIVE, PASS, Finding, undecided
from pinklqr.audit.risks import stored_risks
from pinklqr.experiments._datasets import as_dataset, storable_seed, variable
from pinklqr.io.results import Dataset, is_intact
from pinklqr.study.schema import AuditKeys

COLUMNS = {
    "file": "result file",
    "check": "what was compared",
    "verdict": "pass, FAIL or inconclusive",
    "comparisons": "how many numbers were compared",
    "stored": "stored value, in the worst comparison",
    "evidence": "independent value, in the worst comparison",
    "deviation": "their difference, in the given unit",
    "threshold": "largest deviation that passes",
    "unit": "standard errors, relative, or allowances for a real task",
    "reason": "why there is no verdict",
}


class Audit(AuditKeys):
    def run(self) -> Dataset:
        return audit(self._inputs, self.seed or 0, self.episodes)


def findings(evidence: Evidence) -> Iterator[Finding]:
    dataset = evidence.dataset
    changed = float(not is_intact(dataset))
    yield Finding("numbers against the checksum taken on writing", 1, changed, 0.0, changed)
    try:
        with np.errstate(all="ignore"):
            yield from own_gain(evidence)
            yield from stored_risks(evidence)
            yield from _own_checks(evidence)
    except NotImplementedError as error:
        yield undecided("the file can be recomputed", 1, str(error))
    except (ValueError, KeyError) as error:
        yield Finding(f"the file can be recomputed: {error}", 1, 0.0, 0.0, np.inf)


def _own_checks(evidence: Evidence) -> Iterator[Finding]:
    module = f"pinklqr.audit.checks.{evidence.attrs['experiment']}"
    if not find_spec(module):
        raise NotImplementedError("it has no checks")
    return import_module(module).checks(evidence)


def audit(results: Mapping[str, Dataset], seed: int, episodes: int | None = None) -> Dataset:
    """One row per check of the results, which are given by their paths."""

    def evidence(dataset: Dataset) -> Evidence:
        same = (d for d in results.values() if d.attrs.get("system") == dataset.attrs.get("system"))
        siblings = {d.attrs["experiment"]: d for d in same}
        return Evidence(dataset, seed, episodes, siblings, list(results.values()))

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
        unit = "allowances" if finding.allowed == 1 else unit
        judged = {"verdict": verdict, "threshold": threshold, "reason": reason, "unit": unit}
        rows.append({"file": path, **vars(finding), **judged})
    return as_dataset(
        {
            name: variable("row", [row[name] for row in rows], text)
            for name, text in COLUMNS.items()
        },
        {
            "experiment": "audit",
            "title": "Audit of the stored results",
            "seed": storable_seed(seed),
            "sampled_comparisons": sampled,
            "false_alarm_rate": FALSE_ALARM,
            "summary": _summary([row["verdict"] for row in rows]),
            "caveats": "".join(_caveats(results)),
        },
    )


def _caveats(results: Mapping[str, Dataset]) -> Iterator[str]:
    """What someone who reads only the end of a run should still hear of."""
    tests: dict[str, Callable[[Dataset], bool]] = {
        "A loop is not stable in": lambda d: (
            d.attrs.get("stability", "stable") != "stable" or "why_not_stable" in d.attrs
        ),
        "A search did not converge in": lambda d: (
            not np.all(d.get("converged", True) | ~np.asarray(d.get("exact", True)))
        ),
        "The linear answer no longer describes the task in some of": lambda d: bool(
            np.any(d.get("past_limits", False))
        ),
        "Numbers are estimated or missing in": lambda d: (
            "estimated" in d.attrs or not np.all(d.get("exact", True) & d.get("trustworthy", True))
        ),
    }
    for words, applies in tests.items():
        if systems := dict.fromkeys(d.attrs["system"] for d in results.values() if applies(d)):
            yield f"\n{words} the results of {', '.join(systems)}. Their figures say where."


def _summary(verdicts: list[str]) -> str:
    passed, failed, unsure = (verdicts.count(verdict) for verdict in (PASS, FAIL, INCONCLUSIVE))
    return f"Audit: {passed} checks passed, {failed} failed, {unsure} inconclusive."
