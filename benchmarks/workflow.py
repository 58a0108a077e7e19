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
import json, pathlib, sys
job = json.loads(pathlib.Path(sys.argv[1]).read_text())
import netCDF4, numpy, xarray
if job["action"] == "figure":
    import matplotlib.backends.backend_agg, matplotlib.backends.backend_pdf, matplotlib.figure
elif job["action"] != "gate" and job["module"] not in ("spectra", "noise"):
    import scipy.linalg
for output in job["outputs"]:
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
        shutil.copy(ROOT / "Snakefile", stub)
        (stub / "job.py").write_text(IMPORT_ONLY)
        rules = stub / "workflow/rules/common.smk"
        rules.write_text(rules.read_text().replace("-m pinklqr.pipeline.job", f"{stub}/job.py"))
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
    study = {
        "systems": {"cart": {"G": [[1, 0.1], [0, 1]], "H": [0.005, 0.1]}},
        "monte_carlo": {"episodes": episodes, "jobs": 1, "sweep": {"beta": [1]}},
    }
    study |= dict.fromkeys(["spectra", "trajectories", "cost_grid", "gain_grid"], False)
    study |= dict.fromkeys(["cost_split", "audit"], False)
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "study.json").write_text(json.dumps(study))
        _snakemake(ROOT, folder, "--dry-run", "--configfile", folder / "study.json")
        (job,) = folder.glob(".pinklqr/jobs/*.json")
        command = [
            sys.executable,
            "-c",
            PEAK_OF_CHILD,
            sys.executable,
            "-m",
            "pinklqr.pipeline.job",
        ]
        peak = int(subprocess.check_output([*command, job, "1"], cwd=folder))
        found = xr.load_dataset(folder / "results/cart/monte_carlo.nc")
    assert (abs(found["sample_mean"] - found["cost"]) < 4 * found["standard_error"]).all()
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def monte_carlo_memory():
    small, large = _monte_carlo_megabytes(10**6), _monte_carlo_megabytes(10**7)
    detail = f"{large:.0f} MB / {small:.0f} MB"
    row("Monte Carlo rule, 10⁶ to 10⁷ episodes: memory", large / small, detail, at_most=1.1)
    row("Monte Carlo rule, 10⁷ episodes: megabytes", large, "", at_most=500)
