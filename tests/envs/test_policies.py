"""Functions, linear weights and ONNX files as policies. Those that need PyTorch are apart."""

import pickle
import sys
import zipfile

import cloudpickle
import numpy as np
import onnx
import pytest
from gymnasium.spaces import Box, Dict, Discrete, flatten
from helpers import python
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper
from scipy.io import savemat

from pinklqr.policies.policy import Policy

RNG = np.random.default_rng(0)
W, MEAN, STD, BIAS = RNG.normal(size=(2, 3)), RNG.normal(size=3), RNG.uniform(1, 2, 3), [1, -2]
X = RNG.normal(size=(5, 3))
VECTOR, ACTIONS = Box(-9, 9, (3,), float), Box(-1, 1, (2,))
# Out of alphabetical order, and with a scalar as dm_control has them.
KEYED = Dict([("velocity", Box(-9, 9, (2,), float)), ("height", Box(-9, 9, (), float))])
DICTS = [{"height": np.array(x[2]), "velocity": x[:2]} for x in X]


def actions(source, space=VECTOR, observations=X, **options):
    policy = pickle.loads(cloudpickle.dumps(Policy(source, **options)))
    found = policy.on(space, ACTIONS)(list(observations))
    assert (found.shape, found.dtype) == ((len(observations), 2), float)
    return found


def node(operator, inputs, output="y", **attributes):
    return helper.make_node(operator, inputs.split(), [output], **attributes)


def graph(path, inputs, nodes=None, outputs="y", dtype=np.float32, constants=(), **saving):
    """By default y = W x."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    arrays = {"W": W.T.astype(dtype)} | dict(constants)
    body = helper.make_graph(
        nodes or [node("MatMul", "x W")],
        "policy",
        [helper.make_tensor_value_info(name, kind, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, kind, None) for name in outputs.split()],
        [numpy_helper.from_array(np.array(array), name) for name, array in arrays.items()],
    )
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path, **saving)
    return path


@pytest.fixture
def file(tmp_path):
    return tmp_path / "actor.onnx"


def test_a_function_gets_one_observation_unless_it_is_batched():
    assert_allclose(actions(lambda x: W @ x), X @ W.T)
    assert_allclose(actions(lambda x: x @ W.T, batched=True), X @ W.T)
    assert_allclose(actions(lambda x: x["velocity"], KEYED, DICTS), X[:, :2])
    assert_allclose(actions(lambda x: x["velocity"], KEYED, DICTS, batched=True), X[:, :2])
    policy = Policy(Policy(actions))
    assert (policy.name, policy.digest) == ("function actions", None)


def test_a_function_may_reuse_its_array_or_return_one_number():
    out = np.empty(2)
    assert_allclose(actions(lambda x: np.dot(W, x, out)), X @ W.T)
    for batched in (False, True):
        act = Policy(lambda x: x[..., 0], batched=batched).on(VECTOR, Box(-1, 1))
        assert_array_equal(act(list(X)), X[:, :1])


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (lambda x: 0.0, {}, r"returned shape \(\)"),
        (lambda x: None, {}, "returned NoneType"),
        (lambda x: (W @ x, None), {}, "returned tuple. Return only the actions"),
        (lambda x: W @ x.T, {"batched": True}, r"shape \(2, 5\).*\(5, 2\)"),
        (W, {"batched": True}, "only for a function"),
        (W, {"vec_normalize": "statistics.pkl"}, "go only with"),
        (3, {}, "found int"),
        ("missing.zip", {}, "is not a file"),
        (W.T, {}, "Transpose them"),
        (W[:, :2], {}, r"needs \(2, 3\).*trained on"),
        (W * np.nan, {}, "finite"),
        ({"weights": W, "var": STD}, {}, "found weights, var"),
        ({"mean": MEAN}, {}, "must have the key weights"),
        ({"weights": W, "mean": [1, 2]}, {}, "`mean`.* or 3"),
        ({"weights": W, "std": -STD}, {}, "negative"),
        ({"weights": W, "std": "wide"}, {}, "real numbers"),
    ],
)
def test_refusals(source, options, words):
    with pytest.raises(ValueError, match=words):
        actions(source, **options)


def test_linear_weights_from_every_source(tmp_path):
    arrays = {"bias": BIAS, "std": STD, "weights": W, "mean": MEAN}
    np.savez(tmp_path / "gait.npz", **arrays)
    savemat(tmp_path / "gait.mat", arrays)
    np.save(tmp_path / "w.npy", W)
    np.savetxt(tmp_path / "w.csv", W, delimiter=",")
    for sources, expected in [
        ([arrays, tmp_path / "gait.npz", f"{tmp_path}/gait.mat"], (X - MEAN) / STD @ W.T + BIAS),
        ([W, W.tolist(), tmp_path / "w.npy", tmp_path / "w.csv"], X @ W.T),
    ]:
        for source in sources:
            assert_allclose(actions(source), expected)
        assert len({Policy(source).digest for source in sources}) == 1
    assert len({Policy(arrays | {key: 3}).digest for key in arrays}) == 4
    assert Policy(tmp_path / "gait.npz").name == "linear weights of gait.npz"
    savemat(tmp_path / "row.mat", {"weights": W[:1]})
    assert_allclose(Policy(tmp_path / "row.mat").on(VECTOR, Box(-1, 1))(list(X)), X @ W[:1].T)


@pytest.mark.parametrize("std", [0, 1e-8, np.inf])
def test_a_constant_entry_is_left_out_as_in_ars(std):
    assert_allclose(actions({"weights": W, "std": [1, 1, std]}), X[:, :2] @ W[:, :2].T)


def test_observations_are_flattened_as_gymnasium_does():
    mixed = Dict(a=Discrete(2), b=Box(-9, 9))
    for space, batch in [(KEYED, DICTS), (mixed, [{"a": 1, "b": np.float32([3])}])]:
        assert_allclose(actions(W, space, batch), [W @ flatten(space, one) for one in batch])


def test_a_linear_action_does_not_depend_on_its_batch():
    act = Policy(RNG.normal(size=(6, 17))).on(Box(-9, 9, (17,)), Box(-1, 1, (6,)))
    batch = list(RNG.normal(size=(8, 17)))
    assert_array_equal(act(batch), [act([one])[0] for one in batch])


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".mat", ".csv", ".onnx", ".pkl", ".pt"])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_renamed_pickle_is_not_loaded(tmp_path, suffix, zipped):
    class Marks:
        def __reduce__(self):
            return open, (str(tmp_path / "loaded"), "w")

    path = tmp_path / f"model{suffix}"
    path.write_bytes(pickle.dumps(Marks()))
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("data", pickle.dumps(Marks()))
    with pytest.raises(ValueError, match=path.name):
        Policy(path)
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("suffix", "package", "words"),
    [(".onnx", "onnxruntime", r"\[onnx\]"), (".zip", "stable_baselines3", "pip install stable")],
)
def test_a_missing_package_is_named(tmp_path, monkeypatch, suffix, package, words):
    monkeypatch.setitem(sys.modules, package, None)
    (path := tmp_path / f"model{suffix}").touch()
    with pytest.raises(ValueError, match=words):
        Policy(path)


def test_importing_loads_no_heavy_library():
    loaded = python("-c", "import sys, pinklqr.policies.policy; print(*sys.modules)").stdout.split()
    assert not {"gymnasium", "torch", "onnx", "onnxruntime", "scipy"} & set(loaded)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [["batch", 3], [None, None], [1, 3], [2, 3], [8, 3], [3]])
def test_onnx_with_any_batch_axis(file, shape, dtype):
    graph(file, {"x": shape}, dtype=dtype)
    tolerance = 10 * np.finfo(dtype).eps
    assert_allclose(actions(file), X @ W.T, atol=tolerance)
    assert_allclose(actions(file, KEYED, DICTS[:1]), X[:1] @ W.T, atol=tolerance)


def test_onnx_is_called_once_where_it_can_be(file, monkeypatch):
    from onnxruntime import InferenceSession

    act = Policy(graph(file, {"x": ["batch", 3]})).on(VECTOR, ACTIONS)
    calls, run = [], InferenceSession.run
    monkeypatch.setattr(InferenceSession, "run", lambda *given: calls.append(1) or run(*given))
    act(list(X))
    assert len(calls) == 1


def test_onnx_whose_batch_is_fixed_within(file):
    nodes = [node("Reshape", "x shape", "row"), node("MatMul", "row W")]
    graph(file, {"x": ["batch", 3]}, nodes, constants={"shape": [1, 3]})
    assert_allclose(actions(file), X @ W.T, atol=1e-6)


@pytest.mark.parametrize("prefix", ["", "obs_"])
def test_onnx_with_an_input_per_key_and_a_named_output(file, prefix):
    height, velocity = f"{prefix}height", f"{prefix}velocity"
    nodes = [node("Unsqueeze", f"{height} axis", "h"), node("Mul", f"{velocity} h", "action")]
    graph(file, {height: ["k"], velocity: ["k", 2]}, nodes, "h action", constants={"axis": [1]})
    assert_allclose(actions(file, KEYED, DICTS), X[:, :2] * X[:, 2:], atol=1e-6)


def test_onnx_with_external_data(file):
    graph(file, {"x": [1, 3]}, save_as_external_data=True, location="data", size_threshold=0)
    first, data = Policy(file), file.with_name("data")
    assert (first.name, first.digest) == ("actor.onnx (ONNX)", Policy(file).digest)
    data.write_bytes(np.float32(2 * W.T).tobytes())
    assert Policy(file).digest != first.digest
    data.unlink()
    assert_allclose(actions(first), X @ W.T, atol=1e-6)
    with pytest.raises(ValueError, match="weights in another file"):
        Policy(file)


DROPOUT = node("Dropout", "x p on", "d", seed=0)


@pytest.mark.parametrize(
    ("inputs", "nodes", "space", "words"),
    [
        ({"x": [1, 3]}, None, Box(-1, 1, (4,)), r"shape \(1, 3\).*have \(4,\)"),
        ({"x": [1, "n"]}, None, Box(-1, 1, (4,)), "fails on this task's observations"),
        ({"x": [1, 3]}, [node("Relu", "x")], VECTOR, "3 entries, and the task has 2"),
        ({"x": [1, 3], "state": [1, 8]}, None, VECTOR, "Recurrent"),
        ({"x": [1, 3], "state": [1, 3]}, None, VECTOR, "Recurrent"),
        ({"x": [1, 3], "z": [1]}, None, KEYED, "input_names"),
        ({"x": [1, 3]}, [node("RandomNormalLike", "x")], VECTOR, "random numbers, in Random"),
        ({"x": [3]}, [DROPOUT, node("MatMul", "d W")], VECTOR, "random numbers"),
        ({"x": [1, 3]}, [node("Unknown", "x")], VECTOR, "cannot load"),
    ],
)
def test_onnx_refusals(file, inputs, nodes, space, words):
    graph(file, inputs, nodes, constants={"p": np.float32(0.5), "on": True})
    with pytest.raises(ValueError, match=words):
        Policy(file).on(space, ACTIONS)


def test_an_actor_that_was_not_scaled_is_refused(file):
    graph(file, {"x": [1, 3]}, [node("MatMul", "x W", "u"), node("Tanh", "u")])
    with pytest.raises(ValueError, match="ends in tanh"):
        Policy(file).on(VECTOR, Box(-2, 2, (2,)))


@pytest.mark.parametrize("after", [node("Reshape", "t shape"), node("Clip", "t low high")])
def test_a_tanh_is_seen_behind_what_keeps_its_units(file, after):
    constants = {"shape": np.array([-1, 2]), "low": np.float32(-2), "high": np.float32(2)}
    nodes = [node("MatMul", "x W", "h"), node("Tanh", "h", "t"), after]
    path = graph(file, {"x": ["batch", 3]}, nodes, constants=constants)
    assert_allclose(actions(path), np.tanh(X @ W.T), rtol=1e-5)
    with pytest.raises(ValueError, match="ends in tanh"):
        Policy(path).on(VECTOR, Box(-2, 2, (2,)))


def test_a_mean_beside_its_log_sigma_is_not_taken_for_the_action(file):
    def exported(first):
        nodes = [node("MatMul", "x W", first), node("Neg", first, "log_std")]
        return graph(file, {"x": ["batch", 3]}, nodes, f"{first} log_std")

    with pytest.raises(ValueError, match="two outputs of one shape"):
        actions(exported("mean"))
    assert_allclose(actions(exported("action")), X @ W.T, rtol=1e-5)
