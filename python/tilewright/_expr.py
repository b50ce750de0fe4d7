"""The builder's expressions and tensors. The extension module holds their nodes, types and checks."""

import operator
import sys
from collections.abc import Callable
from typing import Any, NoReturn, SupportsFloat, TypeAlias, final

from tilewright._dlpack import _TYPE_NAMES as TYPE_NAMES
from tilewright._error import Error
from tilewright._native import builder as native

Operand: TypeAlias = "Expr | Tensor | SupportsFloat"

_TYPES = {name: name for name in TYPE_NAMES} | {long: short for short, long in TYPE_NAMES.items()}

# NumPy hands an operator between one of its numbers and an expression to `__array_ufunc__`, under these names.
_NUMPY_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%", "power": "**",
    "left_shift": "<<", "right_shift": ">>", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=",
}  # fmt: skip


def _operator(symbol: str) -> Callable[["_Arithmetic", Operand], "Expr"]:
    return lambda self, other: Expr(native.binary(symbol, self._element(), formula_of(other)))


def _reflected(symbol: str) -> Callable[["_Arithmetic", Operand], "Expr"]:
    return lambda self, other: Expr(native.binary(symbol, formula_of(other), self._element()))


class _Arithmetic:
    """The operators, which a tensor has too: as its value at rank 0, and otherwise to say what is wrong."""

    __slots__ = ()

    def _element(self) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _operator("+"), _reflected("+")
    __sub__, __rsub__ = _operator("-"), _reflected("-")
    __mul__, __rmul__ = _operator("*"), _reflected("*")
    __truediv__, __rtruediv__ = _operator("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _operator("//"), _reflected("//")
    __mod__, __rmod__ = _operator("%"), _reflected("%")
    __pow__, __rpow__ = _operator("**"), _reflected("**")
    __lshift__, __rlshift__ = _operator("<<"), _reflected("<<")
    __rshift__, __rrshift__ = _operator(">>"), _reflected(">>")
    __and__, __rand__ = _operator("&"), _reflected("&")
    __or__, __ror__ = _operator("|"), _reflected("|")
    __xor__, __rxor__ = _operator("^"), _reflected("^")
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> "Expr":  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: object) -> "Expr":  # type: ignore[override]
        return self._compare("!=", other)

    def _compare(self, symbol: str, other: object) -> "Expr":
        if other is None or isinstance(other, str):
            # A plain bool would pass for a literal. As a truth, this serves `tensor.shape == ("n",)`.
            is_equal = isinstance(self, Expr) and other is not None and self._is_size(other)
            return _Comparison(lambda: formula_of(other), is_equal == (symbol == "=="))
        if isinstance(self, Tensor) and isinstance(other, Tensor) and (self.shape or other.shape):
            # As a truth, this serves `tensor in tensors`; as an operand, it is the usual mistake.
            return _Comparison((self if self.shape else other)._element, (self is other) == (symbol == "=="))
        left, right = self._element(), formula_of(other)
        formula = native.binary(symbol, left, right)
        return _Comparison(lambda: formula, symbol == "==") if left.is_same_extent(right) else Expr(formula)

    def __neg__(self) -> "Expr":
        return Expr(native.unary("-", self._element()))

    def __pos__(self) -> "Expr":
        return Expr(native.unary("+", self._element()))

    def __invert__(self) -> "Expr":
        return Expr(native.unary("~", self._element()))

    def __abs__(self) -> "Expr":
        return Expr(native.call("abs", [self._element()]))

    def __floor__(self) -> "Expr":
        return Expr(native.call("floor", [self._element()]))

    def __ceil__(self) -> "Expr":
        return Expr(native.call("ceil", [self._element()]))

    def __round__(self, digits: None = None) -> "Expr":
        if digits is not None:
            raise Error("type", "an expression rounds only to whole numbers", hint="write `round(x * 100) / 100`")
        return Expr(native.call("round", [self._element()]))

    def __divmod__(self, other: Operand) -> tuple["Expr", "Expr"]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand) -> tuple["Expr", "Expr"]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __matmul__(self, other: object) -> NoReturn:
        raise Error(
            "shape",
            "`@` multiplies whole tensors, where one element is meant",
            hint="write `tw.sum(a[i, k] * b[k, j], axis=k)`",
        )

    __rmatmul__ = __matmul__

    def astype(self, dtype: object) -> "Expr":
        """The same as `tilewright.cast`."""
        return Expr(native.cast(type_name(dtype), self._element()))

    def _refuse(self, asked: str, hint: str) -> NoReturn:
        text = self._element().text()
        shown = f"`{text}`" if len(text) <= 80 else "an expression"
        raise Error("type", f"Python asks for {asked} of {shown}, which only the running kernel knows", hint=hint)

    def __bool__(self) -> bool:
        self._refuse(
            "the truth",
            "for `if`, write `tw.where(c, a, b)`; for `and`, `or` and `not`, `&`, `|` and `~`; for `a < b < c`, "
            "`(a < b) & (b < c)`; for `max()` and `min()`, `tw.maximum` and `tw.minimum`",
        )

    def __float__(self) -> float:
        self._refuse(
            "the value", 'for `math.exp(x)` and the like, write `tw.exp(x)`; for `float(x)`, `x.astype("f32")`'
        )

    def __index__(self) -> int:
        self._refuse(
            "the value",
            "for `range(n)`, reduce over `tw.reduce_axis(n)`; to subscript a list or an array, pass it to a "
            '`tw.placeholder`; for `int(x)`, write `x.astype("i64")`',
        )

    __trunc__ = __index__

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        self._refuse("an array", "use Tilewright's functions, and pass arrays to a `tw.placeholder`")

    def __array_ufunc__(self, function: Any, method: str, *operands: Operand, **options: object) -> "Expr":
        formulas = [formula_of(operand) for operand in operands]
        if method != "__call__" or options or function.__name__ not in _NUMPY_OPERATORS:
            raise Error(
                "type",
                f"`numpy.{function.__name__}` takes arrays, and not a kernel's expressions",
                hint="use Tilewright's function, as in `tw.exp(x)`",
            )
        return Expr(native.binary(_NUMPY_OPERATORS[function.__name__], *formulas))

    def __deepcopy__(self, memo: object) -> "_Arithmetic":
        return self

    def __copy__(self) -> "_Arithmetic":
        return self

    def __reduce__(self) -> NoReturn:
        raise Error("unsupported", "expressions and tensors do not pickle", hint="pickle the kernel from `tw.build`")


class Expr(_Arithmetic):
    """One value: an element, an index, a size, or arithmetic on these. Its `str` is in the kernel language."""

    __module__ = "tilewright"
    __slots__ = ("_formula",)

    def __init__(self, formula: Any) -> None:
        self._formula = formula

    def _element(self) -> Any:
        return self._formula

    def _is_size(self, name: str) -> bool:
        return bool(self._element().is_same_extent(native.size(name.encode(errors="backslashreplace").decode(), None)))

    @property
    def dtype(self) -> str:
        """That of a tensor which would hold it, such as "f32"."""
        return str(self._element().type())

    def __str__(self) -> str:
        return str(self._element().text())

    def __repr__(self) -> str:
        return str(self)

    def __getitem__(self, subscripts: object) -> NoReturn:
        raise Error("shape", f"`{self}` is one value, and takes no subscripts", hint="only a tensor has them")

    def __iter__(self) -> NoReturn:
        raise Error("shape", f"`{self}` is one value, and not a sequence", hint="put it in a tuple or a list")


@final
class _Comparison(Expr):
    """An `==` or a `!=` whose truth is known already, so that shapes compare and lists can be searched."""

    __slots__ = ("_truth",)

    def __init__(self, make_formula: Callable[[], Any], truth: bool) -> None:
        super().__init__(make_formula)
        self._truth = truth

    def _element(self) -> Any:
        return self._formula()

    def __bool__(self) -> bool:
        return self._truth

    def __repr__(self) -> str:
        return repr(self._truth)


@final
class Tensor(_Arithmetic):
    """From `placeholder`, `compute` or `scatter`. `a[i, j]` is one element, and `str(a)` is its definition."""

    __module__ = "tilewright"
    __slots__ = ("__weakref__", "_name", "_node", "_shape")

    def __init__(self, node: Any, name: str | None) -> None:
        self._node = node
        self._name = name
        self._shape = tuple(Expr(extent) if (known := extent.integer()) is None else known for extent in node.shape())

    def _element(self) -> Any:
        return native.element(self._node, [])

    @property
    def name(self) -> str | None:
        """As it was given."""
        return self._name

    @property
    def dtype(self) -> str:
        """Its element type, such as "f32"."""
        return str(self._node.type())

    @property
    def shape(self) -> tuple["int | Expr", ...]:
        """An int for each extent that is known, and an expression of sizes for any other."""
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    def __getitem__(self, subscripts: object) -> Expr:
        return Expr(native.element(self._node, subscripts_of(subscripts)))

    def __call__(self, *subscripts: Operand) -> Expr:
        return self[subscripts]

    def __setitem__(self, subscripts: object, value: object) -> NoReturn:
        raise Error("name", "a tensor cannot be changed", hint="`tw.scatter` makes an updated copy")

    def __iter__(self) -> NoReturn:
        raise Error(
            "shape",
            f"Python iterates over {self!r}, whose elements only the running kernel has",
            hint="reduce over an axis, as in `tw.sum(a[k], axis=k)`, or use `tw.compute`",
        )

    def __len__(self) -> NoReturn:
        raise Error("shape", f"{self!r} has no `len`", hint="its extents are in `.shape`")

    def __str__(self) -> str:
        return str(self._node.text())

    def __repr__(self) -> str:
        name = "" if self._name is None else f"{self._name!r}: "
        return f"<tilewright.Tensor {name}{self.dtype}{list(self._shape)}>"


def formula_of(value: object) -> Any:
    """The node for an operand. Numbers, NumPy's too, become literals of exactly their value."""
    if isinstance(value, _Arithmetic):
        return value._element()
    if isinstance(value, bool):
        return native.boolean(value)
    if isinstance(value, float):
        return native.real(float(value))
    if isinstance(value, int):
        if -(1 << 63) <= value < 1 << 64:
            return native.integer(operator.index(value))
        raise Error("type", "an integer does not fit any integer type", hint="convert it to a float")
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray) and value.ndim == 0 and value.dtype.kind in "biufV":
        number = float(value) if value.dtype.kind == "f" else value.item()
        if isinstance(number, int | float):
            return formula_of(number)
    raise _not_an_operand(value)


def _not_an_operand(value: object) -> Error:
    if getattr(value, "shape", ()) != ():
        return Error(
            "shape",
            "an array is used where one element is meant",
            hint="make a `tw.placeholder` for it, subscript that, and pass the array to the kernel",
        )
    hint = "use an element of a tensor, an index, a size or a real number"
    if value is None:
        hint = "a function may lack its `return`; in a shape, an extent that varies is a name, such as 'N'"
    elif isinstance(value, str):
        hint = f"outside a shape, a size is written `tw.size({value!r})`"
    elif isinstance(value, tuple | list):
        hint = "a tensor holds one value for each element: use a `tw.compute` for each"
    return Error("type", f"an expression is needed, not {type(value).__name__}", hint=hint)


def subscripts_of(subscripts: object) -> list[Any]:
    items = subscripts if isinstance(subscripts, tuple | list) else (subscripts,)
    if any(item is None or item is Ellipsis or isinstance(item, slice) for item in items):
        raise Error(
            "shape",
            "a tensor has no slices: subscripts pick one element",
            hint="give an index for each dimension, as in `tw.compute((n - 1,), lambda i: a[i + 1])`",
        )
    return [formula_of(item) for item in items]


def type_name(dtype: Any) -> str:
    """The language's name for "f32", "float32", or whatever makes a NumPy dtype."""
    name = dtype
    if not (isinstance(dtype, str) and dtype in _TYPES):
        import numpy  # Not at the top, so that the command starts without it.

        try:
            name = None if dtype is None else numpy.dtype(dtype).name
        except (TypeError, ValueError):
            name = None
    if name not in _TYPES:
        raise Error(
            "type",
            f"kernels have no element type {dtype!r}",
            hint="the types are bool, i8 to i64, u8 to u64, f16, bf16, f32 and f64, by name or as NumPy dtypes",
        )
    return _TYPES[name]
