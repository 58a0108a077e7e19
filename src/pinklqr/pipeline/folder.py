"""The output folder: which outputs are current, and keeping others' files and runs safe in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from threading import ThreadError

from fasteners import InterProcessLock

from pinklqr._numerics.display import counted
from pinklqr.pipeline.provenance import STAMP, is_result, stamp
from pinklqr.pipeline.stamps import read_stamps

ONE_NODE_LOCKS = {"localflock", "nolock", "local_lock=all", "local_lock=posix"}


@dataclass(frozen=True, eq=False)
class Job:
    """What a rule says of one of its jobs."""

    function: str
    settings: str
    inputs: Sequence[str]
    outputs: Sequence[str]


def current(jobs: Sequence[Job], stamps: Mapping[str, str | None]) -> set[Job]:
    """The jobs whose outputs, and all before them, were made from what the study now calls for."""
    makers = {output: job for job in jobs for output in job.outputs}
    verdicts: dict[Job | None, bool] = {None: False}

    def is_current(job: Job | None) -> bool:
        if job and job not in verdicts:
            written = {stamps.get(path) for path in job.outputs}
            verdicts[job] = (
                None not in written
                and all(is_current(makers.get(path)) for path in job.inputs if is_result(path))
                and written == {stamp(job.function, job.settings, job.inputs)}
            )
        return verdicts[job]

    return set(filter(is_current, jobs))


def lock(path: Path) -> InterProcessLock:
    """A POSIX lock, held until the process ends however it ends, so none is ever left behind."""
    held, folder = InterProcessLock(path), path.absolute().parents[1]
    try:
        if not held.acquire(blocking=False):
            raise ValueError(
                f"Another run is using {folder}. Wait for it, or choose another folder."
            )
    except ThreadError as error:
        raise ValueError(
            f"{error}. Without a lock two runs could mix their results, so choose a folder on a "
            "file system with POSIX locks."
        ) from None
    return held


def lock_caveat(folder: Path) -> str:
    from psutil import disk_partitions

    mounts = [m for m in disk_partitions(all=True) if folder.resolve().is_relative_to(m.mountpoint)]
    nearest = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    for option in ONE_NODE_LOCKS & set(nearest.opts.split(",") if nearest else ()):
        return f"This folder is mounted with {option}: its lock stops only runs on this node."
    return ""


def set_aside(path: Path) -> str:
    """Snakemake deletes whatever sits at an output's path, so files without our stamp are moved."""
    names = (path.with_name(f"{path.stem}.kept{i}{path.suffix}") for i in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    return f"{path} is damaged or was not written by pinklqr. It is kept as {kept}."


def status_lines(jobs: Sequence[Job], results: Path, figures: Path) -> list[str]:
    """Which outputs are left over, damaged or out of date, and where the results are."""
    outputs = [path for job in jobs for path in job.outputs]
    present = [*results.glob("*/*.nc"), *results.glob("*.*"), *figures.glob("*.*")]
    stamps = read_stamps({*outputs, *(str(path) for path in present if ".kept" not in path.name)})
    up_to_date = {path for job in current(jobs, stamps) for path in job.outputs}
    lists = {
        "No longer part of this study, and left as they are:": [
            p for p in stamps if stamps[p] and p not in outputs
        ],
        "Damaged, or not written by pinklqr:": [p for p in outputs if stamps.get(p, "") is None],
        "Out of date; do not use:": [p for p in outputs if stamps.get(p) and p not in up_to_date],
    }
    lines = ["\n  ".join([heading, *sorted(paths)]) for heading, paths in lists.items() if paths]
    if due := len(outputs) - len(up_to_date):
        return [
            *lines,
            f"{due} of {counted(len(outputs), 'output')} {'is' if due == 1 else 'are'} still due "
            f"in {results.absolute().parent}",
        ]
    lines += [
        Path(path).read_text("utf-8").rpartition(f"\n{STAMP}")[0]
        for path in up_to_date
        if path.endswith(".txt")
    ]
    return [*lines, f"Results are in {results.absolute()}", f"Figures are in {figures.absolute()}"]
