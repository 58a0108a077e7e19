"""A study's jobs in the terms that Snakemake's rules ask for."""

import atexit
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir
from io import StringIO
from math import ceil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pinklqr.pipeline import folder
from pinklqr.pipeline.plan import Job, plan
from pinklqr.study.reading import read_study

SAFETY = 4  # on the estimated run time


class Wiring:
    """Built once at the top of the Snakefile. A refused study ends the process with its message."""

    def __init__(
        self, study_files: Sequence[Path], flags: Mapping[str, Any], is_main: bool
    ) -> None:
        self.current: set[Job] = set()
        try:
            self.study = read_study(study_files, flags)
            self.jobs = plan(self.study, study_files[-1])
            if is_main:  # a cluster job parses the Snakefile again, and must leave the folder alone
                self._lock = folder.lock()
                self.current = folder.current_jobs(self.jobs)
                folder.write_job_files(self.jobs)
                atexit.register(self._say_where_things_stand, Path.cwd())
        except (ValueError, OSError) as error:
            sys.exit(f"Error: {error}")
        self._by_key = {(job.rule, frozenset(job.wildcards.items())): job for job in self.jobs}

    def rules(self, *actions: str) -> list[str]:
        return list(dict.fromkeys(job.rule for job in self.jobs if job.action in actions))

    def targets(self) -> list[str]:
        return [output for job in self.jobs if job.action != "part" for output in job.outputs]

    def is_trivial(self, rule: str) -> bool:
        return all(job.size.is_trivial for job in self.jobs if job.rule == rule)

    def job(self, rule: str, wildcards: Mapping[str, str]) -> Job:
        return self._by_key[rule, frozenset(wildcards.items())]

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        """The job's file first. Times on disk do not count against an output that is current."""
        from snakemake.io import ancient

        def paths(wildcards: Any) -> list[str]:
            job = self.job(rule, wildcards)
            needed = [job.file, *(other.outputs[0] for other in (*job.inputs, *job.parts))]
            # A part's path holds its fingerprint, so one that exists is current.
            return list(ancient(needed)) if job in self.current or job.action == "part" else needed

        return paths

    def settings(self, rule: str) -> Callable[[Any], str]:
        return lambda wildcards: self.job(rule, wildcards).fingerprint

    def threads(self, rule: str) -> Callable[[Any], int]:
        return lambda wildcards: self.job(rule, wildcards).size.threads

    def mem_mb(self, rule: str) -> Callable[[Any, int, int], int]:
        def megabytes(wildcards: Any, threads: int, attempt: int) -> int:
            return ceil(1.5 * self.job(rule, wildcards).size.megabytes(threads) * attempt)

        return megabytes

    def runtime(self, rule: str) -> Callable[[Any, int, int], int]:
        def minutes(wildcards: Any, threads: int, attempt: int) -> int:
            seconds = SAFETY * self.job(rule, wildcards).size.seconds / threads
            return (5 + ceil(seconds / 60)) * attempt**2

        return minutes

    def report_context(self) -> dict[str, Any]:
        settings = StringIO()
        YAML(typ="safe").dump(self.study.model_dump(mode="json", exclude_unset=True), settings)
        return {"study": settings.getvalue(), "out_of_date": bool(self._due(self.current))}

    def _due(self, current: set[Job]) -> list[Job]:
        return [job for job in self.jobs if job not in current and job.action != "part"]

    def on_start(self) -> None:
        for message in folder.set_aside_foreign_files(self.jobs):
            print(message, file=sys.stderr)
        due = self._due(self.current)
        minutes = sum(part.size.seconds for job in due for part in (job, *job.parts)) / 60
        if minutes > 2:
            print(f"This is roughly {minutes:,.0f} minutes of work for one core.", file=sys.stderr)

    def _say_where_things_stand(self, where: Path) -> None:
        with chdir(where):
            due = self._due(folder.current_jobs(self.jobs))
            behind = [output for job in due for output in job.outputs]
            stale = [output for output in behind if Path(output).exists()]
            lines = _listed(
                "No longer part of this study, and left as they are:", folder.orphans(self.jobs)
            )
            lines += _listed("Out of date; do not use:", stale)
            if behind:
                lines.append(
                    f"{len(behind)} of {len(self.targets())} outputs are still due in {where}"
                )
            else:
                if self.study.audit.enabled:
                    lines.append(
                        Path("results/audit_summary.txt").read_text("utf-8").splitlines()[0]
                    )
                lines.append(
                    f"Results are in {where / 'results'}\nFigures are in {where / 'figures'}"
                )
        print("\n".join(lines), file=sys.stderr)


def _listed(heading: str, paths: Sequence[str]) -> list[str]:
    return [heading, *(f"  {path}" for path in paths)] if paths else []
