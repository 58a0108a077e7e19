"""The audit of results with an action delay, an actuator lag and sensor noise."""

import numpy as np
import pytest
from helpers import CART, FULL_MODEL, SERVO, TOPPLING, cart, load, only, run_jobs

import pinklqr as pl
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.reference.moments import estimated_seconds
from pinklqr.audit.reference.risk import has_formula
from pinklqr.audit.verdicts import findings
from pinklqr.io.results import checksum

HARDWARE = {"action_delay": 2, "actuator_lag": 0.5, "sensor_cov": 0.01}
LATE_CART = CART | HARDWARE | {"s0_mean": [0.5, 0.5], "state_names": ["x", "v"]}
PD = {"pd": {"position": [1, 0], "dt": 0.1}}
MASKED = {
    "G": [[1, 0.1, 0], [0, 0.95, 0.1], [0, 0, 0.9]],
    "H": [[0.005, 0], [0.1, 0.02], [0, 0.1]],
    "Q": 1,
    "R": 1,
    "s0_mean": 0.5,
    "outputs": [[1, 0.5, 0], [0, 1, 1]],
    "mask": [[1, 1], [0, 1]],
    "action_delay": 1,
    "actuator_lag": [0.6, 0],
    "sensor_cov": [[0.2, 0.05], [0.05, 0.1]],
}
LIMITED = LATE_CART | SERVO | {"s0_cov": 0.001, "state_limits": [-2, 2]}
HELD = {"kind": "parameter", "sigma": 0.2, "resample_every": 4}
SWEEP = {"sweep": {"beta": [1], "sigma": [0, 0.5]}}
SCHEMES = {"schemes": {"pink": {}, "gSDE": HELD}}
GUIDE = {"demonstrations": [[0, 1, 2], [1, 1, 1]], "steps": 13, "tracking_gain": 9}
SECTIONS = {
    "trajectories": {"sweep": {"beta": [1]}, "paths": 40},
    "cost_grid": SWEEP,
    "gain_grid": SWEEP,
    "cost_split": True,
    "monte_carlo": SWEEP | {"episodes": 4000},
    "comparison": SCHEMES,
    "long_run": {"horizons": [10], "schemes": {"pink": {"length": 8}}},
    "spread": {"episodes": 4000, "schemes": {"pink": {}, "red": {"beta": 2}}},
    "coverage": SCHEMES,
    "recommendation": True,
    "robust_noise": True,
    "learned_grid": {"sweep": {"beta": [1]}, "gae_lambda": 0.7},
    "learning_paths": {"iterations": 60, "batch": 64},
    "learning_speed": {"sweep": {"beta": [1]}, "batches": [16], "runs": 9, "episodes": 512},
}


def audited(where, systems, **sections):
    """Runs a study, whose audit must fail nothing and pass nearly everything."""
    study = only(systems=systems, horizon=12, audit={"episodes": 4000}) | sections
    table = load(results := run_jobs(where, study), "audit").to_dataframe()
    others = table[table["verdict"] != "pass"]
    assert "FAIL" not in set(others["verdict"]), others.to_string()
    assert len(others) < 0.05 * len(table), others.to_string()
    return results


def fails(result):
    return any(f.judge(1000)[0] == "FAIL" for f in findings(Evidence(result, 0, 2000)))


@pytest.mark.parametrize(
    ("hardware", "cost"),
    [
        ({"sensor_cov": 0.01}, 73.938362),
        ({"action_delay": 2}, 98.216046),
        ({"actuator_lag": 0.7}, 91.861055),
        (HARDWARE | {"actuator_lag": 0.7}, 129.581110),
    ],
)
def test_reference_values(hardware, cost):
    K = pl.lqr_gain(pl.Problem(**CART))
    result = pl.run("cost_split", pl.Problem(**CART | hardware), K=K, noise={"sigma": 1})
    evidence = Evidence(result, 0)
    assert evidence.cost(K, evidence.noise) == pytest.approx(cost, abs=1e-6)
    assert not fails(result)


@pytest.mark.slow
@pytest.mark.parametrize(
    "system",
    [LATE_CART | FULL_MODEL | {"discount": 0.97}, MASKED, LATE_CART | PD],
    ids=["full model", "outputs and mask", "PD"],
)
def test_every_experiment_passes(tmp_path, system):
    audited(tmp_path, {"plant": system}, **SECTIONS)


@pytest.mark.slow
def test_limits_and_constraints_pass(tmp_path):
    systems = {
        "servo": LIMITED,
        "clipped": LIMITED | PD | {"sensor_cov": 1e-4, "action_limits": [-1.6, 1.6]},
        "windup": TOPPLING | HARDWARE | {"sensor_cov": 0.002, "horizon": 60},
    }
    sections = {"cost_grid": SWEEP, "comparison": SCHEMES, "recommendation": True}
    results = audited(tmp_path, systems, noise={"sigma": 0.5}, **sections)
    for name in systems:
        assert load(results, f"{name}/cost_grid")["episode_risk"].max() > 1e-3


def test_guidance_passes(tmp_path):
    guide = GUIDE | {"normals": 1, "bounds": 1.2}
    guidance = {"guide": guide, "episodes": 1000, "risk": 0.3, "schemes": {"pink": {}}}
    servo = LIMITED | PD | {"sensor_cov": 1e-4, "action_limits": [-6, 6]}
    audited(tmp_path, {"servo": servo}, guidance=guidance)


@pytest.mark.parametrize("resample_every", [1, 4])
def test_parameter_noise_passes(tmp_path, resample_every):
    grids = {name: {"sweep": {"sigma": [0.2]}} for name in ("cost_grid", "gain_grid")}
    noise = HELD | {"resample_every": resample_every}
    sections = {"trajectories": {"paths": 40}, "cost_split": True} | grids
    audited(tmp_path, {"masked": MASKED, "pd": LATE_CART | PD}, noise=noise, **sections)


def test_coverage_of_named_states_passes(tmp_path):
    systems = {"cart": LATE_CART, "masked": MASKED | {"state_names": ["v", "z", "x"]}}
    of = {"of": ["x"]}
    results = audited(tmp_path, systems, recommendation=of, best_spectrum=of, robust_noise=True)
    for name in "recommendation", "best_spectrum":
        result = load(results, f"masked/{name}").assign_attrs(of='["z"]')
        assert fails(result.assign_attrs(checksum=checksum(result)))


@pytest.mark.parametrize("name", ["sensor_noise", "sensor_cov", "actuator_lag", "action_delay"])
def test_the_audit_sees_other_hardware(name):
    result = pl.run("comparison", cart(**HARDWARE, horizon=12), schemes={"pink": {}})
    assert not fails(result)
    wrong = result.assign_attrs(action_delay=3)
    if name in result:
        wrong = result.assign({name: 1.5 * result[name]})
    assert fails(wrong.assign_attrs(checksum=checksum(wrong)))


@pytest.mark.slow
def test_time_estimates_count_the_added_states():
    def evidence(**hardware):
        problem = pl.Problem(*pl.random_plant(12, 4), 1, 1, horizon=300, **hardware)
        return Evidence(pl.run("cost_split", problem, K=np.zeros((4, 12))), 0)

    ideal, late = evidence(), evidence(**HARDWARE | {"action_delay": 10})
    seconds = [estimated_seconds(e.problem, e.noise, 100) for e in (ideal, late)]
    assert seconds[1] > 10 * seconds[0]
    assert has_formula(ideal.problem, ideal.noise)
    assert not has_formula(late.problem, late.noise)
