"""Replaces runs of ATen operators in a graph with calls of kernels."""

import operator
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

import tilewright as tw
from tilewright import ops
from tilewright._error import Error
from tilewright._expr import Tensor
from tilewright.torch._lowerings import LOWERINGS, MOVES, PRODUCTS, Result
from tilewright.torch._threads import call
from tilewright.torch._types import NAMES

# The time to compile a kernel grows faster than its length.
_MOST_OPERATORS = 40
# A kernel is built by recursion through them.
_MOST_MOVES = 100


@dataclass
class Outcome:
    kernels: list[list[str]] = field(default_factory=list)  # the operators in each
    left: Counter[tuple[str, str]] = field(default_factory=Counter)  # by operator and reason


def fuse(module: fx.GraphModule) -> Outcome:
    """Changes the module, whose nodes hold their fake values."""
    outcome = Outcome()
    fuser = _Fuser(module.graph, outcome)
    for node in list(module.graph.nodes):
        fuser.take(node)
    module.graph.eliminate_dead_code()
    module.recompile()
    return outcome


def _value(node: fx.Node) -> Any:
    """Of an operator with several results, the first."""
    value = node.meta.get("val")
    return value[0] if isinstance(value, tuple | list) and node.target in LOWERINGS else value


def _is_first_result(node: fx.Node) -> bool:
    return node.target is operator.getitem and node.args[1] == 0 and node.all_input_nodes[0].target in LOWERINGS


def _placeholder(node: fx.Node) -> Tensor:
    value = _value(node)
    return tw.placeholder(tuple(value.shape), NAMES[value.dtype])


def _lower(node: fx.Node, tensors: dict[fx.Node, Tensor]) -> Tensor:
    arguments, options = fx.node.map_arg((node.args, node.kwargs), tensors.__getitem__)
    if _is_first_result(node):
        return arguments[0]  # type: ignore[no-any-return, unused-ignore]
    value = _value(node)
    result = Result(tuple(value.shape), NAMES[value.dtype], value.is_cuda)
    tensor = LOWERINGS[node.target](result, *arguments, **options)
    if tensor.shape != result.shape:
        raise Error("unsupported", "its shapes follow a rule of their own")
    return tensor if tensor.dtype == result.dtype else ops.cast(tensor, result.dtype)


def _objection(node: fx.Node) -> str | None:
    """Why no kernel can take the node."""
    if node.target not in LOWERINGS:
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        return "it draws random numbers" if is_random else "the operator library has nothing for it"
    own = _value(node)
    for value in (*map(_value, node.all_input_nodes), own):
        if not isinstance(value, torch.Tensor) or not all(isinstance(extent, int) for extent in value.shape):
            return "a shape or a number depends on data"
        if value.dtype not in NAMES or value.layout != torch.strided:
            return f"kernels take no {value.dtype if value.dtype not in NAMES else value.layout}"
        if value.device.type not in ("cpu", "cuda") or value.is_neg():
            return "kernels take only plain tensors on the CPU or a CUDA GPU"
        if value.device != own.device and (value.dim() > 0 or value.is_cuda or len(node.all_input_nodes) == 1):
            return "it copies between devices"
    has_several = isinstance(node.meta["val"], tuple | list)
    if has_several and any(user.users and not _is_first_result(user) for user in node.users):
        return "a result besides its first is used, as in training"
    try:
        _lower(node, {each: _placeholder(each) for each in node.all_input_nodes})
    except Error as error:
        return error.message
    return None


def _is_free(node: fx.Node) -> bool:
    """Whether leaving it to PyTorch is not worth a word: it is a view, bookkeeping, or a kernel already."""
    target = node.target
    return (
        node.op != "call_function"
        or not isinstance(target, torch._ops.OperatorBase)
        or target in MOVES
        or getattr(target, "is_view", False)
        or target.namespace == "tilewright"
    )


class _Fuser:
    """Gathers operators into one open group, and closes it when something outside needs one of its values.

    A move stays in the graph, and a group repeats those between its own members. So a view of a kernel's result is
    still a view, and a kernel gets a view of any other tensor by its strides.
    """

    def __init__(self, graph: fx.Graph, outcome: Outcome) -> None:
        self._graph = graph
        self._outcome = outcome
        self._members: list[fx.Node] = []
        self._moves: list[fx.Node] = []  # that depend on members
        self._constants: set[fx.Node] = set()  # moves that depend on no tensor

    def take(self, node: fx.Node) -> None:
        if node.op in ("placeholder", "get_attr") or (node.target is operator.getitem and not node.users):
            return
        if node in self._members:  # a first result, which joined with its operator
            return
        is_move = node.target in MOVES
        reason = _objection(node)
        inside = [each for each in node.all_input_nodes if each in self._members or each in self._moves]
        if reason is not None:
            if inside or node.is_impure():
                self._close(node)
            if not _is_free(node):
                self._outcome.left[str(node.target), reason] += 1
        elif is_move and inside and len(self._moves) >= _MOST_MOVES:
            self._close(node)
        elif is_move and inside:
            self._moves.append(node)
        elif is_move:
            if self._constants.issuperset(node.all_input_nodes):
                self._constants.add(node)
        else:
            if not self._has_room_for(node):
                self._close(node)
            self._members += [node, *filter(_is_first_result, node.users)]

    def _has_room_for(self, node: fx.Node) -> bool:
        return not self._members or (
            len(self._members) < _MOST_OPERATORS
            and _value(node).device == _value(self._members[0]).device
            and not (node.target in PRODUCTS and any(each.target in PRODUCTS for each in self._members))
        )

    def _close(self, before: fx.Node) -> None:
        members, moves = self._members, self._moves
        self._members, self._moves = [], []
        group = {*members, *moves}

        def escapes(node: fx.Node) -> bool:
            users = [user for user in node.users if user.users or user.target is not operator.getitem]
            return any(user not in group or (user in moves and escapes(user)) for user in users)

        outputs = [member for member in members if escapes(member)]
        if not outputs:
            return
        inputs: dict[fx.Node, Tensor] = {}
        tensors: dict[fx.Node, Tensor] = {}

        def build(node: fx.Node) -> Tensor:
            if node not in tensors:
                if node in group or node in self._constants:
                    tensors[node] = _lower(node, {each: build(each) for each in node.all_input_nodes})
                else:
                    tensors[node] = inputs[node] = _placeholder(node)
            return tensors[node]

        orders = [_memory_order(_value(node)) for node in outputs]
        results = [_result(build(node), order) for node, order in zip(outputs, orders, strict=True)]
        device = _value(outputs[0]).device
        if not any(_value(node).device == device for node in inputs):
            for member in members:
                self._outcome.left[str(member.target), "it reads no tensor on its device"] += 1
            return
        is_tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32" and device.type == "cuda"
        kernel = tw.build(inputs.values(), results, name="fused", precision="tf32" if is_tf32 else "f32")
        self._call(kernel, list(inputs), outputs, orders, before)
        self._outcome.kernels.append([str(each.target) for each in members if not _is_first_result(each)])
        self._retire(members, moves, before)

    def _retire(self, members: list[fx.Node], moves: list[fx.Node], before: fx.Node) -> None:
        """Removes what a kernel has replaced, and puts the moves of its results after it."""
        for member in members:
            member.args, member.kwargs = (), {}
        for move in moves:
            before.prepend(move)
        unused = [user for member in members for user in member.users if user not in moves]
        for node in (*reversed(moves), *unused, *members):
            if not node.users:
                self._graph.erase_node(node)

    def _call(self, kernel: Any, inputs: list[fx.Node], outputs: list[fx.Node], orders: Any, before: fx.Node) -> None:
        def fused(*arguments: torch.Tensor) -> Any:
            return call(kernel, arguments, {})

        with self._graph.inserting_before(before):
            results = self._graph.call_function(fused, tuple(inputs))
            for position, (node, order) in enumerate(zip(outputs, orders, strict=True)):
                result = (
                    results if len(outputs) == 1 else self._graph.call_function(operator.getitem, (results, position))
                )
                if order != sorted(order):
                    result = self._graph.call_method("permute", (result, [order.index(at) for at in sorted(order)]))
                result.meta["val"] = node.meta["val"]
                node.replace_all_uses_with(result)


def _memory_order(value: torch.Tensor) -> list[int]:
    """The dimensions from outermost to innermost. Views further on count on the layout that PyTorch would give."""
    order = list(range(value.dim()))
    return order if value.is_contiguous() else sorted(order, key=lambda axis: -value.stride(axis))


def _result(tensor: Tensor, order: list[int]) -> Tensor:
    return tensor if order == sorted(order) else ops.transpose(tensor, order)
