"""Problems, studies and ways to run them, shared by the tests."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np

import pinklqr as pl
from pinklqr.pipeline import folder
from pinklqr.pipeline.job import Task
from pinklqr.pipeline.plan import plan
from pinklqr.study.reading import read_study

ROOT = Path(__file__).parents[1]
G, H = [[1, 0.1], [0, 1]], [[0.005], [0.1]]
CART = {"G": G, "H": H, "Q": 1, "R": 1}
LQR = pl.lqr_gain(pl.Problem(G, H, 1, 1))
DEFAULT_SECTIONS = ("spectra", "trajectories", "cost_grid", "gain_grid", "cost_split", "audit")
SMALL_SWEEP = {"sweep": {"beta": [0, 1, 2], "sigma": [0, 0.5, 1]}}


def cart(**settings):
    """The double integrator of the reference values."""
    return pl.Problem(**CART | {"s0_mean": [0.5, 0.5]} | settings)


def random_problem(seed, states=None, actions=None, **settings):
    """Full Q, R and start covariance, and a gain that is not LQR and may be unstable."""
    rng = np.random.default_rng(seed)
    n, m = states or rng.integers(1, 8), actions or rng.integers(1, 6)
    q, r, s = (rng.standard_normal((size, size)) for size in (n, m, n))
    defaults = {
        "horizon": rng.integers(1, 60),
        "s0_mean": rng.standard_normal(n),
        "s0_cov": s @ s.T / n,
        "action_scale": rng.uniform(0.5, 2, m),
        "discount": rng.choice([1, 0.95]),
    }
    plant = pl.random_plant(n, m, seed)
    problem = pl.Problem(*plant, q @ q.T, r @ r.T + 0.1 * np.eye(m), **defaults | settings)
    if problem.is_structured:
        return problem, 0.1 * rng.standard_normal(problem.mask.shape) * problem.mask
    return problem, 0.7 * pl.lqr_gain(problem) + 0.05 * rng.standard_normal((m, n))


def standard_errors(exact, samples):
    """How far the sample mean lies from the exact value."""
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    return np.abs(samples.mean(axis=0) - exact) / (error + 1e-10 * np.abs(exact).max())


def only(**sections):
    """A study of the cart, unless `systems` is given, with every other section switched off."""
    return {"systems": {"cart": dict(CART)}} | dict.fromkeys(DEFAULT_SECTIONS, False) | sections


def write_study(where, study):
    path = Path(where, "study.yaml")
    path.write_text(study if isinstance(study, str) else json.dumps(study), encoding="utf-8")
    return path


def jobs_of(path, flags=None):
    return plan(read_study([path], flags), path)


def run_jobs(where, study, threads=1):
    """The workflow's jobs that are not current, in this process: what Snakemake would run."""
    Path(where).mkdir(exist_ok=True)
    jobs = jobs_of(study if isinstance(study, Path) else write_study(where, study))
    with chdir(where):
        current = folder.current_jobs(jobs)
        folder.write_job_files(jobs)
        for job in jobs:
            if job not in current:
                Task(Path(job.file), threads).run()
    return Path(where, "results")


def python(*arguments, check=True, env=None, interpreter=sys.executable, **options):
    """With no environment activated."""
    done = subprocess.run(
        [interpreter, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": os.defpath} | (env or {}),
        **options,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def pinklqr(*arguments, **options):
    return python("-m", "pinklqr", *arguments, **options)


def written(where):
    """When each output was last written."""
    files = [*Path(where).glob("results/**/*.*"), *Path(where).glob("figures/*.*")]
    return {p.relative_to(where).as_posix(): (p.stat().st_mtime_ns, p.stat().st_ino) for p in files}


def rewritten(where, before):
    return {path for path, stamp in written(where).items() if before.get(path) != stamp}
