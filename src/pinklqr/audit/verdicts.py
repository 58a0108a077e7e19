"""The table of verdicts over all of a study's results."""

import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from html import escape
from importlib import import_module
from pkgutil import iter_modules

import numpy as np

from pinklqr._numerics.display import counted
from pinklqr.audit import checks
from pinklqr.audit.checks.gains import check_stored_gain
from pinklqr.audit.checks.risks import stored_risks
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import FAIL, FALSE_ALARM, INCONCLUSIVE, PASS, Finding, undecided
from pinklqr.experiments._datasets import Result, storable_seed, variable
from pinklqr.io.results import Dataset, is_intact
from pinklqr.study.schema import AuditKeys
from pinklqr.study.values import Step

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
        return audit(self._inputs, self.seed or 0, self.episodes, self._threads)


def audit(
    results: Mapping[str, Dataset], seed: int, episodes: int | None = None, processes: int = 1
) -> Dataset:
    """One row per check of the results, which are given by their paths."""
    every = list(results.values())
    by_result = _in_processes([Evidence(one, seed, episodes, every) for one in every], processes)
    checked = [(path, one) for path, own in zip(results, by_result, strict=True) for one in own]
    sampled = sum(finding.comparisons for _, finding in checked if finding.episodes)
    rows = []
    for path, finding in checked:
        verdict, threshold, reason = finding.judge(sampled)
        judged = {"verdict": verdict, "threshold": threshold, "reason": reason}
        rows.append({"file": path, "unit": finding.unit, **vars(finding), **judged})
    columns = {k: variable("row", [row[k] for row in rows], text) for k, text in COLUMNS.items()}
    passed, failed, unsure = map([row["verdict"] for row in rows].count, (PASS, FAIL, INCONCLUSIVE))
    attrs = {
        "title": "Audit of the stored results",
        "seed": storable_seed(seed),
        "sampled_comparisons": sampled,
        "false_alarm_rate": FALSE_ALARM,
        "summary": f"Audit: {counted(passed, 'check')} passed, {failed} failed, "
        f"{unsure} inconclusive.",
        "caveats": "".join(_caveats(results)),
    }
    return Result(columns, attrs).to_dataset()


def findings(evidence: Evidence) -> Iterator[Finding]:
    """The checks that every result gets, and then those of its experiment."""
    changed = float(not is_intact(evidence.dataset))
    yield Finding("numbers against the checksum taken on writing", 1, changed, 0.0, changed)
    try:
        with np.errstate(all="ignore"):
            yield from check_stored_gain(evidence)
            yield from stored_risks(evidence)
            yield from _checks_of(evidence.attrs["experiment"])(evidence)
    except NotImplementedError as error:
        yield undecided("the file can be recomputed", 1, str(error))
    except (ValueError, KeyError) as error:
        yield Finding(f"the file can be recomputed: {error}", 1, 0.0, 0.0, np.inf)


def _checks_of(experiment: str) -> Callable[[Evidence], Iterator[Finding]]:
    for module in iter_modules(checks.__path__, f"{checks.__name__}."):
        if found := getattr(import_module(module.name), f"check_{experiment}", None):
            return found
    raise NotImplementedError("it has no checks")


_shared: list[Evidence] = []  # in a worker, which gets the results once and not with each task


def _in_processes(evidence: list[Evidence], processes: int) -> list[list[Finding]]:
    if processes == 1:
        return [list(findings(one)) for one in evidence]
    with ProcessPoolExecutor(processes, initializer=_share, initargs=(evidence,)) as pool:
        return list(pool.map(_shared_findings, range(len(evidence))))


def _share(evidence: list[Evidence]) -> None:
    _shared[:] = evidence


def _shared_findings(index: int) -> list[Finding]:
    return list(findings(_shared[index]))


def _caveats(results: Mapping[str, Dataset]) -> Iterator[str]:
    """What someone who reads only the end of a run should still hear of."""
    for words, applies in {
        "A loop is not stable in": _is_unstable,
        "A search did not converge in": _is_unconverged,
        "The linear answer no longer describes the task in some of": _is_past_limits,
        "Numbers are estimated or missing in": _is_estimated,
    }.items():
        if systems := dict.fromkeys(d.attrs["system"] for d in results.values() if applies(d)):
            yield f"\n{words} the results of {', '.join(systems)}. Their figures say where."


def _is_unstable(result: Dataset) -> bool:
    return result.attrs.get("stability", "stable") != "stable" or "why_not_stable" in result.attrs


def _is_unconverged(result: Dataset) -> bool:
    return not np.all(result.get("converged", True) | ~np.asarray(result.get("exact", True)))


def _is_past_limits(result: Dataset) -> bool:
    return bool(np.any(result.get("past_limits", False) | result.get("nonlinear", False)))


def _is_estimated(result: Dataset) -> bool:
    is_exact = np.all(result.get("exact", True) & result.get("trustworthy", True))
    return "estimated" in result.attrs or not is_exact


class Gate(Step):
    """Apart from the audit, because Snakemake deletes the outputs of a job that fails."""

    name = "audit_gate"

    def run(self) -> Dataset:
        (table,) = self.inputs_from("audit")
        failed = table.isel(row=table["verdict"] == FAIL)
        if failed.sizes["row"]:
            rows = zip(failed["file"].values, failed["check"].values, strict=True)
            raise ValueError(
                f"{table.attrs['summary']}\n"
                + "".join(f"  {path}: {check}\n" for path, check in rows)
                + "See results/audit.md. To recompute a file, delete it and run again."
            )
        return table.assign_attrs(
            summary="{summary} See audit.md among the results.{caveats}".format_map(table.attrs)
        )


# The audit's tables for reading. Each variable of the dataset is a column.

CSS = (
    "body{font:14px sans-serif;margin:2em}table{border-collapse:collapse}"
    "td,th{border-bottom:1px solid #ccc;padding:.3em .7em;text-align:left}"
)


def as_text(table: Dataset, kind: str) -> str:
    """As `txt`, which is the summary alone, `md` or `html`. The stamp comes last."""
    from tabulate import tabulate

    title, summary, stamp = (table.attrs[key] for key in ("title", "summary", "stamp"))
    if kind == "txt":
        return f"{summary}\n{stamp}\n"
    columns = {
        name: [
            f"{v:.6g}".replace("nan", "") if isinstance(v, float) else str(v)
            for v in column.values.tolist()
        ]
        for name, column in table.data_vars.items()
    }
    if kind == "html":
        head = f'<!doctype html>\n<meta charset="utf-8"><title>{title}</title><style>{CSS}</style>'
        body = tabulate(columns, "keys", "html", disable_numparse=True)
        return f"{head}\n<h1>{title}</h1>\n<p>{escape(summary)}</p>\n{body}\n<!-- {stamp} -->\n"
    plain = {name: list(map(_markdown_text, cells)) for name, cells in columns.items()}
    body = tabulate(plain, "keys", "github", disable_numparse=True, stralign=None)
    return f"# {title}\n\n{summary}\n\n{body}\n\n<!-- {stamp} -->\n"


def _markdown_text(cell: str) -> str:
    return re.sub(r"([\\|<>`$*\[\]])", r"\\\1", " ".join(cell.split()))
