"""Each mistake, put into a copy of the library, must fail the audit: `make test-mutations`."""

import multiprocessing
import re
import shutil

import pytest
from helpers import CART, ROOT, SERVO, only, write_study

SWEEP = {"sweep": {"beta": [0, 2], "sigma": [0, 1]}}
HELD = {"kind": "parameter", "sigma": 0.3, "resample_every": 4}
FULL_MODEL = {"N": [0.2, 0.1], "Q_final": 3, "process_cov": 0.05}
GUIDE = {"demonstrations": [[0, 1, 2], [1, 1, 1]], "steps": 31, "tracking_gain": 9}
HARDWARE = {"action_delay": 2, "actuator_lag": 0.7, "sensor_cov": 0.01}
LATE_CART = CART | HARDWARE | {"s0_mean": [0.5, 0.5], "s0_cov": 0.1}
LATE_PD = {"systems": {"cart": LATE_CART | {"pd": {"position": [1, 0], "dt": 0.1}}}}
STUDIES = {
    "spectra": {"spectra": True},
    "trajectories": {"trajectories": True},
    "cost_grid": {"cost_grid": SWEEP},
    "parameter grid": {"cost_grid": {"noise": HELD, "sweep": {"sigma": [0.1, 0.3]}}},
    "gain_grid": {"gain_grid": SWEEP},
    "cost_split": {"cost_split": True},
    "ou": {"cost_split": {"noise": {"kind": "ou"}}},
    "ou gains": {"gain_grid": {"noise": {"kind": "ou", "theta": 9}, "sweep": {"sigma": [3]}}},
    "random scale": {"cost_split": {"noise": {"random_scale": [0.1, 1]}}},
    "buffer": {"cost_split": {"noise": {"length": 20, "run_on": True}}},
    "monte_carlo": {"monte_carlo": SWEEP | {"episodes": 20_000}},
    "comparison": {"comparison": {"schemes": {"pink": {}, "gSDE": HELD}}},
    "long_run": {"long_run": {"horizons": [10], "schemes": {"pink": {"length": 16}}}},
    "spread": {"spread": {"episodes": 10_000, "schemes": {"pink": {}, "red": {"beta": 2}}}},
    "coverage": {"coverage": {"schemes": {"pink": {}}}},
    "recommendation": {"recommendation": True},
    "spectrum": {"robust_noise": True},
    "learning": {"learned_grid": {"sweep": {"beta": [1]}, "baseline": "critic", "gae_lambda": 0.5}},
    "state critic": {"learned_grid": {"sweep": {"beta": [1]}}},
    "training": {"learning_paths": {"iterations": 100, "batch": 512}},
    "guided": {"cost_split": {"noise": {"guide": GUIDE}}},
    "limits": {"cost_split": {"state_limits": [-1.5, 1.5], "action_limits": [-3, 3]}},
    "servo": {"cost_split": SERVO | {"noise": {"sigma": 0.4}}},
    "clipped servo": {"cost_split": SERVO | {"action_limits": [-1, 1], "noise": {"sigma": 0.6}}},
    "saturation": {
        "systems": {"unstable": {"G": 1.1, "H": 0.1, "s0_cov": 1e-4, "horizon": 100}},
        "cost_split": {"state_limits": [-3, 3], "action_limits": [-1, 1], "noise": {"sigma": 0.6}},
    },
    "task": {
        "systems": {"pendulum": {"gymnasium": "Pendulum-v1", "s0_cov": 1e-4}},
        "reality_check": {"sweep": {"sigma": [0.1]}},
    },
    "full model": {"systems": {"cart": CART | FULL_MODEL}, "cost_split": True},
    "full spread": {
        "systems": {"cart": CART | FULL_MODEL},
        "spread": {"episodes": 10_000, "schemes": {"pink": {}, "red": {"beta": 2}}},
    },
    "hardware": {"systems": {"cart": LATE_CART}, "cost_split": SERVO | {"noise": {"sigma": 0.4}}},
    "late learning": {"systems": {"cart": LATE_CART}, "learned_grid": {"sweep": {"beta": [1]}}},
    "noisy PD": LATE_PD | {"cost_split": True},
    "noisy PD paths": LATE_PD | {"trajectories": True},
    "fitted model": {
        "systems": {"cart": CART | FULL_MODEL | {"s0_mean": [0.5, 0.5], "discount": 0.95}},
        "recommendation": True,
    },
    "named states": {
        "recommendation": {"of": ["v"]},
        "systems": {"cart": CART | {"state_names": ["x", "v"]}},
    },
}
# The mistake: the study that shows it, the file, the right code, and the wrong code.
MUTATIONS = {
    "doubled variance, in the spectra": (
        "spectra",
        "noise/colored.py",
        "power * (length /",
        "2 * power * (length /",
    ),
    "doubled variance, in the cost": (
        "cost_grid",
        "noise/colored.py",
        "power * (length /",
        "2 * power * (length /",
    ),
    "gain_shift with the wrong sign": (
        "gain_grid",
        "experiments/gains.py",
        "optima.gain - K0.gain",
        "K0.gain - optima.gain",
    ),
    "a saving relative to K*": (
        "gain_grid",
        "experiments/gains.py",
        "cost_of_K0 > 0, cost_of_K0,",
        "cost_of_K0 > 0, optimal_cost,",
    ),
    "the optimiser's objective scales the noise": (
        "gain_grid",
        "exact/additive.py",
        "scaled(factors[:, None])",
        "scaled(1.01 * factors[:, None])",
    ),
    "a random scale at its mean, and not its mean square": (
        "random scale",
        "noise/base.py",
        "episode, self.scale_moment(2) ** 0.5",
        "episode, self.scale_moment(1)",
    ),
    "a shaping filter that never forgets": (
        "ou gains",
        "exact/forced_response.py",
        "a * np.eye(m))",
        "np.eye(m))",
    ),
    "the paper's factor on the cross term": (
        "cost_split",
        "exact/forced_response.py",
        '"cross": loop.discounted(2',
        '"cross": loop.discounted(-1',
    ),
    "that factor, in the search for gains": (
        "gain_grid",
        "model/loop.py",
        '"cross": 2',
        '"cross": -1',
    ),
    "an LQR gain for the wrong R": (
        "cost_split",
        "model/lqr.py",
        "(R + R.T) / 2 / size",
        "(R + R.T) / 1.8 / size",
    ),
    "action_scale left out": (
        "cost_grid",
        "noise/base.py",
        "else episode.action_scale * sigma",
        "else sigma",
    ),
    "too few quadrature nodes": (
        "parameter grid",
        "exact/random_gain.py",
        "nodes(count, count",
        "nodes(count - 3, count",
    ),
    "OU noise decays twice as fast": (
        "ou",
        "noise/ornstein_uhlenbeck.py",
        "1 - self.theta * self.dt",
        "1 - 2 * self.theta * self.dt",
    ),
    "a buffer that does not run on": (
        "buffer",
        "noise/base.py",
        "if self.run_on else length",
        "if False else length",
    ),
    "a mean path under the open loop": (
        "trajectories",
        "exact/additive.py",
        "return loop.mean_path()",
        "return loop.perturbed(-loop.K[0]).mean_path()",
    ),
    "noise simulated one step late": (
        "trajectories",
        "noise/base.py",
        "draws[:, t].T",
        "draws[:, t - 1].T",
    ),
    "a simulation without the start's spread": (
        "monte_carlo",
        "sampling/rollout.py",
        "if system.s0_cov.any():",
        "if False:",
    ),
    "power over one step too few": (
        "comparison",
        "exact/additive.py",
        "system.steps / system.actions",
        "system.horizon / system.actions",
    ),
    "a long run that ignores the buffer's end": (
        "long_run",
        "noise/base.py",
        "1 - np.arange(lags) / self.length",
        "np.ones(lags)",
    ),
    "a saving over the horizon relative to K*": (
        "long_run",
        "experiments/gains.py",
        "cost_of_K0 > 0, cost_of_K0,",
        "cost_of_K0 > 0, optimal_cost,",
    ),
    "half the noise's own variance": (
        "spread",
        "exact/additive.py",
        "(diagonal, 2 * f4) if i == j",
        "(diagonal, f4) if i == j",
    ),
    "a one-sided test": (
        "spread",
        "exact/cost.py",
        "1 - 1e-12)) / 2)",
        "1 - 1e-12)) / 2.05)",
    ),
    "coverage of the correlation alone": (
        "coverage",
        "exact/coverage.py",
        "+ 2 * np.log(std)",
        "+ np.log(std)",
    ),
    "N with the wrong sign": (
        "full model",
        "model/loop.py",
        "self.system.N - matmul",
        "-self.system.N - matmul",
    ),
    "the final cost one step early": (
        "full model",
        "_numerics/powers.py",
        "self.baby[rest] @ S[-1] @ self.baby[rest].T",
        "self.baby[rest - 1] @ S[-1] @ self.baby[rest - 1].T",
    ),
    "half the process noise, in the cost": (
        "full model",
        "model/loop.py",
        "s0_moment, self.disturbance[0, 0]",
        "s0_moment, self.disturbance[0, 0] / 2",
    ),
    "half the process noise, in the variance": (
        "full spread",
        "model/loop.py",
        "share * self.disturbance",
        "share / 2 * self.disturbance",
    ),
    "crossings of one limit only": (
        "limits",
        "exact/violation.py",
        "[(below, above)] * (not violation.is_symmetric)",
        "[]",
    ),
    "a bound that ignores saturation": (
        "saturation",
        "exact/risk_curve.py",
        "chances.termination + chances.saturation",
        "chances.termination",
    ),
    "samples that clip on one side only": (
        "saturation",
        "sampling/clipped.py",
        "epsilon\n                np.minimum(np.maximum(action, low, out=action)",
        "epsilon\n                np.minimum(action",
    ),
    "samples that never bound the policy": (
        "saturation",
        "sampling/clipped.py",
        "if bounds_policy:",
        "if False:",
    ),
    "a bound that leaves out the feedback's saturation": (
        "saturation",
        "exact/violation.py",
        "actions, policy])",
        "actions, 0 * policy])",
    ),
    "a bound that ignores constraints": (
        "servo",
        "exact/violation.py",
        "slice(self.violation.terminal))",
        "slice(0))",
    ),
    "samples that ignore constraints": (
        "clipped servo",
        "sampling/clipped.py",
        "if len(self.system.constraint_matrix):",
        "if False:",
    ),
    "a task's curvature off by a ninth": (
        "task",
        "linearisation/modelling.py",
        "(8 * step",
        "(9 * step",
    ),
    "sinusoids priced without their lags": (
        "spectrum",
        "exact/coverage.py",
        "[::-1] * problem.action_scale",
        "[::-1] * 0",
    ),
    "a certificate that overlooks half": (
        "spectrum",
        "design/d_optimal.py",
        "@ gains / paid",
        "@ gains / (2 * paid)",
    ),
    "a critic that is not bootstrapped": (
        "learning",
        "learning/baselines.py",
        "and learner.gae_lambda < 1",
        "and learner.gae_lambda < 0",
    ),
    "a state critic that stops at the time limit": (
        "state critic",
        "learning/baselines.py",
        "learner.bootstrap * at_end",
        "0 * at_end",
    ),
    "a sampled critic that stops there": (
        "training",
        "learning/training.py",
        "phi[..., -batch:] *= learner.bootstrap",
        "phi[..., -batch:] *= 0",
    ),
    "training on half the return": (
        "training",
        "learning/learner.py",
        "self.decay * later",
        "self.decay / 2 * later",
    ),
    "a guide without its share": (
        "guided",
        "noise/primitive.py",
        "self.share * self.root @",
        "self.root @",
    ),
    "a budget spent in part": (
        "recommendation",
        "design/candidates.py",
        "return amount * response",
        "return 0.99 * amount * response",
    ),
    "a delay one step short": (
        "hardware",
        "model/hardware.py",
        "queue[-m:]",
        "queue[-2 * m :][:m]",
    ),
    "the lag's weights swapped": (
        "hardware",
        "model/hardware.py",
        "problem.actuator_lag[:, None]",
        "1 - problem.actuator_lag[:, None]",
    ),
    "constraints on the commanded action": (
        "hardware",
        "model/hardware.py",
        "np.vstack([s, u])",
        "np.vstack([s, a])",
    ),
    "a first measurement without noise": (
        "hardware",
        "model/hardware.py",
        " + first @ sensor_cov @ first.T",
        "",
    ),
    "PD control stores the true position": (
        "noisy PD",
        "model/hardware.py",
        "stored_noise[problem.plant_states :] = v[: problem.memory]",
        "pass",
    ),
    "a first stored position without noise": (
        "noisy PD paths",
        "model/hardware.py",
        "v.T + G @ v.T",
        "v.T",
    ),
    "a critic that sees through the sensor noise": (
        "late learning",
        "model/hardware.py",
        "is_structured else y",
        "is_structured else s",
    ),
    "a model's error that leaves the cost-to-go alone": (
        "fitted model",
        "exact/model_based.py",
        "pushed + C @ Y",
        "pushed",
    ),
    "coverage of the first states, whatever their names": (
        "named states",
        "exact/coverage.py",
        "list(map(names.index, chosen))",
        "list(range(len(chosen)))",
    ),
}
# Each study gets a process of its own, forked from one that has imported all but pinklqr.
LIBRARIES = (
    "matplotlib.figure netCDF4 pydantic pytest scipy.signal scipy.stats snakemake.api xarray"
)
RUN = """
import sys, pathlib
sys.path.insert(0, source)
import helpers, pinklqr
assert pinklqr.__file__.startswith(source)
helpers.run_jobs(where, pathlib.Path(study))
"""


def run(tmp_path, sections, source):
    cart = CART | {"s0_mean": [0.5, 0.5], "s0_cov": 0.1, "action_scale": 1.5}
    study = write_study(tmp_path, only(audit=True, **{"systems": {"cart": cart}} | sections))
    (context := multiprocessing.get_context("forkserver")).set_forkserver_preload(LIBRARIES.split())
    names = {"source": str(source), "where": str(tmp_path), "study": str(study)}
    (process := context.Process(target=exec, args=(RUN, names))).start()
    process.join()
    summary = (tmp_path / "results/audit.md").read_text("utf-8")
    return int(re.search(r"(\d+) failed", summary)[1])


@pytest.mark.parametrize("mistake", MUTATIONS)
def test_the_code_to_mutate_occurs_once_in_its_file(mistake):
    _, file, right, _ = MUTATIONS[mistake]
    assert (ROOT / "src/pinklqr" / file).read_text("utf-8").count(right) == 1


@pytest.mark.mutation
@pytest.mark.parametrize("study", STUDIES)
def test_the_library_as_it_is_passes(tmp_path, study):
    assert run(tmp_path, STUDIES[study], ROOT / "src") == 0


@pytest.mark.mutation
@pytest.mark.parametrize("mistake", MUTATIONS)
def test_a_mistake_fails_the_audit(tmp_path, mistake):
    study, file, right, wrong = MUTATIONS[mistake]
    path = shutil.copytree(ROOT / "src/pinklqr", tmp_path / "src/pinklqr") / file
    code = path.read_text("utf-8")
    assert code.count(right) == 1
    path.write_text(code.replace(right, wrong), "utf-8")
    assert run(tmp_path, STUDIES[study], tmp_path / "src") > 0
