"""Reading stamps back. A damaged file can crash or hang HDF5, so another process opens them."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

PATTERN = rb"pinklqr-stamp:[0-9a-f]{24}-[0-9a-f]{24}"
ENDINGS = {".png": b"IEND\xaeB`\x82", ".pdf": b"%%EOF\n", ".svg": b"</svg>\n"}
MOST_SECONDS = 60  # to open one file


def read_stamps(paths: Iterable[str]) -> dict[str, str | None]:
    """The stamp of each file that exists, and None for one that is damaged or not ours."""
    stamps = {path: _written_stamp(Path(path)) for path in paths if os.path.lexists(path)}
    waiting = [path for path, stamp in stamps.items() if stamp and path.endswith(".nc")]
    while waiting:
        command = [sys.executable, "-P", __file__]
        given = "\0".join(waiting)
        ready, *read = subprocess.run(
            command, input=given, capture_output=True, text=True
        ).stdout.split() or [""]
        if not ready:
            raise OSError(f"{sys.executable} cannot import netCDF4. Install pinklqr again.")
        # If the process died, the first file without an answer killed it.
        for path, stamp in zip(waiting, [*read, ""], strict=False):
            stamps[path] = stamp if re.fullmatch(PATTERN.decode(), stamp) else None
        waiting = waiting[len(read) + 1 :]
    return stamps


def _written_stamp(path: Path) -> str | None:
    if not path.is_file():
        return None
    if path.suffix == ".nc":
        return "to be read"
    content = path.read_bytes()
    match = re.search(PATTERN, content)
    return match[0].decode() if match and content.endswith(ENDINGS.get(path.suffix, b"")) else None


if __name__ == "__main__":
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    from netCDF4 import Dataset

    print("ready", flush=True)
    for name in sys.stdin.read().split("\0"):
        signal.alarm(MOST_SECONDS)
        with Dataset(name) as dataset:
            for variable in dataset.variables.values():
                # Text lies in HDF5's heaps. Damaged numbers can be read, and fail their checksum.
                _ = vars(variable), variable[...] if variable.dtype is str else None
            print(str(vars(dataset).get("stamp", "none")).split()[0], flush=True)
