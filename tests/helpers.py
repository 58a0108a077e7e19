"""Problems, studies and ways to run them, shared by the tests."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from matplotlib.text import Text
from scipy.linalg import block_diag
from scipy.signal import StateSpace
from scipy.stats import binom
from snakemake.api import SnakemakeApi
from snakemake.settings.enums import Quietness, RerunTrigger
from snakemake.settings.types import ConfigSettings, DAGSettings, OutputSettings, ResourceSettings
from typer.testing import CliRunner

import pinklqr as pl
from pinklqr.cli.main import app
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._study import EXPERIMENTS, read_study
from pinklqr.pipeline import job
from pinklqr.pipeline.plan import Plan
from pinklqr.pipeline.provenance import fingerprint
from pinklqr.pipeline.wiring import Wiring

ROOT = Path(__file__).parents[1]
G, H = [[1, 0.1], [0, 1]], [[0.005], [0.1]]
CART = {"G": G, "H": H, "Q": 1, "R": 1}
LQR = pl.lqr_gain(pl.Problem(G, H, 1, 1))
FULL_MODEL = {"N": [0.5, 0.2], "Q_final": 10, "process_cov": 0.01}
LIMITED_CART = CART | {"s0_mean": [0.5, 0.5], "horizon": 30}
LIMITED_CART |= {"state_limits": [[-1.4, None], [1.4, None]]}
SERVO = {"constraint_matrix": [-2, -0.5, 2], "constraint_limits": [-5, 3]}  # 2 (a − q) − q̇ / 2
PINK_32 = pl.ColoredNoise(length=32)
PENDULUM = StateSpace([[0, 1], [9.81, 0]], [[0], [1]], np.eye(2), np.zeros((2, 1)))
DEFAULT_SECTIONS = ("spectra", "trajectories", "cost_grid", "gain_grid", "cost_split", "audit")
FIGURES = {figure: name for name, model in EXPERIMENTS.items() for figure in model.figures}
SMALL_SWEEP = {"sweep": {"beta": [0, 1, 2], "sigma": [0, 0.5, 1]}}


def cart(**settings):
    """The double integrator of the reference values."""
    return pl.Problem(**CART | {"s0_mean": [0.5, 0.5], "horizon": 30} | settings)


def random_problem(seed, states=None, actions=None, full=False, **settings):
    """Dense matrices, and a gain that is not LQR and may be unstable.

    A `full` one also has a cross term, a final cost and process noise.
    """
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
    if full:
        coupling, f, w = (
            np.random.default_rng([seed, i]).standard_normal((n, n)) for i in range(3)
        )
        coupling = np.resize(coupling, (n, m))
        defaults |= {"N": 0.8 * q @ coupling @ r.T / np.linalg.norm(coupling, 2)}
        defaults |= {"Q_final": f @ f.T, "process_cov": 0.1 * w @ w.T}
    plant = pl.random_plant(n, m, seed)
    problem = pl.Problem(*plant, q @ q.T, r @ r.T + 0.1 * np.eye(m), **defaults | settings)
    if problem.is_structured:
        return problem, 0.1 * rng.standard_normal(problem.mask.shape) * problem.mask
    return problem, 0.7 * pl.lqr_gain(problem) + 0.05 * rng.standard_normal((m, n))


class Turning(pl.ColoredNoise):
    """Noise with a mixing matrix per step that fits any problem."""

    def mixing(self, problem):
        t, m = np.arange(problem.steps)[:, None, None], problem.actions
        return np.cos(0.3 * t + np.arange(m * m).reshape(m, m))


def gap_width(time):
    return 0.5 - 0.45 * np.exp(-(((time - 0.6) / 0.15) ** 2))


def gap_statistics():
    """The times, mean and covariance of planar demonstrations that pass through a gap."""
    time = np.linspace(0, 1, 40)[:, None]
    mean = np.hstack([np.sin(3 * time), time**2])
    return time, mean, gap_width(time[..., None]) ** 2 * [[1, 0.4], [0.4, 0.8]]


def guided(noise, steps, actions=1, outputs=2, **settings):
    """Under a primitive whose covariance turns as it goes."""
    t, rng = np.linspace(0, 1, steps)[:, None, None], np.random.default_rng(0)
    root = np.cos(4 * t + rng.uniform(0, 6, (outputs, outputs + 1)))
    primitive = pl.MovementPrimitive(root[..., 0], root @ root.mT, rate=20, **settings)
    return pl.GuidedNoise(primitive, 4 * rng.standard_normal((actions, outputs)), noise)


def standard_errors(exact, samples):
    """How far the sample mean lies from the exact value."""
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    return np.abs(samples.mean(axis=0) - exact) / (error + 1e-10 * np.abs(exact).max())


TOPPLING = {"G": 1.1, "H": 0.1, "Q": 1, "R": 1, "s0_cov": 1e-4, "action_limits": [-1, 1]}
WALLED = pl.Problem(**TOPPLING, state_limits=(-3, 3), horizon=999)


def reference_failure_rate(noise, steps=1000, episodes=4000, wall=3, clips_once=False):
    """The share of episodes of the toppling plant that pass the wall. Its policy is bounded."""
    import colorednoise  # not installed everywhere that these helpers are used

    rng, gain = np.random.default_rng(1), pl.lqr_gain(WALLED).item()
    draws = colorednoise.powerlaw_psd_gaussian(noise.beta, (episodes, steps), random_state=rng)
    s, left = 0.01 * rng.standard_normal(episodes), np.zeros(episodes, bool)
    for eps in noise.sigma * draws.T:
        left |= np.abs(s) > wall
        feedback = -gain * s if clips_once else np.clip(-gain * s, -1, 1)
        s = (1.1 * s + 0.1 * np.clip(feedback + eps, -1, 1)) * ~left
    return left.mean()


def is_not_above(share, risk, episodes=4000):
    return binom.sf(share * episodes - 1, episodes, risk) > 1e-4


def radius(problem, K):
    return np.abs(np.linalg.eigvals(problem.G - problem.H @ K @ problem.outputs)).max()


def finite_differences(cost, K):
    steps = 1e-6 * np.eye(K.size).reshape(-1, *K.shape)
    return np.reshape([(cost(K + step) - cost(K - step)) / 2e-6 for step in steps], K.shape)


def cost_gradient(problem, K, noise):
    """The gradient of the expected cost, by central differences."""
    return finite_differences(lambda K: pl.expected_cost(problem, K, noise).total, np.asarray(K))


def only(**sections):
    """A study of the cart, unless `systems` is given, with every other section switched off."""
    return {"systems": {"cart": dict(CART)}} | dict.fromkeys(DEFAULT_SECTIONS, False) | sections


def write_study(where, study):
    path = Path(where, "study.yaml")
    path.write_text(study if isinstance(study, str) else json.dumps(study), encoding="utf-8")
    return path


def steps_of(path, flags=None):
    """The study's steps, with everything refused that a run would refuse before it starts."""
    steps = Plan(read_study([path], flags), path)
    steps.check(steps.jobs)
    return steps


def settings_of(path, flags=None):
    """The params of each job, by rule and system."""
    wiring = Wiring(steps_of(path, flags), Path("state"))
    return {
        (work.rule, work.system): wiring.settings(work.rule)({"system": work.system})
        for work in wiring.plan.jobs
        if not work.part
    }


def case_of(path, system="cart", experiment="", flags=None):
    steps = Plan(read_study([path], flags), path)
    section = getattr(steps.study, experiment, SystemExperiment())
    return steps.resolve(section, system).with_system(steps.built_system(system))


def run_jobs(where, study, threads=1, save_figures=False):
    """The commands that Snakemake finds due, run in this process to save starting Python.

    Figures are drawn, but by default not laid out and saved, which takes most of their time.
    """
    Path(where).mkdir(exist_ok=True)
    source = study if isinstance(study, Path) else write_study(where, study)
    with SnakemakeApi(OutputSettings(quiet={Quietness.ALL})) as api, chdir(where):
        given = ConfigSettings(config={"study_file": str(source)})
        loaded = api.workflow(ResourceSettings(cores=1), given, snakefile=ROOT / "Snakefile")
        loaded.dag(DAGSettings(rerun_triggers={RerunTrigger.MTIME, RerunTrigger.PARAMS}))
        workflow = loaded._workflow
        workflow._prepare_dag(forceall=False, ignore_incomplete=True, lock_warn_only=True)
        workflow._build_dag()
        dag, wiring = workflow.dag, workflow.globals["study"]
        due = [j for level in dag.toposorted() for j in level if dag.needrun(j) and j.shellcmd]
        wiring.freeze(fingerprint(j.params.function, j.params.settings) for j in due)
        for j in due:
            if ".figures." in j.params.function and not save_figures:
                pl.plot([path for path in j.input if path.endswith(".nc")], j.rule.name)
                continue
            words = shlex.split(j.shellcmd.replace("\\\n", ""))
            arguments = words[words.index("pinklqr.pipeline.job") + 1 : -2]
            job.main([*arguments, "--threads", str(threads)])
    return Path(where, "results")


EXTENSIONS = {
    "comparison": {"schemes": {"pink": {}, "gSDE": {"kind": "parameter", "resample_every": 8}}},
    "long_run": {"horizons": [10, 40], "schemes": {"pink": {"length": 16}, "red": {"beta": 2}}},
    "spread": {"episodes": 10_000},
    "coverage": {"schemes": {"pink": {}, "step": {"kind": "parameter", "resample_every": 1}}},
    "recommendation": True,
    "robust_noise": True,
    "learned_grid": {"sweep": {"beta": [0, 1], "sigma": [0.5, 1]}, "gae_lambda": 0.9},
    "learning_paths": {"iterations": 60, "batch": 64},
    "learning_speed": {
        "sweep": {"beta": [0, 1]},
        "batches": [16],
        "runs": 9,
        "episodes": 1024,
        "s0_cov": 1,
    },
}
POLE = {"gymnasium": "InvertedPendulum-v5", "Q": 1, "R": 1, "horizon": 40}


@pytest.fixture(scope="session")
def everything(tmp_path_factory):
    """The results of every experiment that needs no environment."""
    study = {
        "seed": 2**100,
        "horizon": 30,
        "systems": {"cart": CART | {"s0_mean": [0.5, 0.5], "state_names": ["$x_1$", "_v<b>"]}},
        "cost_grid": SMALL_SWEEP,
        "gain_grid": SMALL_SWEEP,
        "monte_carlo": SMALL_SWEEP | {"episodes": 10_000},
    }
    return run_jobs(tmp_path_factory.mktemp("everything"), study | EXTENSIONS)


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    """The results of the experiments on a Gymnasium task."""
    check = {"sweep": {"beta": [0, 1], "sigma": [0.02, 0.3]}, "episodes": 40}
    guide = {
        "demonstrations": [[0, 1, 2], [1, 1, 1, 1]],
        "steps": 41,
        "tracking_gain": 30,
        "normals": 1,
        "bounds": 1.0,
    }
    guidance = {"guide": guide, "episodes": 1000, "risk": 0.4, "schemes": {"pink": {}}}
    guidance["clips_once"] = True  # at that risk, a bounded policy lets the pole run away
    np.savez((where := tmp_path_factory.mktemp("task")) / "gain.npz", weights=[[0.9, 8, 1.2, 1.5]])
    balanced = {"gymnasium": POLE["gymnasium"], "policy": "gain.npz", "horizon": 40}
    measured = {"systems": ["balanced"], "sweep": {"beta": [0, 1], "sigma": [0.02, 0.3]}}
    sections = {"reality_check": check, "guidance": guidance, "measurement": measured}
    return run_jobs(where, only(systems={"pole": POLE, "balanced": balanced}, **sections))


def load(results, name):
    return xr.load_dataset(results / f"{name}.nc")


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


def command(*arguments, status=0):
    """A quick command, in this process."""
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == status, (done.output, done.exception)
    return done


def written(where):
    """When each output was last written."""
    files = [*Path(where).glob("results/**/*.*"), *Path(where).glob("figures/*.*")]
    return {p.relative_to(where).as_posix(): (p.stat().st_mtime_ns, p.stat().st_ino) for p in files}


def rewritten(where, before):
    return {path for path, stamp in written(where).items() if before.get(path) != stamp}


def words(name, *datasets):
    figure = pl.plot(datasets, name)
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split()), figure


def noise_covariance(noise, steps):
    return noise.covariance_over(cart(horizon=steps - 1)).matrix()


def visible_text(figure):
    figure.draw_without_rendering()
    return " ".join(text.get_text() for text in figure.findobj(Text) if text.get_visible())


SCHEMES = [
    pl.WhiteNoise(0.5),
    pl.ColoredNoise(2, 0.5),
    pl.ColoredNoise(1, length=20, run_on=True),
    pl.OUNoise(1),
    guided(pl.ColoredNoise([2, 0.5], [1, 2], length=20, run_on=True, schedule=[1, 0.5]), 31),
    pl.SinusoidNoise([0.2, 0, 0.5, 0, 0, 0.3], length=10, run_on=True),
    pl.OUNoise(0.3, stationary=True),
    pl.GaussianNoise(spectrum=[0, 2, 0, 0]),
    pl.GaussianNoise(autocovariance=0.8 ** np.arange(31)),
    pl.GaussianNoise(0.2, covariance=np.ones((31, 31))),
    pl.ColoredNoise(schedule=[1, 0]),
    pl.ParameterNoise(0.3),
    pl.ParameterNoise(0.5, resample_every=4),
    pl.ParameterNoise(0.5, resample_every=1),
]


def copies(problem, K, count):
    blocks = {
        k: block_diag(*[getattr(problem, k)] * count)
        for k in (*"GHQRN", "Q_final", "process_cov", "s0_cov", "mask")
    }
    mean = np.tile(problem.s0_mean, count)
    large = pl.Problem(**blocks, s0_mean=mean, horizon=problem.horizon, discount=problem.discount)
    return large, block_diag(*[K] * count)


def table_rows(page, header):
    lines = (ROOT / page).read_text("utf-8").split(header)[1].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
