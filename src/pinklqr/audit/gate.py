"""The job that fails a run whose audit has failed."""

from pinklqr.audit.findings import FAIL
from pinklqr.io.results import Dataset
from pinklqr.study.step import Step


class Gate(Step):
    """Apart from the audit, because Snakemake deletes the outputs of a job that fails."""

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
