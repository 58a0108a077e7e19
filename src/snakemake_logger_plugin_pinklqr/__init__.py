"""`snakemake --logger pinklqr`: a progress bar, warnings and the causes of failures, and no more.

Snakemake finds its plugins by this package's name. Anything but a real run logs as it always does.
"""

import logging
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase

START_SECONDS = 1.5  # that each job takes to start Python


class LogHandler(LogHandlerBase):  # type: ignore[misc]
    writes_to_stream = True
    writes_to_file = needs_rulegraph = has_formatter = False
    has_filter = True

    def __post_init__(self) -> None:
        from snakemake.logging import DefaultFilter

        given = self.common_settings
        self.usual = DefaultFilter(
            given.quiet, given.debug_dag, given.verbose, given.dryrun, given.printshellcmds
        )
        self.quiet = False
        self.bar: Any = None
        self.waiting: dict[int, float] = {}
        self.running: dict[int, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        fields, event = vars(record), getattr(record, "event", None)
        self.quiet |= event == "workflow_started" and not self.common_settings.dryrun
        if not self.quiet:
            if self.usual.filter(record) and not record.getMessage().startswith("Assuming unre"):
                print(
                    self.format(record),
                    file=sys.stdout if self.common_settings.stdout else sys.stderr,
                )
        elif fields.get("job_seconds"):
            self._start({job: START_SECONDS + s for job, s in fields["job_seconds"].items()})
        elif event == "job_info":
            self.running[fields["jobid"]] = " ".join(
                [fields["rule_name"], *fields["wildcards"].values()]
            )
        elif event == "job_finished":
            self.running.pop(fields["job_id"], None)
            self.waiting.pop(fields["job_id"], None)
        elif event == "job_error":
            self._failed(fields)
        elif _is_worth_saying(record):
            print(record.getMessage(), file=sys.stderr)
        self._show()

    def _start(self, seconds: dict[int, float]) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        self.waiting, self.count, self.total = seconds, len(seconds), sum(seconds.values())
        self.began, console = time.monotonic(), Console(stderr=True)
        if console.is_terminal:
            columns = BarColumn(20), TextColumn("{task.description}", markup=False)
            self.bar = Progress(*columns, console=console, transient=True)
            self.task = self.bar.add_task("", total=self.total)
            self.bar.start()
        else:
            print(f"Running {self.count} job{'s' * (self.count > 1)}.", file=sys.stderr)

    def _show(self) -> None:
        if self.bar is None:
            return
        left = sum(self.waiting.values())
        done = self.total - left
        # Estimates give the share that is left, and the clock gives the pace.
        pace = (
            (time.monotonic() - self.began) / done
            if done > self.total / 20
            else 1 / max(1, len(self.running))
        )
        seconds = left * pace
        clock = f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
        names = ", ".join(list(self.running.values())[:3]) + ", …" * (len(self.running) > 3)
        text = f"{self.count - len(self.waiting)}/{self.count} jobs, about {clock} left: {names}"
        self.bar.update(self.task, completed=done, description=text)

    def _failed(self, fields: dict[str, Any]) -> None:
        if (name := self.running.pop(fields["jobid"], None)) is None:
            return  # Snakemake repeats its failures at the end
        causes = [fields.get("rule_msg")]
        for log in fields["log"]:
            with suppress(OSError):
                causes.append(
                    Path(log.removesuffix(" (check log file(s) for error details)")).read_text(
                        errors="replace"
                    )
                )
        said = "\n".join(filter(None, causes)).strip()
        print(
            f"{name} failed.\n{said or 'It left no message; it may have run out of memory.'}",
            file=sys.stderr,
        )

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
        super().close()


def _is_worth_saying(record: logging.LogRecord) -> bool:
    """Snakemake follows each failure with its command, and with advice to look above."""
    message = record.getMessage()
    if record.levelno < logging.WARNING:
        return message.startswith("Nothing to be done")
    return not message.startswith(
        ("RuleException", "Shutting", "Exiting", "WorkflowError:\nAt least")
    )
