"""From the source of a kernel to that of its gradient."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from tilewright import _native
from tilewright._compile import _encode
from tilewright._error import Error
from tilewright._expr import type_name


def gradient(
    text: str,
    kernel: str | None = None,
    *,
    wrt: str | Iterable[str] | None = None,
    types: Mapping[str, object] | None = None,
    sizes: Mapping[str, int] | None = None,
) -> str:
    """The source of a kernel that takes the same parameters and then the gradient of each float result.

    Args:
        text: Source in the kernel language.
        kernel: Which kernel to take, when the source holds several.
        wrt: The parameters whose gradients it returns, in this order. By default, all the floats.
        types: The type of each type parameter. By default, "f32".
        sizes: Sizes to turn into constants. The gradient of a convolution is faster with its stride fixed.
    """
    maths = parse(text, kernel)
    chosen = dict.fromkeys(maths.signature()[1], "f32")
    chosen |= {name: type_name(dtype) for name, dtype in _by_name("types", types).items()}
    fixed = {name: _size(name, value) for name, value in _by_name("sizes", sizes).items()}
    return str(maths.gradient(chosen, None if wrt is None else _names("wrt", wrt), fixed))


def parse(text: object, kernel: object) -> Any:
    return _native.Maths(_encode("text", text), None if kernel is None else _encode("kernel", kernel))


def _names(role: str, names: object) -> list[str]:
    items = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return [_encode(role, name).decode(errors="replace") for name in items]


def _by_name(role: str, values: object) -> dict[str, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise Error("type", f"'{role}' must be a dict by name, not {type(values).__name__}")
    return dict(zip(_names(role, values), values.values(), strict=True))


def _size(name: str, value: Any) -> int:
    try:
        size = operator.index(value)
    except TypeError:
        raise Error("type", f"the size '{name}' must be an int, not {type(value).__name__}") from None
    if size.bit_length() > 63:
        raise Error("limit", f"the size '{name}' does not fit in 64 bits")
    return size
