"""The jobs that a study needs: what each reads and writes, and the fingerprint of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pinklqr.experiments.case import Case
from pinklqr.pipeline.provenance import Layer, code_digest, digest
from pinklqr.pipeline.sizes import BASE_MB, Size, size_of
from pinklqr.study.checks import PAPER_SYSTEM, can_judge_claims, checked_cases
from pinklqr.study.resolve import noise_case
from pinklqr.study.schema import Study

STATE = ".pinklqr"  # job files, parts, logs and the lock; none of it is needed to judge a result
SPLIT = ("gain_grid", "monte_carlo")
FIGURES = {  # the module in pinklqr.figures, which also names the files: the experiment it draws
    "fig1_noise_sequences": "spectra",
    "fig2_power_spectra": "spectra",
    "fig3_trajectories": "trajectories",
    "fig4_expected_cost": "cost_grid",
    "fig5_optimal_gain": "gain_grid",
    "fig6_cost_split": "cost_split",
    "scheme_comparison": "comparison",
    "long_run_gain": "long_run",
    "cost_spread": "spread",
    "coverage_per_cost": "coverage",
    "recommended_noise": "recommendation",
}


@dataclass(frozen=True, eq=False)
class Job:
    """One call of `pipeline.job`. `action` names the function there, and `module` what that runs.

    `parts` are shares of this same result, which leave no trace in its fingerprint.
    """

    rule: str
    action: str
    module: str
    outputs: Sequence[str]
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: Sequence["Job"] = ()
    parts: Sequence["Job"] = ()
    size: Size = field(default_factory=Size)
    wildcards: Mapping[str, str] = field(default_factory=dict)
    layer: Layer = "result"

    @cached_property
    def code(self) -> str:
        return code_digest(self.layer, self.module)

    @cached_property
    def fingerprint(self) -> str:
        return digest(
            [self.rule, self.settings, self.code, [job.fingerprint for job in self.inputs]]
        )

    @property
    def file(self) -> str:
        """Where the job finds its instructions."""
        return f"{STATE}/jobs/{self.fingerprint}.json"


def plan(study: Study, source: Path) -> list[Job]:
    """Every job, each after those that it needs. Raises StudyError for a study that cannot run."""
    cases = checked_cases(study, source)
    jobs: list[Job] = []
    for (experiment, system), case in cases.items():
        jobs += _experiment_jobs(study, experiment, system, case)
    results = [job for job in jobs if job.action != "part"]

    for figure, experiment in FIGURES.items():
        drawn = [job for job in results if job.rule == experiment]
        if drawn:
            outputs = [f"figures/{figure}.png", f"figures/{figure}.pdf"]
            size = Size(2.0, result_mb=sum(20 + job.size.result_mb for job in drawn))
            jobs.append(
                Job(figure, "figure", figure, outputs, inputs=drawn, size=size, layer="figure")
            )

    if study.audit.enabled:
        settings = {"seed": study.seed, "episodes": study.audit.episodes}
        effort = max(1.0, (study.audit.episodes or 0) / 20_000)
        seconds = effort * sum(0.3 + min(job.size.seconds / 20, 60) for job in results)
        working = max(job.size.working_mb for job in results)
        size = Size(seconds, working, BASE_MB + sum(job.size.result_mb for job in results) / 2)
        outputs = _table_files("audit")
        table = Job("audit", "audit", "", outputs, settings, results, size=size, layer="audit")
        gate = Job(
            "audit_gate", "gate", "", ["results/audit_summary.txt"], {}, [table], layer="audit"
        )
        jobs += [table, gate]
        if study.audit.paper_claims and can_judge_claims(cases):
            outputs, judged = _table_files("claims"), {"system": PAPER_SYSTEM}
            jobs.append(Job("claims", "claims", "", outputs, judged, results, layer="audit"))
    return jobs


def _table_files(name: str) -> list[str]:
    return [f"results/{name}.{kind}" for kind in ("nc", "md", "html")]


def _experiment_jobs(study: Study, experiment: str, system: str, case: Case) -> list[Job]:
    size = size_of(experiment, case)
    wildcards = {"system": system} if system else {}
    inputs = []
    if experiment == "trajectories":
        inputs = _experiment_jobs(study, "noise", system, noise_case(case))
    parts = []
    count = size.jobs(getattr(study, experiment).jobs) if experiment in SPLIT else 1
    if count > 1:
        key = digest([case.settings, code_digest("result")])[:12]
        for index in range(count):
            name = f"{index + 1}of{count}-{key}"
            parts.append(
                Job(
                    f"{experiment}_part",
                    "part",
                    experiment,
                    [f"{STATE}/parts/{system}/{experiment}-{name}.nc"],
                    {**case.settings, "part_index": index, "part_count": count},
                    size=size.share(count),
                    wildcards=wildcards | {"part": name},
                )
            )
        size = Size(min(size.seconds / 100, 600), size.working_mb, size.result_mb)
    output = Path("results", system, f"{experiment}.nc").as_posix()
    action = "merge" if experiment in SPLIT else "experiment"
    whole = Job(
        experiment, action, experiment, [output], case.settings, inputs, parts, size, wildcards
    )
    return [*inputs, *parts, whole]
