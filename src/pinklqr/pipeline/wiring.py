"""A study in the terms that the rules ask for: paths, params and resources."""

import hashlib
import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr._numerics.limits import ONE_THREAD
from pinklqr.experiments._study import EXPERIMENTS
from pinklqr.io.results import atomically
from pinklqr.pipeline.plan import Plan, PlannedJob
from pinklqr.pipeline.provenance import source_file
from pinklqr.study.schema import Look

STATE = ".pinklqr"  # parts, logs and the lock; none of it is needed to judge a result
TIME_MARGIN, MEMORY_MARGIN = 4, 1.5  # on the estimates
INLINE_ENTRIES = 100  # a larger matrix does not go on the command line

Wildcards = Mapping[str, str]


class Wiring:
    """`state` is where the folder .pinklqr lies, which a module's prefix may have moved.

    `own_name` gives a rule's name here, whatever a parent workflow calls it.
    """

    def __init__(self, plan: Plan, state: Path, own_name: Callable[[str], str] = str) -> None:
        self.plan, self.state, self.own_name = plan, state, own_name
        self._jobs = {(job.rule, job.system, job.part): job for job in plan.jobs}
        self._matrices: dict[Path, Any] = {}
        self.formats = plan.study.figures.formats
        self.system_names = "|".join(map(re.escape, plan.study.systems))
        # BLAS stays on one thread, so that no number depends on the cores. Threads are processes.
        python, wanted = (
            shlex.quote(str(path)).replace("{", "{{").replace("}", "}}")
            for path in (sys.executable, state / "wanted")
        )
        self.command = " \\\n    ".join(
            [
                " ".join(f"{name}=1" for name in ONE_THREAD),
                f"{python} -P -m pinklqr.pipeline.job {{params.function}}",
                "--settings {params.settings:q}",
                "--input {input:q}",
                f"--output {{output:q}} --threads {{threads}} --wanted {wanted} 2> {{log:q}}",
            ]
        )

    def job(self, rule: str, wildcards: Wildcards) -> PlannedJob:
        key = rule, wildcards.get("system", ""), wildcards.get("part", "")
        if key not in self._jobs:
            sections = [name for name, model in EXPERIMENTS.items() if rule in model.figures]
            sys.exit(
                f"Error: the study does not ask for {' of '.join(filter(None, key[:2]))}. "
                f"Switch on its section, {[*sections, rule][0]}."
            )
        return self._jobs[key]

    def asks_for(self, rule: str) -> bool:
        return any(job.rule == rule for job in self.plan.jobs)

    def results(self, *experiments: str) -> list[str]:
        """The result files of these experiments, or of all, on every system that runs them."""
        chosen = (job for job in self.plan.results if job.rule in experiments or not experiments)
        return [Path("results", job.system, f"{job.rule}.nc").as_posix() for job in chosen]

    def parts(self, rule: str) -> Callable[[Wildcards], list[str]]:
        """The files of the rule `<rule>_part`. Small work has none."""
        return lambda wildcards: [
            f"{STATE}/parts/{job.system}/{rule}-{job.part}.part.nc"
            for job in self.plan.jobs
            if (job.rule, job.system) == (f"{rule}_part", wildcards["system"])
        ]

    def targets(self) -> list[str]:
        figures = dict.fromkeys(
            f for job in self.plan.results for f in getattr(job.step, "figures", ())
        )
        tables = {
            "audit_gate": "results/audit_summary.txt",
            "audit": "results/audit.nc",
            "claims": "results/claims.nc",
        }
        drawn = [f"figures/{figure}.{kind}" for figure in figures for kind in self.formats]
        return [*self.results(), *drawn, *(p for rule, p in tables.items() if self.asks_for(rule))]

    @staticmethod
    def code(module: str) -> str:
        return str(source_file(f"pinklqr.{module}"))

    def settings(self, rule: str) -> Callable[[Wildcards], str]:
        """The job's settings as JSON, which Snakemake compares with those of the last run."""

        def as_json(wildcards: Wildcards) -> str:
            step = self.job(rule, wildcards).step
            keys = step.model_dump(
                exclude_none=True, exclude={"enabled", "jobs"}, context=self._inline
            )
            return json.dumps(keys, ensure_ascii=False)

        as_json.rule = rule  # type: ignore[attr-defined]
        return as_json

    def function(self, rule: str) -> Callable[[Wildcards, Any], str]:
        """What the job calls in its `code`: a figure, or a step's `run` or `run_part`."""

        def name(wildcards: Wildcards, input: Any) -> str:
            job = self.job(rule, wildcards)
            if isinstance(job.step, Look):
                return f"pinklqr.figures.{Path(input.code).stem}.{rule}"
            step = type(job.step)
            return f"{step.__module__}.{step.__name__}.{'run_part' if job.part else 'run'}"

        return name

    # Snakemake calls the next three with what it knows of a job, by these names.

    def threads(self, wildcards: Wildcards, rulename: str) -> int:
        return self.job(self.own_name(rulename), wildcards).size.threads

    def mem_mb(self, wildcards: Wildcards, rulename: str, threads: int, attempt: int) -> int:
        size = self.job(self.own_name(rulename), wildcards).size
        return ceil(MEMORY_MARGIN * size.megabytes(threads) * attempt)

    def runtime(self, wildcards: Wildcards, rulename: str, threads: int, attempt: int) -> int:
        """In minutes."""
        size = self.job(self.own_name(rulename), wildcards).size
        return (5 + ceil(TIME_MARGIN * size.seconds / threads / 60)) * attempt**2

    def is_local(self, rule: str) -> bool:
        """Whether its jobs are not worth a trip through a cluster's queue. Parts always are."""
        jobs = [job for job in self.plan.jobs if job.rule == rule]
        return all(job.size.is_trivial and not job.part for job in jobs)

    def as_given(self) -> dict[str, Any]:
        return self.plan.study.model_dump(mode="json", exclude_unset=True, context=self._inline)

    def freeze(self, fingerprints: Iterable[str]) -> None:
        """Write what the jobs will read, so that editing the study cannot upset the run."""
        for name, text in (
            ("study.json", json.dumps(self.as_given())),
            ("wanted", "\n".join(fingerprints)),
        ):
            with atomically(self.state / name) as partial:
                partial.write_text(text, encoding="utf-8")
        for path, array in self._matrices.items():
            with atomically(path) as partial, partial.open("wb") as stream:
                np.save(stream, array)
        for path in set(self.state.glob("matrices/*.npy")) - self._matrices.keys():
            path.unlink()

    def _inline(self, values: list[Any]) -> Any:
        """A large matrix goes by a file that is named after its contents."""
        array = np.array(values, dtype="<f8")
        if array.size <= INLINE_ENTRIES:
            return values
        name = hashlib.sha256(repr(array.shape).encode() + array.tobytes()).hexdigest()[:24]
        self._matrices[path := self.state / "matrices" / f"{name}.npy"] = array
        return {"file": path.as_posix()}
