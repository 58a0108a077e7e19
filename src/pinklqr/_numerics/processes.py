"""Worker processes."""

import os
import time
from contextlib import suppress
from threading import Thread


def end_with(parent: int) -> None:
    """Ends this worker once that process has ended. If it was killed, it could not see to that."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    Thread(target=watch, daemon=True).start()
