"""The output folder: which outputs are current, and keeping others' files and runs safe in it.

Snakemake's own triggers see neither modules nor versions, and nothing once .snakemake/ is gone.
So each output's stamp decides. Paths are relative to the working directory.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import IO

from pinklqr.pipeline.plan import STATE, Job
from pinklqr.pipeline.provenance import file_digest
from pinklqr.pipeline.storage import atomically, read_stamp


def lock() -> IO[str]:
    """Held until the process ends, however it ends, so a killed run leaves no stale lock."""
    Path(STATE).mkdir(exist_ok=True)
    stream = Path(STATE, "lock").open("a")  # noqa: SIM115
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ValueError(
            f"Another run is using {Path.cwd()}. Wait for it, or choose another folder."
        ) from None
    return stream


def current_jobs(jobs: Sequence[Job]) -> set[Job]:
    """Those whose outputs were made by these settings, this code and the inputs now on disk."""
    current: set[Job] = set()
    for job in jobs:
        if job.action != "part" and current.issuperset(job.inputs):
            stamp = f"{job.fingerprint}-{file_digest(needed.outputs[0] for needed in job.inputs)}"
            if all(read_stamp(Path(output)) == stamp for output in job.outputs):
                current.add(job)
    return current


def write_job_files(jobs: Sequence[Job]) -> None:
    """A job's file is its input, so writing it anew is what makes Snakemake redo a stale output."""
    for job in jobs:
        instructions = {
            name: getattr(job, name)
            for name in ("action", "module", "layer", "code", "fingerprint", "settings", "outputs")
        }
        for name in ("inputs", "parts"):
            instructions[name] = [
                (other.outputs[0], other.fingerprint) for other in getattr(job, name)
            ]
        instructions["written"] = time.time_ns()  # Snakemake overlooks a newer but identical input
        with atomically(Path(job.file)) as partial:
            partial.write_text(json.dumps(instructions), encoding="utf-8")
        written = Path(job.file).stat().st_mtime
        for output in map(Path, job.outputs):
            if output.exists() and output.stat().st_mtime >= written:  # from a clock that ran ahead
                os.utime(output, (written - 2, written - 2))
    # A job left over from a killed run publishes nothing once its file is gone.
    for path in set(Path(STATE, "jobs").glob("*.json")) - {Path(job.file) for job in jobs}:
        path.unlink()


def set_aside_foreign_files(jobs: Sequence[Job]) -> Iterator[str]:
    """Snakemake deletes whatever sits at an output's path, so files without our stamp are moved."""
    for path in (Path(output) for job in jobs for output in job.outputs):
        if path.exists() and read_stamp(path) is None:
            yield set_aside(path)


def set_aside(path: Path) -> str:
    names = (path.with_name(f"{path.stem}.kept{i}{path.suffix}") for i in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    return f"{path} is damaged or was not written by pinklqr. It is kept as {kept}."


def orphans(jobs: Sequence[Job]) -> list[str]:
    """Files that we wrote and that the study no longer asks for."""
    patterns = ["results/*/*.nc", "results/*.*", "figures/*.*"]
    found = {path.as_posix() for pattern in patterns for path in Path().glob(pattern)}
    found -= {output for job in jobs for output in job.outputs}
    return sorted(path for path in found if read_stamp(Path(path)))
