"""Makes contenders of NumPy functions, PyTorch functions and ONNX graphs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from .libraries import onnx, onnxruntime, torch
from .problem import Array, Contender

Axes = tuple[int, ...] | None


def numpy_peer(function: Callable[..., object], *arguments: Array, form: str = "") -> Contender:
    return Contender(f"numpy {form}".strip(), partial(function, *arguments))


def torch_peer(
    function: Callable[..., object], *arguments: Array, form: str = "", result_axes: Axes = None
) -> Contender:
    """Calls `function` on copies that PyTorch allocated, with the arguments' strides."""

    def to_array(result: Any) -> Array:
        return _permuted(result.numpy(), result_axes)

    tensors = [torch.from_numpy(argument).clone() for argument in arguments]
    return Contender(f"torch {form}".strip(), partial(function, *tensors), to_array)


def node(operator: str, inputs: str, output: str = "y", **attributes: object) -> Any:
    """An ONNX node. `operator` may start with a domain; spaces separate the `inputs`."""
    domain, _, name = operator.rpartition(".")
    return onnx.helper.make_node(name, inputs.split(), [output], domain=domain, **attributes)


def onnx_peer(
    nodes: Sequence[Any],
    inputs: Mapping[str, Array],
    weights: Mapping[str, Array] | None = None,
    form: str = "",
    result_axes: Axes = None,
) -> Contender:
    """Runs a graph whose result is `y`. ONNX Runtime may repack the `weights` beforehand."""

    def to_array(results: Any) -> Array:
        return _permuted(results[0], result_axes)

    session = onnx_session(nodes, inputs, weights or {})
    return Contender(f"ort {form}".strip(), partial(session.run, ["y"], dict(inputs)), to_array)


def onnx_session(nodes: Sequence[Any], inputs: Mapping[str, Array], weights: Mapping[str, Array]) -> Any:
    helper = onnx.helper
    graph = helper.make_graph(
        nodes,
        "peer",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info("y")],
        [onnx.numpy_helper.from_array(x, name) for name, x in weights.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = thread_count()
    # As for the other pools: hot between calls, asleep soon after a turn.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "2000")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def thread_count() -> int:
    """The process has one thread count, which PyTorch holds."""
    return int(torch.get_num_threads())


def _permuted(array: Array, axes: Axes) -> Array:
    return array if axes is None else array.transpose(axes)
