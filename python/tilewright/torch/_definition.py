"""One kernel as PyTorch needs it: to run, to give its shapes without running, and to be differentiated."""

import functools
import json
import operator
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import torch

from tilewright._compile import compile
from tilewright._error import Error
from tilewright._gradient import parse
from tilewright.torch._threads import call
from tilewright.torch._types import DTYPES, NAMES

Sizes = dict[str, Any]  # an int, or while PyTorch traces a SymInt

_RECIPE_VERSION = 1

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: 0 if b == 0 else a // b,
    "%": lambda a, b: 0 if b == 0 else a % b,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


class Parameter(NamedTuple):
    name: str
    type: str  # or the name of a type parameter
    rank: int
    is_inout: bool


class Passes(NamedTuple):
    """As `Passes` in src/gradient/gradient.h."""

    forward: "Definition | None"
    backward: "Definition | None"
    kept: list[int]
    seeded: tuple[int, ...]
    sizes: list[tuple[str, int, int]]  # each with a parameter and its dimension that give it
    gradients: list[int | None]


class Definition:
    def __init__(self, recipe: str) -> None:
        self.recipe = recipe
        text, name, self._threads, self._precision = read_recipe(recipe)
        self.kernel = compile(text, name, threads=self._threads, precision=self._precision)
        self._maths = parse(text, name)
        self.name, self._type_parameters, parameters, self.defaults, self.results = self._maths.signature()
        self.parameters = [Parameter(*each) for each in parameters]
        self._passes: dict[object, Passes] = {}

    def run(self, arguments: Sequence[torch.Tensor], sizes: Sizes) -> Sequence[torch.Tensor]:
        results = call(self.kernel, tuple(arguments), sizes)
        return results if type(results) is tuple else () if results is None else (results,)

    def _types(self, dtypes: Sequence[torch.dtype]) -> dict[str, str]:
        """Of the type parameters. Fails as a call would."""
        types: dict[str, str] = {}
        for parameter, dtype in zip(self.parameters, dtypes, strict=True):
            given = NAMES.get(dtype)
            if given is None:
                raise Error("type", f"'{parameter.name}' is {dtype}, which kernels do not have")
            is_open = parameter.type in self._type_parameters
            wanted = types.setdefault(parameter.type, given) if is_open else parameter.type
            if given != wanted:
                message = f"'{parameter.name}' takes {wanted}, but its argument is {given}"
                raise Error("type", message, hint=f"convert the argument to {wanted}")
        return types

    def empty_results(self, arguments: Sequence[torch.Tensor], sizes: Sizes) -> list[torch.Tensor]:
        types = self._types([argument.dtype for argument in arguments])
        names, extents = self._maths.describe(types)
        shapes = self._symbolic_shapes(arguments, sizes, extents)
        if shapes is None:
            known = [[int(extent) for extent in argument.shape] for argument in arguments]
            shapes = self._maths.result_shapes(types, known, {name: int(value) for name, value in sizes.items()})
        places = {each.device for each in arguments if each.dim() > 0 or each.device.type != "cpu"}
        if len(places) > 1:
            message = f"the arguments of '{self.name}' are on {' and '.join(sorted(map(str, places)))}"
            raise Error("device", message, hint="move all the tensors to one device")
        device = places.pop() if places else "cpu"
        dtypes = [DTYPES[name] for name in names[len(arguments) :]]
        return [
            arguments[0].new_empty(shape, dtype=to, device=device) for shape, to in zip(shapes, dtypes, strict=True)
        ]

    def _symbolic_shapes(self, arguments: Sequence[torch.Tensor], sizes: Sizes, extents: Any) -> list[Any] | None:
        """None where the compiler must be asked: all is known, a rank is wrong, or an extent is beyond arithmetic."""
        given = [extent for argument in arguments for extent in argument.shape]
        if all(isinstance(value, int) for value in (*given, *sizes.values())):
            return None
        if any(each.dim() != parameter.rank for each, parameter in zip(arguments, self.parameters, strict=True)):
            return None
        if not all(extent for shape in extents for extent in shape):
            return None
        places = self._size_places(extents)
        values = {name: arguments[position].shape[axis] for name, (position, axis) in places.items()}
        values |= self._with_defaults(sizes, places)
        shapes = [[_evaluate(extent, values) for extent in shape] for shape in extents]
        for parameter, argument, shape in zip(self.parameters, arguments, shapes, strict=False):
            for actual, wanted in zip(argument.shape, shape, strict=True):
                torch._check(actual == wanted, lambda name=parameter.name: f"'{name}' does not fit the signature")
        return shapes[len(arguments) :]

    def _with_defaults(self, sizes: Sizes, given_by_shapes: Container[str]) -> Sizes:
        values = {name: value for name, value in self.defaults.items() if name not in given_by_shapes} | sizes
        for name, value in values.items():
            if value is None:
                raise Error("name", f"size '{name}' has no value", hint=f"give it as `{name}=VALUE`")
        return values

    def _size_places(self, extents: Any) -> dict[str, tuple[int, int]]:
        places: dict[str, tuple[int, int]] = {}
        for position, shape in enumerate(extents[: len(self.parameters)]):
            for axis, words in enumerate(shape):
                if len(words) == 1 and words[0].startswith("$"):
                    places.setdefault(words[0][1:], (position, axis))
        return places

    def passes(
        self, dtypes: Sequence[torch.dtype], wanted: Sequence[bool], sizes: Sizes, seeded: Sequence[int] | None = None
    ) -> Passes:
        """`wanted` tells which parameters need a gradient, and `seeded` lists the outputs that have one."""
        key = (dtypes, wanted, seeded, *sizes.items())
        passes = self._passes.get(key)
        if passes is None:
            passes = self._passes[key] = self._differentiate(self._types(dtypes), wanted, sizes, seeded)
        return passes

    def _differentiate(self, types: dict[str, str], wanted: Sequence[bool], sizes: Sizes, seeded: Any) -> Passes:
        places = self._size_places(self._maths.describe(types)[1])
        fixed = self._with_defaults(sizes, places)
        positions = [position for position, is_wanted in enumerate(wanted) if is_wanted]
        forward, backward, kept, seeds, names, gradients = self._maths.passes(types, positions, seeded, fixed)
        given = [(name, *places[name]) for name in names]
        return Passes(self._derived(forward), self._derived(backward), kept, tuple(seeds), given, gradients)

    def _derived(self, text: str) -> "Definition | None":
        return define(write_recipe(text, None, self._threads, self._precision)) if text else None


def write_recipe(text: str, kernel: str | None, threads: int | None, precision: str) -> str:
    """Graphs that PyTorch saves hold it, and its digest in their operators' names."""
    return json.dumps([_RECIPE_VERSION, text, kernel, threads, precision])


def read_recipe(recipe: str) -> tuple[Any, ...]:
    version, *fields = json.loads(recipe)
    if version != _RECIPE_VERSION:
        raise Error("unsupported", "a later release of Tilewright saved this operator", hint="upgrade Tilewright")
    return tuple(fields)


@functools.cache
def define(recipe: str) -> Definition:
    return Definition(recipe)


def _evaluate(words: list[str], sizes: Sizes) -> Any:
    stack: list[Any] = []
    for word in words:
        if word in _ARITHMETIC:
            stack[-2:] = [_ARITHMETIC[word](*stack[-2:])]
        else:
            stack.append(sizes[word[1:]] if word.startswith("$") else int(word))
    return stack[0]
