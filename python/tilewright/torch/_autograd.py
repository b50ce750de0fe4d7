"""Runs definitions under autograd, and under whatever else PyTorch puts between a call and its kernel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from tilewright._error import Error
from tilewright.torch._definition import Definition, Sizes, define

Tensors = Sequence[torch.Tensor]

_NOT_GIVEN = -(1 << 62)

LIBRARY = torch.library.Library("tilewright", "FRAGMENT")

# Derived kernels all run through this operator. It carries their source, so a graph that PyTorch has cached or saved
# works in a process that has derived nothing.
LIBRARY.define("run(str recipe, Tensor[] arguments, SymInt[] sizes) -> Tensor[]", tags=(torch.Tag.pt2_compliant_tag,))


def launch(definition: Definition, arguments: Tensors, sizes: Sizes) -> Tensors:
    """For real tensors, below autograd."""
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
        arguments = [argument.detach() for argument in arguments]
    return definition.run(arguments, sizes)


def _by_name(definition: Definition, sizes: list[Any]) -> Sizes:
    return {name: value for name, value in zip(definition.defaults, sizes, strict=True) if value != _NOT_GIVEN}


def _run(recipe: str, arguments: Tensors, sizes: list[int]) -> Tensors:
    definition = define(recipe)
    return launch(definition, arguments, _by_name(definition, sizes))


def _run_fake(recipe: str, arguments: Tensors, sizes: list[Any]) -> Tensors:
    definition = define(recipe)
    return definition.empty_results(arguments, _by_name(definition, sizes))


LIBRARY.impl("run", _run, "CompositeExplicitAutograd")
LIBRARY.impl("run", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("tilewright::run", _run_fake, lib=LIBRARY)


def _dispatch(definition: Definition, arguments: Tensors, sizes: Sizes) -> Tensors:
    values = [sizes.get(name, _NOT_GIVEN) for name in definition.defaults]
    results: Tensors = torch.ops.tilewright.run.default(definition.recipe, arguments, values)
    return results


_KEYS = torch._C.DispatchKey
_CPU, _CUDA = torch._C.DispatchKeySet(_KEYS.CPU), torch._C.DispatchKeySet(_KEYS.CUDA)
_DEVICES = {keys.raw_repr() for keys in (_CPU, _CUDA, _CPU | _CUDA)}
_BELOW_AUTOGRAD = torch._C._after_autograd_keyset.remove(_KEYS.ADInplaceOrView)


def is_direct(keys: Any) -> bool:
    """Whether nothing stands between autograd and the device: no tracing, mode, batching or lazy negation."""
    return (keys & _BELOW_AUTOGRAD).raw_repr() in _DEVICES


def is_recorded(arguments: Tensors) -> bool:
    # A dual tensor requires no gradient, and its tangent must not be dropped without a word.
    return bool(torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)) or (
        forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(each).tangent is not None for each in arguments)
    )


def record(definition: Definition, arguments: Tensors, sizes: Sizes, direct: bool) -> Tensors:
    """Runs the definition, with a node in autograd's graph."""
    outputs: Tensors = KernelFunction.apply((definition, sizes, direct), *arguments)
    return outputs[: len(definition.results)]


class KernelFunction(torch.autograd.Function):
    """The saved tensors are outputs too, so that a second derivative can pass through them."""

    @staticmethod
    def forward(context: Any, call: tuple[Definition, Sizes, bool], *arguments: torch.Tensor) -> tuple[Any, ...]:
        definition, sizes, direct = call
        request = (tuple([argument.dtype for argument in arguments]), context.needs_input_grad[1:], sizes)
        passes = definition.passes(*request)
        outputs = _run_forward(definition, passes.forward, arguments, sizes, direct)
        values = (*arguments, *outputs)
        context.save_for_backward(*[values[position] for position in passes.kept])
        context.set_materialize_grads(False)
        context.call = (definition, request, passes, [argument.shape for argument in arguments], direct)
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *incoming: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        definition, request, passes, shapes, direct = context.call
        kept = context.saved_tensors
        seeds = [seed for seed in incoming if seed is not None]
        seeded = tuple([position for position, seed in enumerate(incoming) if seed is not None])
        if seeded != passes.seeded:
            by_position = dict(zip(passes.kept, kept, strict=True))
            passes = definition.passes(*request, seeded)
            kept = [by_position[position] for position in passes.kept]
        values = [*kept, *seeds]
        if passes.backward is not None:
            sizes = {name: shapes[position][axis] for name, position, axis in passes.sizes}
            direct = direct and not torch._C._len_torch_dispatch_stack() and _are_direct(values)
            if is_recorded(values):
                values += record(passes.backward, values, sizes, direct)
            else:
                values += passes.backward.run(values, sizes) if direct else _dispatch(passes.backward, values, sizes)
        return None, *[None if position is None else values[position] for position in passes.gradients]

    @staticmethod
    def jvp(context: Any, *tangents: object) -> None:
        raise Error("unsupported", "kernels have no forward-mode derivative", hint="use `torch.autograd.grad`")


def _are_direct(tensors: Tensors) -> bool:
    keys = torch._C._dispatch_keys(tensors[0])
    for tensor in tensors[1:]:
        keys = keys | torch._C._dispatch_keys(tensor)
    return is_direct(keys)


def _run_forward(
    definition: Definition, saving: Definition | None, arguments: Tensors, sizes: Sizes, direct: bool
) -> Tensors:
    run = Definition.run if direct else _dispatch
    if saving is None:
        return run(definition, arguments, sizes)
    try:
        return run(saving, arguments, {})
    except Error:
        # The same mistake, in the words and lines of the user's own source.
        run(definition, arguments, sizes)
        raise
