"""The standard `onnx.backend` interface. Keywords go to `tilewright.onnx.load`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper
from onnx.backend import base

from tilewright._error import Error
from tilewright.onnx._model import Model, load

__all__ = ["Prepared", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_OPTIONS = ("target", "threads", "precision", "records")


def __dir__() -> list[str]:
    """Leaves out what this module imports for itself."""
    return __all__


class Prepared(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self._model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, one array, or the inputs that have no default in order."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            ports = self._model.inputs
            names = [port.name for port in ports if port.required or len(values) == len(ports)]
            if len(values) != len(names):
                raise Error("type", f"the model takes the inputs {names}, and is given {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        outputs = self._model.run(inputs)
        names = [port.name for port in self._model.outputs]
        return base.namedtupledict("Outputs", names)(*(outputs[name] for name in names))


def prepare(model: ModelProto, device: str = "CPU", **options: Any) -> Prepared:
    """The test runner also passes its tolerances, so other keywords are ignored."""
    known = {name: options[name] for name in _OPTIONS if name in options}
    known.setdefault("target", device.lower())
    return Prepared(load(model.SerializeToString(), **known))


def run_model(model: ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
) -> tuple[Any, ...]:
    def ports(names: Any) -> list[Any]:
        return [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]

    if isinstance(inputs, list | tuple):
        inputs = dict(zip(filter(None, node.input), inputs, strict=False))
    graph = helper.make_graph([node], "node", ports(node.input), ports(node.output))
    opset = helper.make_opsetid("", options.get("opset_version", min(defs.onnx_opset_version(), 27)))
    return run_model(helper.make_model(graph, opset_imports=[opset]), inputs, device, **options)


def is_compatible(model: ModelProto, device: str = "CPU", **options: Any) -> bool:
    try:
        prepare(model, device, **options)
    except Error:
        return False
    return True


def supports_device(device: str) -> bool:
    """Whether a model runs there, on this machine."""
    try:
        run_node(helper.make_node("Neg", ["x"], ["y"]), [np.ones(1, np.float32)], device)
    except Error:
        return False
    return True
