"""The workflow's rows."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import xarray as xr

from benchmarks.measure import row, seconds, timed

ROOT = Path(__file__).parents[1]

# Stands in for pipeline.job: it imports what the job would, and touches the outputs.
IMPORT_ONLY = """
import pathlib, sys
function, words = sys.argv[1], sys.argv
outputs = words[words.index("--output") + 1 : words.index("--threads")]
import netCDF4, numpy, xarray
if ".figures." in function:
    import matplotlib.backends.backend_agg, matplotlib.backends.backend_pdf, matplotlib.figure
else:
    import pydantic.main
    if function.split(".")[3] not in ("Gate", "Spectra", "Draws", "Build"):
        import scipy.linalg
for output in outputs:
    pathlib.Path(output).touch()
"""
PEAK_OF_CHILD = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def _snakemake(source, folder, *flags):
    command = [sys.executable, "-m", "snakemake", "-s", source / "Snakefile", "-d", folder, *flags]
    subprocess.run(command, check=True, capture_output=True)


def _paper(source, cores):
    with TemporaryDirectory() as folder:
        _snakemake(source, folder, "--cores", str(cores))
        results = [path for path in Path(folder).glob("results/*/*.nc") if path.stat().st_size]
        return {path.relative_to(folder): xr.load_dataset(path).checksum for path in results}


def paper():
    with TemporaryDirectory() as name:
        stub = Path(name)
        for part in ("workflow", "config", "profiles"):
            shutil.copytree(ROOT / part, stub / part)
        (stub / "job.py").write_text(IMPORT_ONLY)
        wired = "study = load_study(workflow, config)"
        swap = f'study.command = study.command.replace("-m pinklqr.pipeline.job", "{stub}/job.py")'
        snakefile = (ROOT / "Snakefile").read_text().replace(wired, f"{wired}\n{swap}")
        (stub / "Snakefile").write_text(snakefile)
        imports, _ = timed(lambda: _paper(stub, 2), 3)
    two, on_two = timed(lambda: _paper(ROOT, 2), 3)
    one, on_one = timed(lambda: _paper(ROOT, 1), 3)
    assert on_one == on_two != {}
    row(
        "paper, 2 cores: time in import-only runs",
        two / imports,
        seconds(two, imports),
        at_most=1.5,
    )
    row("paper: times faster on 2 cores than on 1", one / two, seconds(one, two), at_least=1.5)


def _monte_carlo_megabytes(episodes):
    plant = {"system": "cart", "G": [[1, 0.1], [0, 1]], "H": [0.005, 0.1], "Q": 1, "R": 1}
    settings = {"seed": 0, "horizon": 30, "noise": {"kind": "colored"}, "sweep": {"beta": [1]}}

    def job(function, given, *files):
        command = [sys.executable, "-m", "pinklqr.pipeline.job", f"pinklqr.experiments.{function}"]
        return [*command, "--settings", json.dumps(given), *files]

    with TemporaryDirectory() as folder:
        subprocess.run(job("problem.Build.run", plant, "--output", "p.nc"), cwd=folder, check=True)
        files = "--input", "p.nc", "--output", "costs.nc"
        command = job("costs.MonteCarlo.run", settings | {"episodes": episodes}, *files)
        peak = int(
            subprocess.check_output([sys.executable, "-c", PEAK_OF_CHILD, *command], cwd=folder)
        )
        found = xr.load_dataset(Path(folder, "costs.nc"))
    assert (abs(found["sample_mean"] - found["cost"]) < 4 * found["standard_error"]).all()
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def monte_carlo_memory():
    small, large = _monte_carlo_megabytes(10**6), _monte_carlo_megabytes(10**7)
    detail = f"{large:.0f} MB / {small:.0f} MB"
    row("Monte Carlo rule, 10⁶ to 10⁷ episodes: memory", large / small, detail, at_most=1.1)
    row("Monte Carlo rule, 10⁷ episodes: megabytes", large, "", at_most=500)
