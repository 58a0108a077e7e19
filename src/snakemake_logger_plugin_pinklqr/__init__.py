"""`snakemake --logger pinklqr`: a progress bar, warnings and the causes of failures, and no more.

Snakemake finds its plugins by this package's name. Anything but a real run logs as it always does.
"""

import logging
import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

START_SECONDS = 1.5  # that each job takes to start Python
# How Python reports a command that a signal ended, and a shell whose last command it ended.
SIGNALLED = re.compile(r"died with <Signals\.\w+: (\d+)>|returned non-zero exit status (\d+)")
STOPPED = "Stopped by SIGTERM; running jobs are left to end. Run the same command again to go on."


class LogHandler(LogHandlerBase):  # type: ignore[misc]
    writes_to_stream = True
    writes_to_file = needs_rulegraph = has_formatter = has_filter = False

    def __post_init__(self) -> None:
        self.quiet = self.is_stopping = False
        self.bar: Any = None
        self.waiting: dict[int, float] = {}
        self.running: dict[int, str] = {}
        self.errors: dict[int | None, str] = {}  # by thread, each of which runs one job at a time

    def filter(self, record: logging.LogRecord) -> bool:
        """The bar needs every record, so the filter that Snakemake attaches is left to `emit`."""
        return True

    def emit(self, record: logging.LogRecord) -> None:
        fields, event = vars(record), getattr(record, "event", None)
        self.quiet |= event == LogEvent.WORKFLOW_STARTED and not self.common_settings.dryrun
        if not self.quiet:
            if super().filter(record) and not record.getMessage().startswith("Assuming unre"):
                print(
                    self.format(record),
                    file=sys.stdout if self.common_settings.stdout else sys.stderr,
                )
        elif fields.get("job_seconds"):
            self._start({job: START_SECONDS + s for job, s in fields["job_seconds"].items()})
        elif event == LogEvent.JOB_INFO:
            self.running[fields["jobid"]] = " ".join(
                [fields["rule_name"], *fields["wildcards"].values()]
            )
        elif event == LogEvent.JOB_FINISHED:
            self.running.pop(fields["job_id"], None)
            self.waiting.pop(fields["job_id"], None)
        elif event == LogEvent.JOB_ERROR:
            self._failed(fields, self.errors.pop(record.thread, ""))
        elif record.getMessage().startswith("RuleException"):
            self.errors[record.thread] = record.getMessage()
        elif record.getMessage().startswith("Will exit after finishing"):
            if not self.is_stopping:
                print(STOPPED, file=sys.stderr)
            self.is_stopping = True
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

    def _failed(self, fields: dict[str, Any], error: str) -> None:
        if (name := self.running.pop(fields["jobid"], None)) is None:
            return  # Snakemake repeats its failures at the end
        causes = [fields.get("rule_msg")]
        for log in fields["log"]:
            with suppress(OSError):
                causes.append(Path(log).read_text(errors="replace").strip())
        said = "\n".join(filter(None, [*causes, _signal_note(error)]))
        print(f"{name} failed.\n{said or _why_silent(fields['log'])}", file=sys.stderr)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
        super().close()


def _why_silent(logs: list[str]) -> str:
    """On a full disk, a job cannot write its log either."""
    try:
        with TemporaryFile(dir=Path(logs[0]).parent if logs else ".", buffering=0) as probe:
            probe.write(b"?")
            os.fsync(probe.fileno())
    except OSError as error:
        return f"Its log could not be written: {error.strerror}."
    return "It left no message."


def _signal_note(error: str) -> str:
    if not (match := SIGNALLED.search(error)):
        return ""
    number = int(match[1]) if match[1] else int(match[2]) - 128
    if number == signal.SIGKILL:
        return "It was killed by SIGKILL, which is also what happens when memory runs out."
    names = {known.value: known.name for known in signal.Signals}
    return f"It was stopped by {names[number]}." if number in names else ""


def _is_worth_saying(record: logging.LogRecord) -> bool:
    """Snakemake follows each failure with its command, and with advice to look above."""
    message = record.getMessage()
    if record.levelno < logging.WARNING:
        return message.startswith("Nothing to be done")
    return not message.startswith(("Shutting", "Exiting", "WorkflowError:\nAt least"))
