"""The backend of `torch.compile`."""

import copy
import logging
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from tilewright._error import Error
from tilewright.torch._fusion import Outcome, fuse

_LOG = logging.getLogger("tilewright.torch")
_KEPT_SHAPES = 64  # of each graph whose sizes vary

_reports: deque[str] = deque(maxlen=1000)


def backend(module: fx.GraphModule, example_inputs: Sequence[Any], **settings: Any) -> Any:
    """What `torch.compile(backend="tilewright")` calls. It fuses what it can, and `report` tells the rest."""
    # These take seconds to import, and only this needs them.
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.partitioners import min_cut_rematerialization_partition

    from tilewright.torch._decompositions import decompositions

    given = [name for name, value in settings.items() if value and value != "default"]
    if given:
        raise Error("unsupported", f"the backend takes no '{given[0]}'", hint="leave it out of `torch.compile`")
    return aot_autograd(
        inference_compiler=_compiler("inference"),
        fw_compiler=_compiler("forward"),
        bw_compiler=_compiler("backward"),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
    )(module, example_inputs)


def report(*, clear: bool = False) -> str:
    """For each graph that the backend has compiled: its kernels, and what it left to PyTorch and why."""
    text = "\n".join(_reports)
    if clear:
        _reports.clear()
    return text


def _compiler(kind: str) -> Callable[..., Any]:
    def compile_graph(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Any:
        values = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
        function = _compile(_copy(module), kind) if all(map(_is_static, values)) else _ForEachShape(module, kind)

        def run(arguments: list[Any]) -> Any:
            with torch.no_grad():
                return function(*(map(_materialised, arguments) if kind == "backward" else arguments))

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    return compile_graph


def _materialised(value: Any) -> Any:
    """Autograd may pass a gradient whose zeros or signs are only implied."""
    if not isinstance(value, torch.Tensor):
        return value
    if value._is_zerotensor():
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=value.device).zero_()
    return value.resolve_neg() if value.is_neg() else value


def _copy(module: fx.GraphModule) -> fx.GraphModule:
    return fx.GraphModule(module, copy.deepcopy(module.graph))


def _is_static(value: object) -> bool:
    numbers = (*value.shape, *value.stride()) if isinstance(value, torch.Tensor) else (value,)
    return not any(isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool) for number in numbers)


def _compile(module: fx.GraphModule, kind: str) -> Any:
    _note(kind, fuse(module))
    return module.forward


class _ValueRecorder(fx.Interpreter):
    def run_node(self, node: fx.Node) -> Any:
        node.meta = {"val": super().run_node(node)}
        return node.meta["val"]


class _ForEachShape:
    """A graph with symbolic sizes, fused again for each set of them that it meets."""

    def __init__(self, module: fx.GraphModule, kind: str) -> None:
        self._module = module
        self._kind = kind
        self._functions: OrderedDict[object, Any] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        key = tuple([(each.shape, each.stride()) if isinstance(each, torch.Tensor) else each for each in arguments])
        with self._lock:
            function = self._functions.pop(key, None) or self._specialise(arguments)
            self._functions[key] = function
            if len(self._functions) > _KEPT_SHAPES:
                self._functions.popitem(last=False)
        return function(*arguments)

    def _specialise(self, arguments: Sequence[Any]) -> Any:
        """It is not traced, since tracing sets state of the whole process, and other threads' calls would fail."""
        from torch._subclasses import FakeTensorMode
        from torch.fx.experimental.symbolic_shapes import ShapeEnv

        module = _copy(self._module)
        # Sizes that depend on data need symbols.
        mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
        fakes = [mode.from_tensor(each.detach()) if isinstance(each, torch.Tensor) else each for each in arguments]
        with mode:
            _ValueRecorder(module).run(*fakes)

        def known(node: fx.Node) -> Any:
            return node.meta["val"] if isinstance(node.meta["val"], int | float) else node

        for node in module.graph.nodes:
            node.args, node.kwargs = fx.node.map_arg((node.args, node.kwargs), known)
        module.graph.eliminate_dead_code()
        return _compile(module, self._kind)


def _note(kind: str, outcome: Outcome) -> None:
    fused, left = sum(map(len, outcome.kernels)), outcome.left.total()
    lines = [f"{kind} graph: operators fused {fused}, kernels {len(outcome.kernels)}, left to PyTorch {left}"]
    lines += [f"  kernel: {' '.join(name.split('.')[1] for name in names)}" for names in outcome.kernels]
    reasons = [f"  left: {count} x {name}: {reason}" for (name, reason), count in outcome.left.items()]
    text = "\n".join(lines + reasons)
    is_news = text not in _reports
    _reports.append(text)
    if reasons and is_news:
        _LOG.warning("tilewright: %s", "\n".join([lines[0], *reasons]))
