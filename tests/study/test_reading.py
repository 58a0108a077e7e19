"""Study files as people really write them, and what is refused."""

import json
from dataclasses import fields

import jsonschema
import numpy as np
import pytest
from helpers import CART, ROOT, G, H, case_of, only, settings_of, steps_of, write_study
from numpy.testing import assert_allclose
from ruamel.yaml import YAML
from scipy.io import savemat
from scipy.sparse import csc_matrix

from pinklqr.experiments._study import Study, read_study
from pinklqr.noise import KINDS
from pinklqr.study.reading import StudyError

CLEAN = """\
systems:
  cart:
    G: [[1, 0.1], [0, 1]]
    H: [[0.005], [0.1]]
    Q: [[1, 0], [0, 1]]
    R: [[1]]
"""
SHIPPED = [*ROOT.glob("config/**/*.yaml"), ROOT / "src/pinklqr/cli/template.yaml"]
BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{i + 1}: &a{i + 1} {{<<: [*a{i}, *a{i}]}}\n" for i in range(60)
)


def case(tmp_path, study, experiment="cost_split", flags=None):
    return case_of(write_study(tmp_path, study), "cart", experiment, flags)


def test_six_lines_are_a_whole_study(tmp_path):
    rules = [rule for rule, _ in settings_of(write_study(tmp_path, CLEAN))]
    assert sorted(rule[:4] for rule in rules if "fig" in rule) == [f"fig{i}" for i in range(1, 7)]
    grid = case(tmp_path, CLEAN, "cost_grid")
    assert {name: len(axis) for name, axis in grid.grid.items()} == {"beta": 41, "sigma": 41}
    assert 0.3 in grid.grid["beta"]
    assert (grid.problem.horizon, grid.gain_source) == (30, "LQR gain")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"# Zarić's Büro\n---\n{CLEAN}\n\n".encode(),
        CLEAN.replace("0.005", "5e-3").replace("[[1]]", "[['1.0e0']]").encode(),
        f"{CLEAN}horizon: 3e1\nseed: '0'\ngain_grid:\n".encode(),
    ],
)
def test_untidy_files_are_the_clean_one(tmp_path, content):
    (tmp_path / "untidy.yaml").write_bytes(content)
    assert settings_of(tmp_path / "untidy.yaml") == settings_of(write_study(tmp_path, CLEAN))


def test_numbers_that_yaml_1_1_takes_for_text(tmp_path):
    step = case(tmp_path, f"{CLEAN}noise: {{kind: Colored, sigma: 1e-3, length: 1.0e3}}")
    assert (step.noise_model.sigma, step.noise_model.length) == (0.001, 1000)


def test_a_unicode_minus_and_a_mask_of_booleans(tmp_path):
    step = case(tmp_path, f"{CLEAN}    s0_mean: [−1, −2e−1]\n    mask: [[true, false]]")
    assert (step.problem.s0_mean.tolist(), step.problem.mask.tolist()) == ([-1, -0.2], [[1, 0]])


def test_precedence(tmp_path):
    study = {"systems": {"cart": dict(CART)}, "cost_split": {}}
    horizons = [case(tmp_path, study).problem.horizon]
    for level, value in ((study, 1), (study["systems"]["cart"], 2), (study["cost_split"], 3)):
        level["horizon"] = value
        horizons.append(case(tmp_path, study).problem.horizon)
    horizons.append(case(tmp_path, study, flags={"horizon": 4}).problem.horizon)
    assert horizons == [30, 1, 2, 3, 4]


def test_noise_is_inherited_key_by_key_unless_its_kind_changes(tmp_path):
    study = only(noise={"sigma": 0.5}, cost_split={"noise": {"beta": 2}})
    assert (case(tmp_path, study).noise_model.beta, case(tmp_path, study).noise_model.sigma) == (
        2,
        0.5,
    )
    assert case(tmp_path, study, flags={"noise": {"beta": "0"}}).noise_model.beta == 0
    study["cost_split"] = {"noise": {"kind": "ou"}}
    assert case(tmp_path, study).noise_model.sigma == 1


def test_compared_schemes_are_like_for_like(tmp_path):
    study = only(noise={"sigma": 0.1, "schedule": [1, 0]}, s0_mean=0, coverage=True)
    schemes = case(tmp_path, study, "coverage").named_noises
    assert list(schemes) == ["white", "pink", "red", "Ornstein–Uhlenbeck"]
    assert {(noise.sigma, noise.schedule) for noise in schemes.values()} == {(1, None)}


def test_flags_arrive_from_snakemake_as_strings(tmp_path):
    flags = {
        "cost_grid": {"horizon": "50", "sweep": {"beta": ["2", "1", "1.0"]}},
        "gain_grid": "false",
    }
    step = case(tmp_path, CLEAN, "cost_grid", flags)
    assert (step.problem.horizon, step.grid["beta"].tolist()) == (50, [1, 2])
    assert ("gain_grid", "cart") not in settings_of(tmp_path / "study.yaml", flags)


def test_a_continuous_system_is_held_over_each_step(tmp_path):
    cart = {"continuous": {"A": [[0, 1], [0, 0]], "B": [0, 1], "dt": 0.1}, "K": [1, 3]}
    step = case(tmp_path, {"systems": {"cart": cart}})
    assert_allclose(np.hstack([step.problem.G, step.problem.H]), np.hstack([G, H]), atol=1e-15)
    assert (step.gain.tolist(), step.gain_source) == ([[1, 3]], "given gain")


def test_matrix_files_are_found_beside_the_study_and_tracked(tmp_path):
    savemat(tmp_path / "plant.mat", {"A": csc_matrix(G), "R": 2, "Q": [10, 1]})
    np.savez(tmp_path / "plant.npz", H=H)
    files = {key: {"file": "plant.mat"} for key in "QR"} | {"H": {"file": "plant.npz"}}
    study = {"systems": {"cart": files | {"G": {"file": "plant.mat", "name": "A"}}}}
    problem = case(tmp_path, study).problem
    assert_allclose(np.hstack([problem.G, problem.H]), np.hstack([G, H]))
    assert (problem.Q.tolist(), problem.R.tolist()) == ([[10, 0], [0, 1]], [[2]])
    before = settings_of(tmp_path / "study.yaml")
    np.savez(tmp_path / "plant.npz", H=[0, 0.1])
    after = settings_of(tmp_path / "study.yaml")
    assert before["problem", "cart"] != after["problem", "cart"]
    assert before["spectra", ""] == after["spectra", ""]


@pytest.mark.parametrize("name", ["cart pole", "Büro", "747", "no", "v1.2"])
def test_names_that_work_as_text(tmp_path, name):
    path = write_study(tmp_path, CLEAN.replace("cart", name))
    assert ("cost_grid", name) in settings_of(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{CLEAN}horizn: 50", "horizn: unknown key. Did you mean horizon"),
        (f"{CLEAN}    q: 1", "systems.cart.q: unknown key. Did you mean Q"),
        (f"{CLEAN}    beta: 1", "systems.cart.beta: this key belongs elsewhere"),
        (f"{CLEAN}    R: 2", 'line 7: found duplicate key "R"'),
        (f"{CLEAN}noise: {{sigma: '0,5'}}", "noise.sigma: must be a number"),
        (f"{CLEAN}noise: {{kind: ou, beta: 1}}", "ou noise has no beta"),
        (f"{CLEAN}noise: {{length: 1}}", "length must be a whole number of at least 2"),
        (f"{CLEAN}noise: {{length: 5, fmin: 0.5}}", "highest frequency"),
        (f"{CLEAN}noise: {{kind: blue}}", "noise: kind must be one of colored, white"),
        (f"{CLEAN}noise: {{theta: 1}}", "colored noise has no theta"),
        (f"{CLEAN}noise: {{kind: ou, thta: 1}}", "noise.thta: unknown key. Did you mean theta"),
        (f"{CLEAN}cost_grid: {{K: [1, 2]}}", "cost_grid.K: this key belongs elsewhere"),
        (f"{CLEAN}spectra: {{seed: 1}}", "spectra.seed: this key belongs elsewhere"),
        (f"{CLEAN}noise: pink", "noise: must be a mapping"),
        (f"{CLEAN}horizon: yes", "horizon: must be a number"),
        (f"{CLEAN}horizon: 1e12", "horizon.*limit of 10,000,000"),
        (f"{CLEAN}monte_carlo: {{episodes: 1e12}}", "episodes.*limit of 1,000,000,000"),
        (
            CLEAN + "cost_grid: {sweep: {beta: &a {start: 0, stop: 1, num: 31623}, sigma: *a}}",
            "grid points.*limit of 10,000,000",
        ),
        ("systems: {big: {random: {states: 1e6}}}", "states.*limit of 500"),
        (BOMB, "limit of 1,000,000 values"),
        (MERGES, "limit of 1,000,000 values"),
        ("systems: &loop {cart: *loop}", "nests without end"),
        (f"{CLEAN}cost_grid: {{systems: [car]}}", "cost_grid.systems: there is no system 'car'"),
        (f"{CLEAN}noise: {{sigma: [1]}}\ncost_grid: {{sweep: {{sigma: [1]}}}}", "several values"),
        (f"{CLEAN}cost_grid: {{sweep: {{sigma: [-1, 1]}}}}", "sigma must be"),
        (f"{CLEAN}    K: [1, 2, 3]", r"systems.cart: K must have shape \(1, 2\)"),
        (f"{CLEAN}    K: [-900, 0]\nhorizon: 5000", "overflows within the horizon"),
        (f"{CLEAN}    state_names: [x]", "state_names must be 2 different names"),
        (f"{CLEAN}long_run: {{schemes: {{a: {{schedule: [1, 0]}}}}}}", "schemes.a.*steady state"),
        (f"{CLEAN}recommendation: {{budget: lots}}", "recommendation.budget"),
        (CLEAN.replace("[[1]]", "-0.1"), "systems.cart: R must be positive semidefinite"),
        (CLEAN.replace("[[1, 0], [0, 1]]", "[[1, 2], [2, 1]]"), "Q must be positive semidefinite"),
        (CLEAN.replace("[[1, 0.1], [0, 1]]", "[1 0.1; 0 1]"), r"cart.G.*as in \[\[1, 0.1\], "),
        (CLEAN.replace("[[1, 0.1], [0, 1]]", "[[1 0.1], [0 1]]"), "needs commas"),
        (CLEAN.replace("[[1]]", "true"), "must be a number"),
        (CLEAN.replace("0.005", ".nan"), "systems.cart.H: H must hold finite numbers"),
        (CLEAN.replace("[1, 0.1]", "[1]"), "systems.cart.G.*rows of equal length"),
        (CLEAN.replace("[[1]]", "{file: gone.npz}"), "systems.cart.R.*gone.npz does not exist"),
        (CLEAN.replace("G:", "A:").replace("H:", "B:"), "`continuous: .*`G: "),
        (CLEAN.replace("[[1]]", "plant.mat"), "systems.cart.R.*write {file: plant.mat}"),
        ("systems: {a: {G: 1, H: 1, delay: 3}}", "Did you mean action_delay"),
        ("systems: {a: {G: 1, H: 1, action_delay: 60ms}}", "whole steps, and is not 60ms"),
        ("systems: {a: {continuous: {A: 0, B: 1, Ts: 0.02}}}", "Did you mean dt"),
        (CLEAN.replace("    G", "\tG"), "line 3.*plain spaces"),
        ("systems: {cart: {G: [[2, 0], [0, 0.5]], H: [0, 1]}}", "not stabilisable.*your own K"),
        ("systems: {a: {G: 1, H: 1}, A: {G: 1, H: 1}}", "share one folder"),
        ("systems: {cart: {G: 1}}", "give G and H"),
        ("systems: {big: {random: {states: 9}}}\nnoise: {kind: parameter}", "`gain_grid: false`"),
        (f"{CLEAN}horizon: 1\nbest_spectrum: true", "best_spectrum for systems.cart.*singular"),
        (f"{CLEAN}spectra: {{sweep: {{beta: [16]}}}}", "spectra.*limit of 24"),
        ("", "starts with `systems:`"),
        *[
            (CLEAN.replace("cart", f"'{n}'"), "cannot name")
            for n in ("$x_1$", "a;b", "../x", "audit.nc")
        ],
    ],
)
def test_refusals_name_the_file_the_key_and_the_remedy(tmp_path, text, message):
    path = write_study(tmp_path, text)
    with pytest.raises(StudyError, match=message) as refusal:
        steps_of(path)
    assert str(refusal.value).startswith(str(path))
    assert "\n" not in str(refusal.value)


def test_matrices_in_place_of_a_study(tmp_path):
    np.savez(path := tmp_path / "plant.npz", G=1, H=1)
    with pytest.raises(StudyError, match=r"pinklqr init.*\{file: plant.npz\}"):
        read_study([path])


@pytest.mark.slow
@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_studies_fit_the_schema_and_survive_being_frozen(tmp_path, monkeypatch, path):
    monkeypatch.setattr("pinklqr.experiments.training.version", str)  # PyTorch is not installed
    jsonschema.validate(YAML(typ="safe").load(path), Study.model_json_schema())
    frozen = json.dumps(read_study([path]).model_dump(mode="json", exclude_unset=True))
    assert settings_of(write_study(tmp_path, frozen)) == settings_of(path)


def test_the_schema_knows_every_noise_model():
    known = Study.model_json_schema()["$defs"]
    for model in KINDS.values():
        assert set(known[model.__name__]["properties"]) == {
            "kind",
            *(f.name for f in fields(model)),
        }


def test_every_setting_of_the_paper_says_whose_choice_it_is():
    lines = (ROOT / "config/config.yaml").read_text(encoding="utf-8").splitlines()
    settings = [line for line in lines if line.split("#")[0].partition(":")[2].strip()]
    assert len(settings) > 30
    assert [line for line in settings if "[paper]" not in line and "[ours]" not in line] == []


def test_an_empty_list_of_names_means_the_default(tmp_path):
    study = {"systems": {"cart": CART | {"state_names": []}}}
    assert case_of(write_study(tmp_path, study)).built_system.names["state"] == ["s1", "s2"]


def test_a_path_in_a_flag_starts_from_the_studys_folder(tmp_path):
    np.save(tmp_path / "weights.npy", [[3.0, 0.0], [0.0, 4.0]])
    path = write_study(tmp_path, {"systems": {"cart": CART, "task": {"gymnasium": "Pendulum-v1"}}})
    flags = {"cart": {"Q": {"file": "weights.npy"}}, "task": {"policy": "weights.npy"}}
    systems = read_study([path], {"systems": flags}).systems
    assert systems["cart"].Q == [[3, 0], [0, 4]]
    assert systems["task"].policy.file == str(tmp_path / "weights.npy")


@pytest.mark.parametrize("key", "QR")
def test_a_cost_that_was_left_blank_is_not_taken_for_its_default(tmp_path, key):
    with pytest.raises(ValueError, match=f"systems.cart.{key}: it is empty"):
        read_study([write_study(tmp_path, {"systems": {"cart": CART | {key: None}}})])
