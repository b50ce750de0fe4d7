"""The kernel language's element types, beside Python's and NumPy's."""

import math
from typing import Any

import numpy as np

from tilewright._dlpack import _TYPE_NAMES as TYPE_NAMES

_NUMPY_NAMES = {name: kernel_name for kernel_name, name in TYPE_NAMES.items()}
_PYTHON_TYPES: dict[type, str] = {bool: "bool", int: "i64", float: "f64"}


def element_type(scalar_type: type) -> str | None:
    """The type that holds a Python or NumPy scalar, if the language has one."""
    if issubclass(scalar_type, np.generic):
        try:
            return _NUMPY_NAMES.get(np.dtype(scalar_type).name)
        except TypeError:
            return None
    return _PYTHON_TYPES.get(scalar_type)


def numpy_type(name: str) -> Any:
    return np.dtype(TYPE_NAMES[name]).type


def is_float(name: str) -> bool:
    return name in ("f16", "bf16", "f32", "f64")


def is_integer(name: str) -> bool:
    return name[0] in "iu"


def converted(number: Any, name: str) -> bool | int | float:
    """A number after the language's cast, as a Python number."""
    if name == "bool":
        return bool(number)
    if is_float(name):
        with np.errstate(all="ignore"):
            return float(numpy_type(name)(float(number)))
    limits = np.iinfo(numpy_type(name))
    if isinstance(number, float):
        return 0 if math.isnan(number) else int(min(max(number, limits.min), limits.max))
    return int((int(number) - limits.min) % (1 << limits.bits) + limits.min)


def fits(number: Any, name: str) -> bool:
    """Whether the type holds the number exactly."""
    return bool(converted(number, name) == number or (is_float(name) and math.isnan(number)))


def holds(wide: str, narrow: str) -> bool:
    """Whether one type has every value of another."""
    if wide == narrow or narrow == "bool":
        return True
    if "bf16" in (wide, narrow):
        return wide in ("f32", "f64")
    return bool(np.can_cast(numpy_type(narrow), numpy_type(wide))) and not (is_float(wide) and narrow[1:] == "64")


def widest(names: set[str]) -> str:
    if len(names) == 1:
        return next(iter(names))
    return _NUMPY_NAMES[np.result_type(*(numpy_type("f32" if name == "bf16" else name) for name in names)).name]
