"""Every feature through every interface, beside the least that its work could take.

That floor counts the arithmetic, the random numbers and the memory that the plainest statement of
the work needs, at the rates that this machine reaches on large arrays. For a command it adds the
libraries that must be imported, and for the workflow those of each job, on two cores.
"""

import json
import subprocess
import sys
import time
import warnings
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

import pinklqr as pl
from benchmarks.measure import seconds, timed
from benchmarks.plants import arm

# G, H and T. No other benchmark or test has these plants.
SIZES = {
    "small": (*pl.random_plant(3, 1, 1701), 100),
    "robot": (*pl.random_plant(18, 5, 1701), 1000),
    "arm": (*arm(5, 0.01), 1000),
}
PINK = pl.ColoredNoise(sigma=0.3)
BETAS, SIGMAS = np.linspace(0, 2, 11), np.linspace(0.1, 1, 10)
SEARCH = 20  # evaluations, which no search does without
CALL = 1e-4  # seconds that a few dozen calls of NumPy take, however little they do


@cache
def _rates():
    """Seconds per floating-point operation, per normal number, and per number written."""
    A, rng = np.ones((1500, 1500)), np.random.Generator(np.random.SFC64(0))
    works = (lambda: A @ A, 2 * 1500**3), (partial(rng.standard_normal, A.size), A.size)
    return np.array([timed(work)[0] / count for work, count in (*works, (A.copy, A.size))])


def _floor(flops=0, draws=0, written=0):
    return CALL + float(_rates() @ [flops, draws, written])


def _problem(G, H, T, limited=False):
    problem = pl.Problem(G, H, 1, 1, T, s0_cov=0.01)
    return problem.but(state_limits=(-5, 5), action_limits=(-3, 3)) if limited else problem


def _features(G, H, T):
    """Each one's call, and its floor."""
    p, limited, (n, m), d = _problem(G, H, T), _problem(G, H, T, True), H.shape, sum(H.shape)
    K, time_ = pl.lqr_gain(p), np.linspace(0, 1, T + 1)[:, None]
    walk = _floor(4 * T * n * n * d, 0, T * n * n)  # S ← C S Cᵀ + … at each step
    sums = _floor(12 * n**3 * np.log2(T) + 4 * T * n * m)  # the same in total, by doubling
    tails = _floor(0, 20 * T * d)  # a bivariate normal probability is worth about ten draws
    pairs = T * min(T, 500) / 2  # PPO's γλ leaves no weight on steps that are further apart
    update = _floor(4 * pairs * d * d * n, 0, pairs * d * d)

    def episodes(count):
        return _floor(count * T * 2 * d * (n + d), count * T * m)

    primitive = partial(pl.MovementPrimitive, np.sin(3 * time_ + [0, 1]), 0.1 + time_ * [1, 1])
    bound = primitive(constraints=(np.eye(2), [0.9, 0.9]))
    free, bound = (
        pl.GuidedNoise(q, np.ones((m, 2)), pl.ColoredNoise()) for q in (primitive(), bound)
    )
    return {
        "`lqr_gain`": (partial(pl.lqr_gain, p), _floor(200 * n**3)),
        "`expected_cost`": (partial(pl.expected_cost, p, K, PINK), walk),
        "The same, guided": (partial(pl.expected_cost, p, K, free), walk),
        "The same, gSDE redrawn every step": (
            partial(pl.expected_cost, p, K, pl.ParameterNoise(0.03, 1)),
            walk,
        ),
        "`covariances`": (partial(pl.covariances, p, K, PINK), walk),
        "`cost_std`": (partial(pl.cost_std, p, K, PINK), _floor(n * (m * T) ** 2, 0, (m * T) ** 2)),
        "`optimal_gain`": (partial(pl.optimal_gain, p, PINK), SEARCH * sums),
        "The same, OU noise": (partial(pl.optimal_gain, p, pl.OUNoise(0.3)), SEARCH * sums),
        "The same, with delay, lag and sensor noise": (
            partial(
                pl.optimal_gain, p.but(action_delay=2, actuator_lag=0.3, sensor_cov=1e-4), PINK
            ),
            SEARCH * sums,
        ),
        "`optimal_average_gain`": (
            partial(pl.optimal_average_gain, p, pl.ColoredNoise(length=32)),
            SEARCH * sums,
        ),
        "`cost_grid`, 11 × 10": (
            partial(pl.cost_grid, p, K, PINK, beta=BETAS, sigma=SIGMAS),
            walk + 11 * sums,
        ),
        "`gain_grid`, 11 × 10": (
            partial(pl.gain_grid, p, PINK, beta=BETAS, sigma=SIGMAS),
            SEARCH * _floor(110 * (12 * n**3 * np.log2(T) + 4 * T * n * m)),
        ),
        "`simulate`, 10⁴ episodes": (
            partial(pl.simulate, p, K, PINK, 10**4, keep=0),
            episodes(10**4),
        ),
        "The same, 100 under constraints": (
            partial(pl.simulate, p, K, bound, 100, keep=0),
            episodes(100),
        ),
        "`limit_risk`": (partial(pl.limit_risk, limited, K, PINK), walk + tails),
        "`scale_to_risk`": (
            partial(pl.scale_to_risk, limited, K, PINK),
            walk + 5 * tails + episodes(4000),
        ),
        "`recommend`": (partial(pl.recommend, p, K), 101 * sums),
        # These plants saturate, so seven colors are sampled.
        "The same, within limits": (
            partial(pl.recommend, limited, K),
            7 * (walk + 5 * tails + episodes(1000)),
        ),
        "`best_spectrum`": (partial(pl.best_spectrum, p, K), SEARCH * _floor(4 * T * m * n * n)),
        "`robust_noise`, 2 plants": (
            partial(pl.robust_noise, [p, p.but(R=100)]),
            3 * SEARCH * _floor(4 * T * m * n * n) + 82 * sums,
        ),
        "`model_based_loss`": (
            partial(pl.model_based_loss, p.but(process_cov=1e-4), K, PINK, 10**6),
            sums + _floor(40 * m * n**4),
        ),
        "`expected_update`": (partial(pl.expected_update, p, K, PINK), update),
        "`learned_gain`": (partial(pl.learned_gain, p, PINK), SEARCH * update),
        "`train`, 10⁴ episodes": (
            partial(pl.train, p, PINK, 1e-5, 20, 125, 4, "mean"),
            episodes(10**4),
        ),
    }


def _time(work):
    """Once if it is slow. None if it is refused."""
    try:
        first, _ = timed(work, 1)
    except ValueError:
        return None
    return first if first > 2 else min(first, timed(work, 3)[0])


def _python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        assert "above the limit" in done.stderr, done.stderr
        raise ValueError(done.stderr)


@cache
def _importing(modules):
    return timed(partial(_python, "-c", f"import {modules}"), 3)[0]


def _study(folder, G, H, T, **sections):
    system = {"G": G.tolist(), "H": H.tolist(), "s0_cov": 0.01, "horizon": T}
    path = Path(folder, "study.json")
    path.write_text(json.dumps({"systems": {"plant": system}, "noise": {"sigma": 0.3}} | sections))
    return path


def _from_python(size):
    found = {name: (_time(work), floor) for name, (work, floor) in _features(*size).items()}
    grid = pl.cost_grid(p := _problem(*size), pl.lqr_gain(p), PINK, beta=BETAS, sigma=SIGMAS)

    def bare():
        (figure := Figure((7.2, 3), 200)).subplots(1, 3)
        figure.savefig(BytesIO())

    return found | {
        "`plot` of a grid, saved": (_time(lambda: pl.plot(grid).savefig(BytesIO())), _time(bare))
    }


def _from_a_shell(size, floors):
    commands = {
        "cost": "`expected_cost`",
        "gain": "`optimal_gain`",
        "gain --learned": "`learned_gain`",
        "recommend": "`recommend`",
        "recommend --robust": "`best_spectrum`",
    }
    with TemporaryDirectory() as folder:
        ask = partial(_python, "-m", "pinklqr")
        study, start = _study(folder, *size), _importing("numpy, scipy.linalg")
        return {
            f"`pinklqr {command}`": (
                _time(partial(ask, *command.split(), study)),
                start + floors[work],
            )
            for command, work in commands.items()
        }


def _through_the_workflow(size, floors):
    """On two cores, each with its figures and audit."""
    grid = {"sweep": {"beta": BETAS.tolist(), "sigma": SIGMAS.tolist()}}
    off = dict.fromkeys(["spectra", "trajectories", "cost_grid", "gain_grid", "cost_split"], False)
    further = dict.fromkeys(
        ["long_run", "spread", "coverage", "recommendation", "robust_noise"], True
    )
    studies = {
        "The default study": ({"cost_grid": grid, "gain_grid": grid}, 13, "`gain_grid`, 11 × 10"),
        "Five further experiments": (off | further, 15, "`simulate`, 10⁴ episodes"),
    }
    start, job = _importing("snakemake.cli"), _importing("xarray, netCDF4, scipy.linalg")
    found = {}
    for name, (sections, jobs, largest) in studies.items():
        with TemporaryDirectory() as folder:
            study = _study(folder, *size, **sections)
            run = partial(_python, "-m", "pinklqr", "run", study, "--out", folder, "--cores", 2)
            began = time.perf_counter()
            run()
            work = floors[largest] + floors["`simulate`, 10⁴ episodes"]
            found[name] = time.perf_counter() - began, start + (jobs * job + work) / 2
            if len(found) == 1:
                found["The same, with nothing to do"] = _time(run), start
                diff = partial(_python, "-m", "pinklqr", "diff", folder, folder)
                found["`pinklqr diff` of it"] = _time(diff), _importing("xarray, netCDF4")
    return found


def across_the_board():
    columns = []
    with warnings.catch_warnings(action="ignore"):
        for name, size in SIZES.items():
            found = _from_python(size)
            print(f"Timed from Python: {name}.", file=sys.stderr, flush=True)
            floors = {name: floor for name, (_, floor) in found.items()}
            columns.append(
                found | _from_a_shell(size, floors) | _through_the_workflow(size, floors)
            )
    print(
        f"\n| time, and its ratio to the floor | {' | '.join(SIZES)} |\n|---|{'---|' * len(SIZES)}"
    )
    for name in columns[0]:
        cells = (
            "refused" if ours is None else f"{seconds(ours)}, {float(f'{ours / floor:.2g}'):g}×"
            for ours, floor in (column[name] for column in columns)
        )
        print(f"| {name} | {' | '.join(cells)} |")
