"""Every use of Snakemake beyond its public interface.

Snakemake's own triggers see a changed setting or module, but not what that module imports, nor a
package's version, nor anything once .snakemake/ is gone. And it skips a module's `onstart`. So we
step in when it builds the graph of jobs, and there compare each output with its stamp.
It has no public hook for that, so pyproject.toml allows only the minor releases that are tested.
"""

import atexit
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from snakemake.io import IOFile, ancient
from snakemake.logging import logger

from pinklqr.experiments._study import Study, read_study
from pinklqr.pipeline import folder
from pinklqr.pipeline.plan import Plan
from pinklqr.pipeline.provenance import fingerprint
from pinklqr.pipeline.stamps import read_stamps
from pinklqr.pipeline.wiring import STATE, Wiring


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")


def load_study(workflow: Any, config: dict[str, Any]) -> Wiring:
    """The study that this Snakefile runs. It writes nothing, and a refusal ends the process."""
    moved = partial(workflow.modifier.path_modifier.modify, property="output")
    state, is_module = (
        Path(moved(f"{STATE}/lock")).parent,
        not workflow.modifier.is_main_snakefile(),
    )

    def own_name(rule: str) -> str:
        """A parent workflow may have renamed the rule, but its params still know their own."""
        return str(workflow.get_rule(rule).params.settings.rule)

    # Snakemake's own reading of the files would let a repeated key pass.
    flags = dict(config if is_module else workflow.config_settings.config)
    files = [] if is_module else list(workflow.configfiles)
    if "study_file" in flags:
        files = [Path(flags.pop("study_file"))]
    elif not files and not (is_module and flags):
        files = [Path(str(workflow.current_basedir), "config", "config.yaml")]
    with _refusals():
        if workflow.is_main_process:
            study = read_study(files, flags)
        else:  # a cluster job parses the Snakefile again
            study = Study.model_validate(json.loads((state / "study.json").read_bytes()))
        wiring = Wiring(Plan(study, files[-1] if files else "config"), state, own_name)
    if workflow.is_main_process:
        guard = StampGuard(workflow, wiring, moved, {} if is_module else config)
        workflow._build_dag = partial(guard.build_dag, workflow._build_dag)
    return wiring


class StampGuard:
    """Holds the outputs against their stamps as Snakemake builds its graph, and locks the folder.

    `moved` gives a path with the module's prefix. `report` is the config that reports see.
    """

    def __init__(
        self, workflow: Any, wiring: Wiring, moved: Callable[[str], str], report: dict[str, Any]
    ) -> None:
        self.workflow, self.wiring, self.moved, self.report = workflow, wiring, moved, report
        self.is_module = not workflow.modifier.is_main_snakefile()

    def build_dag(self, build: Callable[..., None], *args: Any, **options: Any) -> None:
        workflow, dag = self.workflow, self.workflow.dag
        planning = workflow.executor_plugin is not None
        running = planning and not workflow.dryrun
        made = workflow.async_run(self._jobs())
        jobs = {job: _as_job(job) for job in made}
        # `use rule` does not pass on `localrule`.
        local = (job for job in made if self.wiring.is_local(self._planned(job).rule))
        workflow.localrules(*(job.rule.name for job in local))
        with _refusals():
            if running:
                self._lock()
            stamps = read_stamps(path for job in jobs.values() for path in job.outputs)
            current = folder.current(list(jobs.values()), stamps)
            if planning:
                for notice in self.wiring.plan.notices():
                    logger.warning(notice)
                stale = (self._planned(job) for job in made if jobs[job] not in current)
                self.wiring.plan.check(stale)
            if running:
                self.wiring.freeze(fingerprint(j.function, j.settings) for j in jobs.values())
                for path in [path for path, stamp in stamps.items() if stamp is None]:
                    logger.warning(folder.set_aside(Path(path)))
                    del stamps[path]

        verdicts = {path: job in current for job in jobs.values() for path in job.outputs}
        dag.update_needrun = partial(self._update_needrun, dag.update_needrun, verdicts)
        dag.clean = partial(self._clean, dag.clean, {p for p in stamps if stamps[p] is None})
        build(*args, **options)

        lasting = [jobs[job] for job in made if not job.wildcards_dict.get("part")]
        self._describe(out_of_date=not current.issuperset(lasting))
        if planning:
            atexit.register(self._print_status, lasting, Path.cwd())
        if running:
            due = [job for job in dag.needrun_jobs() if job.output and job.output[0] in verdicts]
            seconds = {dag.jobid(job): self._planned(job).size.seconds for job in due}
            self._announce(seconds)

    async def _jobs(self) -> list[Any]:
        """Every job of the study as its rules describe it, whichever targets were asked for."""
        from snakemake.exceptions import MissingRuleException

        jobs, seen, waiting = [], set(), [str(self.moved(path)) for path in self.wiring.targets()]
        for path in waiting:
            try:
                makers = [] if path in seen else await self.workflow.dag.file2jobs(path)
            except MissingRuleException:
                if not self.is_module:  # a parent workflow need not use every rule
                    sys.exit(f"Error: no rule in workflow/rules/ makes {path}. Add one.")
                continue
            for job in [job for job in makers if job.params.get("function")][:1]:
                jobs.append(job)
                seen.update(job.output)
                waiting += [str(path) for path in job.input if path.endswith(".nc")]
        return jobs

    def _planned(self, job: Any) -> Any:
        return self.wiring.job(self.wiring.own_name(job.rule.name), job.wildcards_dict)

    async def _update_needrun(
        self, update: Any, current: Mapping[str, bool], *args: Any, **options: Any
    ) -> None:
        """Times on disk do not count against a current output, and a stale one is redone."""
        dag = self.workflow.dag
        dag.update_needrun = update
        ours = [job for job in dag.jobs if job.output and job.output[0] in current]
        for job in ours:
            made = [os.path.getmtime(path) for path in job.output if os.path.exists(path)]
            for i, path in enumerate(job.input if current[job.output[0]] or not made else ()):
                settled = current.get(path, True) and os.path.exists(path)
                if settled and os.path.getmtime(path) > min(made, default=0):
                    job.input[i] = IOFile(ancient(path.file), path.rule)
        await update(*args, **options)
        missed = [
            job.output[0] for job in ours if not current[job.output[0]] and not dag.needrun(job)
        ]
        if missed := [path for path in missed if os.path.exists(path)]:
            dag.forcefiles.update(missed)
            await update()

    async def _clean(self, clean: Any, foreign: set[str], **options: Any) -> None:
        """--delete-all-output."""
        if not options.get("dryrun"):
            self._lock()
        for job in self.workflow.dag.jobs:
            job.output = [path for path in job.output if path not in foreign]
        await clean(**options)

    def _lock(self) -> None:
        self._held = folder.lock(self.wiring.state / "lock")
        if caveat := folder.lock_caveat(self.wiring.state):
            logger.warning(caveat)

    def _describe(self, out_of_date: bool) -> None:
        settings = StringIO()
        YAML(typ="safe").dump(self.wiring.as_given(), settings)
        self.report.update(study=settings.getvalue(), out_of_date=out_of_date)

    def _announce(self, seconds: dict[int, float]) -> None:
        logger.info(f"{len(seconds)} of pinklqr's jobs are due.", extra={"job_seconds": seconds})
        if (minutes := sum(seconds.values()) / 60) > 2:
            logger.warning(f"This is roughly {minutes:,.0f} minutes of work for one core.")

    def _print_status(self, jobs: list[folder.Job], where: Path) -> None:
        with chdir(where):
            results, figures = (
                Path(self.moved(f"{name}/x")).parent for name in ("results", "figures")
            )
            print("\n".join(folder.status_lines(jobs, results, figures)), file=sys.stderr)


def _as_job(job: Any) -> folder.Job:
    paths = [list(map(str, files)) for files in (job.input, job.output)]
    return folder.Job(job.params.function, job.params.settings, *paths)
