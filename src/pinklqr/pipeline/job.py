"""Runs one job of the workflow: python -m pinklqr.pipeline.job JOB_FILE THREADS."""

import json
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any

import xarray as xr

from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import checksum
from pinklqr.experiments.parts import Part
from pinklqr.pipeline.provenance import code_digest, file_digest, versions
from pinklqr.pipeline.storage import FORMAT_VERSION, STAMP, atomically, read_dataset, write_dataset
from pinklqr.pipeline.tables import html, markdown

RUN_AGAIN = "Run the same command again."


class Task:
    """A job file's instructions. Each public method is one of the actions that it may name."""

    def __init__(self, file: Path, threads: int) -> None:
        self._file, self._threads = file, threads
        self._job = job = json.loads(file.read_text(encoding="utf-8"))
        if job["code"] != code_digest(job["layer"], job["module"]):
            raise ValueError(f"The code changed after the run began. {RUN_AGAIN}")
        self._case = Case(job["settings"])
        self._outputs = [Path(output) for output in job["outputs"]]
        self._stamp = (
            f"{STAMP}{job['fingerprint']}-{file_digest(path for path, _ in job['inputs'])}"
        )
        self._inputs = self._read(job["inputs"])

    def run(self) -> None:
        getattr(self, self._job["action"])()

    def experiment(self) -> None:
        self._store(self._module("experiments").run(self._case, *self._inputs.values()))

    def part(self) -> None:
        share = Part(self._case["part_index"], self._case["part_count"], self._threads)
        self._store(self._module("experiments").run_part(self._case, share))

    def merge(self) -> None:
        """Work that was not split is its own single part."""
        module, parts = self._module("experiments"), list(self._read(self._job["parts"]).values())
        parts = parts or [module.run_part(self._case, Part(workers=self._threads))]
        self._store(module.merge(self._case, parts))

    def figure(self) -> None:
        from pinklqr.figures._fonts import fonts_for
        from pinklqr.figures._style import STYLE, rc_context

        families, illegible = fonts_for(self._inputs.values())
        if illegible:
            print(
                f"No installed font can show {', '.join(illegible)} in {self._outputs[0]}. Use "
                "other names, or install a font such as Noto Sans CJK, delete Matplotlib's "
                "fontlist cache and the figure, and run again."
            )
        with rc_context(STYLE | {"font.family": families}):
            figure = self._module("figures").draw(list(self._inputs.values()))
            for output in self._outputs:
                kind = output.suffix[1:]
                metadata = {"Keywords": self._stamp} | (
                    {"CreationDate": None} if kind == "pdf" else {}
                )
                with self._writing(output) as partial:
                    figure.savefig(partial, format=kind, metadata=metadata)
                figure.set_layout_engine("none")  # the first save has laid it out

    def audit(self) -> None:
        from pinklqr.audit.verdicts import audit

        self._store_table(audit(self._inputs, **self._case.settings))

    def claims(self) -> None:
        from pinklqr.audit.claims import paper_claims

        self._store_table(paper_claims(self._inputs, **self._case.settings))

    def gate(self) -> None:
        """Apart from `audit`, because Snakemake deletes the outputs of a job that fails."""
        from pinklqr.audit.findings import FAIL

        (table,) = self._inputs.values()
        failed = table.isel(row=table["verdict"] == FAIL)
        if failed.sizes["row"]:
            rows = zip(failed["file"].values, failed["check"].values, strict=True)
            raise ValueError(
                f"{table.attrs['summary']}\n"
                + "".join(f"  {path}: {check}\n" for path, check in rows)
                + "See results/audit.md. To recompute a file, delete it and run again."
            )
        self._store_text(
            self._outputs[0], f"{table.attrs['summary']} See results/audit.md.\n{self._stamp}\n"
        )

    def _module(self, package: str) -> Any:
        return import_module(f"pinklqr.{package}.{self._job['module']}")

    @staticmethod
    def _read(files: list[tuple[str, str]]) -> Mapping[str, xr.Dataset]:
        datasets = {path: read_dataset(Path(path)) for path, _ in files}
        for path, fingerprint in files:
            if not datasets[path].attrs.get("stamp", "").startswith(STAMP + fingerprint):
                raise ValueError(f"{path} was made from other settings or code. {RUN_AGAIN}")
        return datasets

    def _writing(self, output: Path) -> AbstractContextManager[Path]:
        def still_wanted() -> None:
            if not self._file.exists():
                raise ValueError("A later run has changed this job's settings.")

        return atomically(output, still_wanted)

    def _store(self, dataset: xr.Dataset) -> None:
        packages = versions(self._job["layer"])
        dataset = dataset.assign_attrs(
            experiment=self._job["module"] or self._job["action"],
            format_version=FORMAT_VERSION,
            versions=", ".join(f"{name} {version}" for name, version in packages.items()),
            stamp=self._stamp,
            checksum=checksum(dataset),
        )
        with self._writing(self._outputs[0]) as partial:
            write_dataset(dataset, partial)

    def _store_table(self, table: xr.Dataset) -> None:
        self._store(table)
        for output, render in zip(self._outputs[1:], (markdown, html), strict=True):
            self._store_text(output, f"{render(table)}\n<!-- {self._stamp} -->\n")

    def _store_text(self, output: Path, text: str) -> None:
        with self._writing(output) as partial:
            partial.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    try:
        Task(Path(sys.argv[1]), int(sys.argv[2])).run()
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
