"""Registers a kernel with `torch.library`."""

import hashlib
import keyword
import numbers
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright._compile import _encode, _precision, _thread_count
from tilewright._error import Error
from tilewright._pickles import reduction
from tilewright.torch._autograd import LIBRARY, is_direct, is_recorded, launch, record
from tilewright.torch._definition import Definition, Sizes, define, read_recipe, write_recipe
from tilewright.torch._threads import call
from tilewright.torch._types import DTYPES

_operators: dict[str, Any] = {}  # by recipe
_registering = threading.Lock()


def op(text: str, kernel: str | None = None, *, threads: int | None = None, precision: str = "f32") -> Any:
    """The kernel as an operator of PyTorch, with a gradient and a fake implementation.

    It takes tensors and scalars in order and sizes by name, and runs where its tensors are. The arguments here are
    those of `tilewright.compile`, and equal ones give the same operator.
    """
    _encode("text", text)
    _encode("kernel", "" if kernel is None else kernel)
    count = None if threads is None else _thread_count(threads)
    return _operator_for(write_recipe(text, kernel, count, _precision(precision).decode()))


def _operator_for(recipe: str) -> Any:
    with _registering:
        if recipe not in _operators:
            _operators[recipe] = _register(define(recipe))
        return _operators[recipe]


def _register(definition: Definition) -> Any:
    digest = hashlib.sha256(definition.recipe.encode()).hexdigest()[:12]
    name = f"{re.sub('[^A-Za-z0-9_]', '_', definition.name).lstrip('_') or 'kernel'}_{digest}"
    name = name if name.isidentifier() else f"kernel_{name}"
    LIBRARY.define(name + _schema(definition), tags=(torch.Tag.pt2_compliant_tag,))
    operator = getattr(torch.ops.tilewright, name).default
    pack = _packer(len(definition.results))

    def run(*arguments: torch.Tensor, **sizes: int) -> Any:
        return pack(launch(definition, arguments, _given(sizes)))

    def fake(*arguments: torch.Tensor, **sizes: int) -> Any:
        return pack(definition.empty_results(arguments, _given(sizes)))

    def differentiable(keys: Any, *arguments: torch.Tensor, **sizes: int) -> Any:
        if is_recorded(arguments):
            return pack(record(definition, arguments, _given(sizes), is_direct(keys)))
        if is_direct(keys):
            return call(definition.kernel, arguments, _given(sizes))
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments, **sizes)

    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    LIBRARY.impl(name, differentiable, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, fake, lib=LIBRARY)
    operator._definition = definition
    takes_scalars = any(parameter.rank == 0 for parameter in definition.parameters)
    operator.__class__ = _TakingNumbers if takes_scalars else _Operator
    return operator


def _given(sizes: Sizes) -> Sizes:
    return {name: value for name, value in sizes.items() if value is not None} if sizes else sizes


def _packer(count: int) -> Callable[[Sequence[torch.Tensor]], Any]:
    return (lambda _: None) if count == 0 else (lambda results: results[0]) if count == 1 else tuple


def _is_plain_name(name: str) -> bool:
    return name.isascii() and not keyword.iskeyword(name) and name not in ("self", "keys", "Tensor")


def _schema(definition: Definition) -> str:
    if not definition.parameters:
        message = f"'{definition.name}' takes no tensor, so nothing gives its device"
        raise Error("unsupported", message, hint="give it a tensor or a scalar parameter")
    items = []
    for position, parameter in enumerate(definition.parameters):
        name = parameter.name if _is_plain_name(parameter.name) else f"argument_{position}"
        items.append(f"Tensor(a{position}!) {name}" if parameter.is_inout else f"Tensor {name}")
    if definition.defaults:
        items.append("*")
    for name in definition.defaults:
        if not _is_plain_name(name):
            message = f"PyTorch takes no argument named '{name}'"
            raise Error("unsupported", message, hint="give the size a name in ASCII that is no keyword of Python")
        # The kernel knows the defaults, and what to say when one is missing.
        items.append(f"int? {name}=None")
    results = ["Tensor"] * len(definition.results)
    return f"({', '.join(items)}) -> {results[0] if len(results) == 1 else '(' + ', '.join(results) + ')'}"


class _Operator(torch._ops.OpOverload):
    _definition: Definition

    def __reduce__(self) -> tuple[Any, ...]:
        return reduction("operator", read_recipe(self._definition.recipe))


def _from_recipe(text: str, kernel: str | None, threads: int | None, precision: str) -> Any:
    return op(text, kernel, threads=threads, precision=precision)


class _TakingNumbers(_Operator):
    """A scalar is a tensor in the schema, so that it can have a gradient. This lets a number stand for one."""

    def __call__(self, /, *arguments: Any, **sizes: Any) -> Any:
        parameters = self._definition.parameters
        while len(arguments) < len(parameters) and parameters[len(arguments)].name in sizes:
            arguments = (*arguments, sizes.pop(parameters[len(arguments)].name))
        if len(arguments) == len(parameters):
            arguments = tuple(
                argument if isinstance(argument, torch.Tensor) else self._as_tensor(position, arguments)
                for position, argument in enumerate(arguments)
            )
        return self._op(*arguments, **sizes)

    def _as_tensor(self, position: int, arguments: Sequence[Any]) -> Any:
        parameters = self._definition.parameters
        parameter, number = parameters[position], arguments[position]
        if parameter.rank > 0 or parameter.is_inout or not isinstance(number, _NUMBERS):
            message = f"'{parameter.name}' takes a tensor, not {type(number).__name__}"
            raise Error("type", message, hint="only a scalar that is read may be a number")
        alike = [each for each, other in zip(arguments, parameters, strict=True) if other.type == parameter.type]
        dtypes = [DTYPES.get(parameter.type), *(each.dtype for each in alike if isinstance(each, torch.Tensor))]
        dtypes.append(torch.float32 if any(map(_is_real, alike)) else torch.int64)
        dtype = next(each for each in dtypes if each is not None)
        if _is_real(number) and not dtype.is_floating_point:
            raise Error("type", f"'{parameter.name}' takes {dtype}, not a float", hint="round it to an int")
        try:
            return torch.scalar_tensor(number, dtype=dtype, device="cpu")
        except (OverflowError, RuntimeError):
            raise Error("type", f"'{parameter.name}' takes {dtype}, which cannot hold {number}") from None


_NUMBERS = (numbers.Real, torch.SymFloat, torch.SymInt)


def _is_real(value: object) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, numbers.Integral | torch.SymInt)
