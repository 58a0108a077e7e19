"""The steps that a study asks for, each with its own settings. The rules say how they connect."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pinklqr.audit.claims import Claims
from pinklqr.audit.verdicts import Audit, Gate
from pinklqr.experiments._base import Experiment, OnEachSystem, SystemExperiment
from pinklqr.experiments._sizes import BASE_MB, Size
from pinklqr.experiments._study import Study, experiments_of
from pinklqr.experiments._sweeps import SplitIntoJobs
from pinklqr.experiments._system import BuiltSystem
from pinklqr.experiments.problem import Build
from pinklqr.study.reading import StudyError
from pinklqr.study.values import Step


@dataclass(frozen=True, eq=False)
class PlannedJob:
    """One job: its rule and wildcards, its settings, and its size."""

    rule: str
    step: Step
    size: Size
    system: str = ""
    part: str = ""


class Plan:
    """Sized from the shapes of the systems. One is built only for `check`, or if it has limits."""

    def __init__(self, study: Study, source: Path | str) -> None:
        self.study, self.source = study, source
        self.builds = {n: Build.of(study, n) for n in study.systems}
        self.built_system = cache(self._build)
        self.no_model: dict[str, str] = {}  # the tasks that can only be measured, and why
        self.sections = experiments_of(study)
        outlines = dict(self._outlines())
        systems = {
            name: system.model_copy(update={"no_model": self.no_model.get(name)})
            for name, system in study.systems.items()
        }
        marked, results = study.model_copy(update={"systems": systems}), list[Experiment]()
        for section in self.sections:
            with self.refusal_at(section.name):
                results += section.steps(marked, self.built_system)
        if not results:
            nothing = " ".join(self.notices()) or "every experiment is switched off."
            raise StudyError(
                f"{source}: {nothing} Switch {'measurement' if self.no_model else 'one'} on."
            )

        used = dict.fromkeys(step.system for step in results if isinstance(step, SystemExperiment))
        self.jobs = [
            PlannedJob("problem", self.builds[name], Size(), name) for name in used if name
        ]
        for step in results:
            with self.refusal_at(_where(step)):
                system = getattr(step, "system", "")
                step = (
                    step.with_system(outlines[system])
                    if isinstance(step, SystemExperiment)
                    else step
                )
                self.jobs += _in_parts(step, system)
        self.results = [job for job in self.jobs if not job.part]
        self.jobs += [*self._figures(), *self._tables()]

    def notices(self) -> Iterator[str]:
        """Which experiments pass over which task, and why."""
        skipped = ", ".join(section.name for section in self.sections if section.needs_model)
        for name, cause in self.no_model.items() if skipped else ():
            yield f"{name} has no linear model, so it is left out of {skipped}. {cause}"

    def resolve(self, section: SystemExperiment, name: str) -> SystemExperiment:
        return section.resolve(self.study, name, self.built_system)

    def check(self, jobs: Iterable[PlannedJob]) -> None:
        """Refuse what these jobs would fail on, before any starts."""
        for step in (job.step for job in jobs if not job.part):
            if isinstance(step, SystemExperiment):
                step = step.with_system(self.built_system(step.system))
            with self.refusal_at(_where(step)):
                step.check()

    @contextmanager
    def refusal_at(self, key: str) -> Iterator[None]:
        """Adds the file and the key to an error from the library."""
        try:
            yield
        except StudyError:
            raise
        except ValueError as error:
            raise StudyError(f"{self.source}: {key}: {error}") from None

    def _outlines(self) -> Iterator[tuple[str, BuiltSystem]]:
        """Of the systems that have a model. A task is linearised only if some section asks."""
        asked = any(section.asks_for_models(self.study) for section in self.sections)
        for name, build in self.builds.items():
            if build.task and not asked:
                continue
            with self.refusal_at(f"systems.{name}"):
                if cause := build.why_no_model(self.study.systems[name]):
                    self.no_model[name] = cause
                    continue
                outline = build.outline()
                bare = self.resolve(SystemExperiment(), name).with_system(outline)
                _ = bare.problem, bare.noise_model, bare.K is None or bare.gain
            yield name, outline

    def _build(self, name: str) -> BuiltSystem:
        with self.refusal_at(f"systems.{name}"):
            return self.builds[name].build()

    def _figures(self) -> Iterator[PlannedJob]:
        drawn: dict[str, float] = {}
        for job in self.results:
            for figure in getattr(job.step, "figures", ()):
                drawn[figure] = drawn.get(figure, 0) + 20 + job.size.result_mb
        look = self.study.figures.look
        return (PlannedJob(figure, look, Size(2.0, result_mb=mb)) for figure, mb in drawn.items())

    def _tables(self) -> Iterator[PlannedJob]:
        audit, sizes = self.study.audit, [job.size for job in self.results]
        if not audit.enabled:
            return
        effort = max(1.0, (audit.episodes or 0) / 20_000)
        seconds = effort * sum(0.3 + min(size.seconds / 5, 60) for size in sizes)
        stored = BASE_MB + sum(size.result_mb for size in sizes) / 2
        # Nothing else is left to run by then, so even a short audit takes several cores.
        size = Size(seconds, max(size.working_mb for size in sizes), stored, len(sizes), 1.0)
        yield PlannedJob("audit", Audit().but(seed=self.study.seed, episodes=audit.episodes), size)
        yield PlannedJob("audit_gate", Gate(), Size())
        if audit.paper_claims and Claims().can_judge(job.step for job in self.results):
            yield PlannedJob("claims", Claims(), Size())


def _in_parts(step: Experiment, system: str) -> Iterator[PlannedJob]:
    size, parts = step.size(), step.parts() if isinstance(step, SplitIntoJobs) else []
    for number, part in enumerate(parts, 1):
        share = size.share(len(parts))
        yield PlannedJob(f"{step.name}_part", part, share, system, f"{number}of{len(parts)}")
    merging = Size(min(size.seconds / 100, 600), size.working_mb, size.result_mb)
    yield PlannedJob(step.name, step, merging if parts else size, system)


def _where(step: Step) -> str:
    return step.name + (f" for systems.{step.system}" if isinstance(step, OnEachSystem) else "")
