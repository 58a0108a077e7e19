"""A policy in an ONNX file. Unlike a pickle, the file holds no code."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.display import counted
from pinklqr.policies import (
    SAME_TASK,
    OnObservations,
    Statistics,
    describe,
    digest,
    entries,
    layout,
    network_inputs,
    shapes,
)

RANDOM = ("Random", "Bernoulli", "Multinomial")  # how the random operators' names start
KEEP_UNITS = {"Cast", "Clip", "Concat", "Expand", "Flatten", "Gather", "Identity", "Max", "Min"}
KEEP_UNITS |= {"Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}
DETERMINISTIC = "Export it in eval mode, with deterministic=True or the mean action."


class OnnxPolicy:
    """It keeps the graph as bytes, with its external data, since a session cannot be pickled."""

    def __init__(self, path: Path, statistics: Statistics, note: str) -> None:
        try:
            import onnx
            import onnxruntime  # noqa: F401
        except ImportError:
            raise ValueError(
                "An ONNX policy needs onnx and onnxruntime. Install the extra: "
                "pip install '.[onnx]' in pinklqr's checkout."
            ) from None
        try:
            model = onnx.load(path, format="protobuf", load_external_data=False)
        except Exception:  # protobuf's errors share no narrower class
            model = onnx.ModelProto()
        if not model.graph.output:
            raise ValueError(f"{path} is not a readable ONNX file. Export it again.")
        try:
            onnx.load_external_data_for_model(model, str(path.parent))
        except Exception as error:
            raise ValueError(
                f"{path} keeps its weights in another file, which is missing, damaged or a link. "
                f"Copy the exported one beside it. ({_first_line(error)})"
            ) from None
        for node in _nodes(model.graph, *model.functions):
            if node.op_type.startswith(RANDOM):
                raise ValueError(f"{path} draws random numbers, in {node.op_type}. {DETERMINISTIC}")

        names = [output.name for output in model.graph.output]
        self.output = next((n for n in names if n.lower() in ("action", "actions")), names[0])
        self.ends_in_tanh = _ends_in_tanh(model.graph, self.output)
        self.is_named = self.output.lower() in ("action", "actions")
        self.dtypes = {
            given.name: onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type or 1)
            for given in model.graph.input
        }
        self.path, self.graph, self.statistics = path, model.SerializeToString(), statistics
        self.name = f"{path.name} (ONNX{note})"
        numbers = (part for key, values in statistics.items() for part in (key, *values))
        self.digest = digest(self.graph, *numbers)

    def on(self, observation_space: Any, action_space: Any) -> OnObservations:
        session, (m,) = self._session(), action_space.shape
        inputs, outputs = session.get_inputs(), [self.output]
        matches = [self._match(given, observation_space, len(inputs)) for given in inputs]
        wanted = {key: shape for key, _, shape in matches}
        if not wanted or len(wanted) < len(inputs):
            raise ValueError(
                f"{self.path} has {counted(len(inputs), 'input')}. Export it with the observation "
                "alone, or one input for each of its keys. Recurrent policies are not supported."
            )
        stacks = network_inputs(observation_space, wanted, self.statistics)
        feeds = [
            (given.name, stack, self.dtypes[given.name], (-1,) * len(axis) + shape)
            for given, stack, (_, axis, shape) in zip(inputs, stacks, matches, strict=True)
        ]
        # A batch axis of any length has a name, or none, in place of a number.
        lengths = [axis[0] if axis else 1 for _, axis, _ in matches]
        rows = min((length for length in lengths if isinstance(length, int)), default=None)

        def fed(batch: list[Any]) -> dict[str, Array]:
            return {
                name: np.asarray(stack(batch), dtype).reshape(shape)
                for name, stack, dtype, shape in feeds
            }

        def at_once(batch: list[Any]) -> Array:
            return session.run(outputs, fed(batch))[0].astype(float).reshape(len(batch), -1)

        def in_parts(batch: list[Any]) -> Array:
            size = rows or 1
            filled = batch + batch[:1] * (-len(batch) % size)
            parts = [at_once(filled[i : i + size]) for i in range(0, len(batch), size)]
            return np.concatenate(parts)[: len(batch)]

        probe = _samples(observation_space)
        try:
            actions = in_parts(probe)
        except Exception as error:
            raise ValueError(
                f"{self.path} fails on this task's observations. {SAME_TASK} ({_first_line(error)})"
            ) from None
        if actions.shape[1] != m:
            entries = counted(actions.shape[1], "entry", "entries")
            raise ValueError(
                f"The output {self.output!r} of {self.path} has {entries}, and the task has "
                f"{counted(m, 'action')}. Check the task, or name the right output 'action'."
            )
        if not np.array_equal(actions, in_parts(probe), equal_nan=True):  # as dropout makes it
            raise ValueError(f"{self.path} draws random numbers. {DETERMINISTIC}")
        if not self.is_named and len(session.get_outputs()) == 2:
            first, second = session.run(None, fed((probe * (rows or 1))[: rows or 1]))
            if first.shape == second.shape:
                raise ValueError(
                    f"{self.path} has two outputs of one shape, such as a mean and a log σ, and "
                    "the first may not be the action yet. Export the action itself, after any tanh "
                    "and in the task's units, alone or under the name 'action'."
                )
        if self.ends_in_tanh and not np.allclose([-action_space.low, action_space.high], 1):
            raise ValueError(
                f"{self.path} ends in tanh, and the task's actions do not range from −1 to 1. "
                "Export the action in the task's units: low + (high − low) (action + 1) / 2."
            )
        return at_once if rows is None and _gives(at_once, probe, actions) else in_parts

    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # it would print each error as well as raise it
        try:
            return onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise ValueError(
                f"onnxruntime cannot load {self.path}. Upgrade it, or export the policy again. "
                f"({_first_line(error)})"
            ) from None

    def _match(self, given: Any, space: Any, count: int) -> tuple[str | None, list[Any], Any]:
        """The key that an input takes, its batch axis if it has one, and the shape after that."""
        # PyTorch names the entries of a dict after the argument, as in obs_velocity.
        named = [key for key in entries(space) if f"_{given.name}".endswith(f"_{key}")]
        keys: list[str | None] = [max(named, key=len)] if named else []
        if count == 1 or not entries(space):
            keys.append(None)
        if not keys:
            raise ValueError(
                f"The input {given.name!r} of {self.path} is no key of the observation. Export it "
                f"with input_names among {list(entries(space))}."
            )
        for key in keys:
            for shape in shapes(space if key is None else space[key]):
                for axes in (1, 0):
                    if len(given.shape) >= axes and _fits(given.shape[axes:], shape):
                        return key, given.shape[:axes], shape
        raise ValueError(
            f"The input {given.name!r} of {self.path} has shape {tuple(given.shape)}, and the "
            f"task's observations have {describe(layout(space))}. "
            + (SAME_TASK if count == 1 or named else "Recurrent policies are not supported.")
        )


def _ends_in_tanh(graph: Any, name: str) -> bool:
    """Whether this value is a tanh's, which since has only been rearranged or clipped."""
    makers = {output: node for node in graph.node for output in node.output}
    names = [name]
    while names:
        node = makers.get(names.pop())
        if node and node.op_type == "Tanh":
            return True
        names += node.input if node and node.op_type in KEEP_UNITS else []
    return False


def _fits(declared: list[Any], shape: tuple[int, ...] | None) -> bool:
    if shape is None or len(declared) != len(shape):
        return False
    return all(a == b or not isinstance(a, int) for a, b in zip(declared, shape, strict=True))


def _gives(act: OnObservations, probe: list[Any], actions: Array) -> bool:
    """Tracing can fix the batch's length within a graph that declares it free."""
    try:
        return np.allclose(act(probe), actions, rtol=1e-3, atol=1e-4)
    except Exception:
        return False


def _samples(space: Any) -> list[Any]:
    """A few observations, drawn without touching the space's own generator."""
    space = deepcopy(space)
    space.seed(0)
    return [space.sample() for _ in range(3)]


def _nodes(*graphs: Any) -> Iterator[Any]:
    """With those of branches and loops."""
    for graph in graphs:
        for node in graph.node:
            yield node
            yield from _nodes(*(attribute.g for attribute in node.attribute))


def _first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0]
