"""Runs one rule's function, and writes what it returns to the rule's outputs."""

import atexit
import gc
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

from pinklqr.io.results import (
    FORMAT_VERSION,
    Dataset,
    atomically,
    checksum,
    is_intact,
    read_dataset,
    write_dataset,
)
from pinklqr.pipeline import provenance


def main(arguments: Sequence[str]) -> None:
    parser = ArgumentParser(prog="python -m pinklqr.pipeline.job", description=__doc__)
    parser.add_argument("function", help="a figure's function, or a method of a step's settings")
    parser.add_argument("--settings", required=True, help="as JSON")
    parser.add_argument("--input", nargs="*", default=[])
    parser.add_argument("--output", nargs="+", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--wanted", type=Path, help="the fingerprints of the current run's jobs")
    job = parser.parse_args(arguments)

    def still_wanted() -> None:
        """A job left over from a killed run must not overwrite the next run's result."""
        mine = provenance.fingerprint(job.function, job.settings)
        if job.wanted and job.wanted.exists() and mine not in job.wanted.read_text():
            raise ValueError("The settings or the code changed during the run. Run it again.")

    still_wanted()
    stamp = provenance.stamp(job.function, job.settings, job.input)
    inputs = {path: read_dataset(Path(path)) for path in job.input if path.endswith(".nc")}
    damaged = [path for path, dataset in inputs.items() if not is_intact(dataset)]
    owner, _, name = job.function.rpartition(".")
    import_module(provenance.module_of(job.function))  # resolve_name would hide its errors
    if isinstance(step_class := resolve_name(owner), type):
        from pinklqr.experiments._datasets import flagging_estimates
        from pinklqr.study.values import RESOLVED

        if damaged and ".audit." not in job.function:
            raise ValueError(f"The numbers in {damaged[0]} fail their checksum. Delete that file.")
        step = step_class.model_validate_json(job.settings, context=RESOLVED)  # type: ignore[attr-defined]
        dataset = flagging_estimates(getattr(step.with_inputs(inputs, job.threads), name))
        write: Callable[[Path, str], None] = partial(
            _write, _stamped(dataset, step.name, job, stamp)
        )
    else:
        from pinklqr.figures._page import drawn, save

        page = drawn(resolve_name(job.function), list(inputs.values()), job.settings, damaged)
        write = partial(save, page, stamp)
    for output in job.output:
        with atomically(output, still_wanted) as hidden:
            write(hidden, output.suffix[1:])


def _stamped(dataset: Dataset, name: str, job: Namespace, stamp: str) -> Dataset:
    packages = provenance.versions(job.function)
    return dataset.assign_attrs(
        experiment=name,
        settings=job.settings,
        format_version=FORMAT_VERSION,
        versions=", ".join(f"{name} {version}" for name, version in packages.items()),
        stamp=stamp,
        checksum=checksum(dataset),
    )


def _write(dataset: Dataset, path: Path, kind: str) -> None:
    if kind == "nc":
        write_dataset(dataset, path)
    else:
        from pinklqr.audit.verdicts import as_text

        path.write_text(as_text(dataset, kind), encoding="utf-8")


if __name__ == "__main__":
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
    # Imports make many objects and little garbage, and collecting at exit only takes time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        main(sys.argv[1:])
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
