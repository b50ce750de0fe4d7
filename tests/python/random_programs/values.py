"""Typed expressions with a bound on their magnitude, which keeps float arithmetic exact."""

from dataclasses import dataclass

SIGNED = ("i8", "i16", "i32", "i64")
UNSIGNED = ("u8", "u16", "u32", "u64")
HALVES = ("f16", "bf16")
FLOATS = (*HALVES, "f32", "f64")
TYPES = ("bool", *SIGNED, *UNSIGNED, *FLOATS)

# Whole numbers up to here are exact in f32, with room for a bf16 to round upwards.
EXACT = 2**23
# What `shrink` leaves.
SMALL = 11


@dataclass(frozen=True)
class Value:
    text: str
    type: str
    bound: int  # on the magnitude of every finite value


def largest(type_: str) -> int:
    """A bound on all values of a type that is not a float."""
    return 1 if type_ == "bool" else 1 << int(type_[1:])


def result(text: str, type_: str, bound: int, may_be_negative: bool = False) -> Value:
    """The result of an operation, which wraps if it is an integer."""
    if type_ in FLOATS:
        assert bound <= 2 * EXACT, text
        return Value(text, type_, bound)
    wraps = bound >= largest(type_) // 2 or (may_be_negative and type_ in UNSIGNED)
    return Value(text, type_, largest(type_) if wraps else bound)


def shrink(value: Value, limit: int = SMALL) -> Value:
    if value.bound <= max(limit, SMALL):
        return value
    if value.type in FLOATS:
        return Value(f"clamp({value.text}, -{SMALL}, {SMALL})", value.type, SMALL)
    return Value(f"({value.text} % {SMALL})", value.type, SMALL)


def convert(value: Value, type_: str) -> Value:
    if value.type == type_:
        return value
    if type_ in FLOATS:
        value = shrink(value, 2048 if type_ == "f16" else EXACT // 2)
        return Value(f"{type_}({value.text})", type_, value.bound + value.bound // 128)
    # An infinity saturates.
    bound = largest(type_) if value.type in FLOATS else value.bound
    return result(f"{type_}({value.text})", type_, bound, may_be_negative=value.type in SIGNED)


def number(value: Value) -> Value:
    return convert(value, "i32") if value.type == "bool" else value


def as_float(value: Value) -> Value:
    return value if value.type in FLOATS else convert(value, "f32")


def arithmetic(a: Value, symbol: str, b: Value) -> Value:
    """`+`, `-` or `*` on operands of one type."""
    if a.type in FLOATS:
        limit = 2048 if symbol == "*" else EXACT // 2
        a, b = shrink(a, limit), shrink(b, limit)
    bound = a.bound * b.bound if symbol == "*" else a.bound + b.bound
    return result(f"({a.text} {symbol} {b.text})", a.type, bound, may_be_negative=symbol == "-")


def choice(a: Value, condition: str, b: Value) -> Value:
    return Value(f"({a.text} if {condition} else {b.text})", a.type, max(a.bound, b.bound))


def literal(type_: str, value: int) -> Value:
    return Value(("false", "true")[value != 0] if type_ == "bool" else f"{type_}({value})", type_, abs(value) + 1)


def reduce(kind: str, ranges: str, count: int, body: Value, may_be_empty: bool = False) -> Value:
    """A reduction of at most `count` terms."""
    if kind == "prod" and body.type in FLOATS:
        return Value(f"prod[{ranges}](clamp({body.text}, -1, 1))", body.type, 1)
    if kind == "sum" and body.type in FLOATS:
        body = shrink(body, EXACT // max(count, 1))
    text = f"{kind}[{ranges}]({body.text})"
    if kind.startswith("arg"):
        return Value(text, "i64", 1 << 20)
    if kind in ("min", "max"):
        return Value(text, body.type, largest(body.type) if may_be_empty and body.type not in FLOATS else body.bound)
    type_ = "i32" if body.type in ("bool", "i8", "i16", "u8", "u16") else body.type
    return result(text, type_, body.bound * count if kind == "sum" else largest(type_))
