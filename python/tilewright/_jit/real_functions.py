"""The functions of `math` and NumPy that the kernel language lacks, in terms of those that it has."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tilewright._jit import ir


@dataclass(frozen=True)
class Real:
    """An f64, with operators."""

    expression: ir.Expression

    def apply(self, name: str, *others: "Real | float") -> "Real":
        return Real(ir.operate(name, self.expression, *(_expression(other) for other in others)))

    def choose(self, if_true: "Real | float", if_false: "Real | float") -> "Real":
        return Real(ir.choose(self.expression, _expression(if_true), _expression(if_false)))

    def __add__(self, other: "Real | float") -> "Real":
        return self.apply("+", other)

    def __sub__(self, other: "Real | float") -> "Real":
        return self.apply("-", other)

    def __mul__(self, other: "Real | float") -> "Real":
        return self.apply("*", other)

    def __truediv__(self, other: "Real | float") -> "Real":
        return self.apply("/", other)

    def __lt__(self, other: "Real | float") -> "Real":
        return self.apply("<", other)

    def __gt__(self, other: "Real | float") -> "Real":
        return self.apply(">", other)

    def __neg__(self) -> "Real":
        return self.apply("-")

    def __abs__(self) -> "Real":
        return self.apply("abs")


def _expression(value: Real | float) -> ir.Expression:
    return value.expression if isinstance(value, Real) else ir.constant(value, "f64")


def _real(number: float) -> Real:
    return Real(_expression(number))


# Past these, the smaller terms of a hyperbolic function and of its inverse are lost in rounding.
_LARGE_EXPONENT = 20
_LARGE_OPERAND = 2.0**28


def _copysign(x: Real, sign: Real) -> Real:
    # The reciprocal shows the sign of a zero.
    return (sign + _real(1) / sign < 0).choose(-abs(x), abs(x))


def _half_exp(x: Real) -> Real:
    root = (x * 0.5).apply("exp")
    return root * 0.5 * root


def _sinh(x: Real) -> Real:
    grown = abs(x).apply("expm1")
    return _copysign((abs(x) > _LARGE_EXPONENT).choose(_half_exp(abs(x)), (grown + grown / (grown + 1)) * 0.5), x)


def _cosh(x: Real) -> Real:
    grown = abs(x).apply("exp")
    return (abs(x) > _LARGE_EXPONENT).choose(_half_exp(abs(x)), (grown + _real(1) / grown) * 0.5)


def _asinh(x: Real) -> Real:
    small = (abs(x) + x * x / ((x * x + 1).apply("sqrt") + 1)).apply("log1p")
    return _copysign((abs(x) > _LARGE_OPERAND).choose(abs(x).apply("log") + math.log(2), small), x)


def _acosh(x: Real) -> Real:
    small = (x - 1 + (x - 1).apply("sqrt") * (x + 1).apply("sqrt")).apply("log1p")
    return (x > _LARGE_OPERAND).choose(x.apply("log") + math.log(2), small)


def _atanh(x: Real) -> Real:
    return _copysign((abs(x) * 2 / (_real(1) - abs(x))).apply("log1p") * 0.5, x)


def _other_leg(x: Real) -> Real:
    return ((_real(1) - x) * (x + 1)).apply("sqrt")


def _hypot(x: Real, y: Real) -> Real:
    # Scaling by a power of two is exact, and keeps the squares in range.
    larger = abs(x).apply("max", abs(y))
    scale = (larger > 2.0**500).choose(2.0**-600, (larger < 2.0**-500).choose(2.0**600, 1))
    length = (x * scale * (x * scale) + y * scale * (y * scale)).apply("sqrt") / scale
    return x.apply("isinf").apply("|", y.apply("isinf")).choose(math.inf, length)


def _logarithm(x: Real, base: float) -> Real:
    """Exact at the powers of the base, where it is often rounded to an integer next."""
    estimate = x.apply("log") * (1 / math.log(base))
    nearest = estimate.apply("round")
    is_near = abs(estimate - nearest) < 1e-12
    is_power = is_near.choose(_real(base).apply("**", nearest).apply("==", x), Real(ir.FALSE))
    return is_power.choose(nearest, estimate)


def _cbrt(x: Real) -> Real:
    root = abs(x).apply("**", 1 / 3)
    step = (root - abs(x) / (root * root)) / 3
    return _copysign(step.apply("isnan").choose(root, root - step), x)


def _builtin(name: str) -> Callable[..., Real]:
    return lambda x, *others: x.apply(name, *others)


_BUILTIN_NAMES = "sqrt exp expm1 log log1p sin cos tan tanh erf atan2 floor ceil"
# By their names in `math`.
REAL_FUNCTIONS: dict[str, Callable[..., Real]] = {
    **{name: _builtin(name) for name in _BUILTIN_NAMES.split()},
    "rint": _builtin("round"),
    "pow": _builtin("**"),
    "fabs": abs,
    "trunc": lambda x: (x < 0).choose(x.apply("ceil"), x.apply("floor")),
    "exp2": lambda x: _real(2).apply("**", x),
    "log2": lambda x: _logarithm(x, 2),
    "log10": lambda x: _logarithm(x, 10),
    "cbrt": _cbrt,
    "atan": lambda x: x.apply("atan2", 1),
    "asin": lambda x: x.apply("atan2", _other_leg(x)),
    "acos": lambda x: _other_leg(x).apply("atan2", x),
    "sinh": _sinh,
    "cosh": _cosh,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": _atanh,
    "hypot": _hypot,
    "copysign": _copysign,
    "fmod": lambda x, y: _copysign(abs(x).apply("%", abs(y)), x),
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
}
TWO_OPERANDS = ("atan2", "pow", "hypot", "copysign", "fmod")
