"""Random expressions, beside their text in full parentheses and beside plain evaluation."""

import ast
import functools
import operator
import random
import re

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw

DTYPES = {"f32": "f4", "f64": "f8", "f16": "f2", "bf16": ml_dtypes.bfloat16, "bool": "?"}
DTYPES |= {"i8": "i1", "i32": "i4", "i64": "i8", "u8": "u1", "u64": "u8"}
BINARY = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "<<": operator.lshift, ">>": operator.rshift, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
UNARY = {"-": operator.neg, "+": operator.pos, "~": operator.invert}
OF_ONE = "abs floor ceil round sqrt rsqrt exp expm1 log log1p sin cos tan tanh erf sigmoid isnan isinf"
FUNCTIONS = dict.fromkeys(OF_ONE.split(), 1) | {"min": 2, "max": 2, "pow": 2, "atan2": 2, "clamp": 3}
NUMBERS = [0, 1, 2, -1, -3, 200, 0.5, -2.5, 1e-7, True, float("inf")]
TENSORS = {name: tw.placeholder("n", name, f"x_{name}") for name in DTYPES}
ARRAYS = [
    np.array([0, 1, 2, 5, -3.5, 100]).astype("i8" if name[0] in "iu" else "f8").astype(DTYPES[name]) for name in DTYPES
]


def random_expression(rng, depth, may_be_number=False):
    """Its text, and a function that builds it from an index."""
    form = rng.choice(["binary"] * 5 + ["unary", "unary", "call", "cast", "where", "reduce"]) if depth else "leaf"
    deeper = functools.partial(random_expression, rng, rng.randrange(depth) if depth else 0)
    if form == "leaf":
        number, name = rng.choice(NUMBERS), rng.choice(list(TENSORS))
        leaves = [(f"x_{name}[i]", TENSORS[name])] * 4 + [("i", lambda i: i), ("n", lambda i: tw.size("n"))]
        return rng.choice(leaves + [(f"({str(number).lower()})", lambda i: number)] * 4 * may_be_number)
    if form == "binary":
        symbol, side = rng.choice(list(BINARY)), rng.random() < 0.5
        (left, make_left), (right, make_right) = deeper(side), random_expression(rng, depth - 1, not side)
        return f"({left} {symbol} {right})", lambda i: BINARY[symbol](make_left(i), make_right(i))
    text, make = random_expression(rng, depth - 1)
    if form == "unary":
        symbol = rng.choice(list(UNARY))
        return f"({symbol}{text})", lambda i: UNARY[symbol](make(i))
    if form == "cast":
        name = rng.choice(list(DTYPES))
        return f"{name}({text})", lambda i: make(i).astype(name)
    if form == "where":
        (test, make_test), (other, make_other) = deeper(), deeper(True)
        return f"({text} if {test} > 1 else {other})", lambda i: tw.where(make_test(i) > 1, make(i), make_other(i))
    if form == "reduce":
        name, k = rng.choice(["sum", "prod", "min", "max", "argmin", "argmax"]), tw.reduce_axis("n")
        text = re.sub(r"\bi\b", f"k{depth}", text)
        return f"{name}[k{depth} < n]({text})", lambda i: getattr(tw, name)(make(k), axis=k)
    name = rng.choice(list(FUNCTIONS))
    arguments = [(text, make)] + [deeper(True) for _ in range(FUNCTIONS[name] - 1)]
    function = {"min": tw.minimum, "max": tw.maximum}.get(name) or getattr(tw, name)
    return f"{name}({', '.join(text for text, _ in arguments)})", lambda i: function(
        *(each(i) for _, each in arguments)
    )


def assert_needs_its_parentheses(text):
    """The language's precedences are Python's."""
    tree, opened = ast.dump(ast.parse(text)), []
    for position, character in enumerate(text):
        if character == "(":
            opened.append(position)
        elif character == ")" and not re.search(r"[\w\]]$", text[: (start := opened.pop())]):
            try:
                without = ast.dump(ast.parse(text[:start] + text[start + 1 : position] + text[position + 1 :]))
            except SyntaxError:
                continue
            assert without != tree, text


@pytest.mark.parametrize("seed", range(4))
def test_an_expression_means_what_its_text_does(seed):
    rng, accepted = random.Random(seed), 0
    signature = ", ".join(map(str, TENSORS.values()))
    for _ in range(100):
        text, make = random_expression(rng, rng.randint(2, 5))
        try:
            written = tw.compile(f"kernel f({signature}) -> y {{ y[i < n] = {text} }}", target="interp")
        except tw.Error:
            with pytest.raises(tw.Error, match=r"error\[type\]"):
                tw.compute("n", make)
            continue
        y = tw.compute("n", make)
        result, expected = tw.build(TENSORS.values(), [y], "interp")(*ARRAYS), written(*ARRAYS)
        assert result.dtype == expected.dtype == DTYPES.get(y.dtype, result.dtype), text
        np.testing.assert_array_equal(result.astype("f8"), expected.astype("f8"), text)
        assert_needs_its_parentheses(str(y).split(" = ", 1)[1])
        accepted += 1
    assert accepted > 30


MODULUS = 1009
VALUES = np.array([5, 17, 2, 900, 33, 4, 610], np.int64)


def random_graph(rng, steps, index, a):
    """An expression that shares much, under guards that its subscripts need, and a function that evaluates it."""
    n = len(VALUES)
    shift = rng.randint(-2, 2)
    nodes = [(a[index + shift] + index, lambda i: int(VALUES[i + shift]) + i)]
    for _ in range(steps):
        (x, get_x), (y, get_y), cut = nodes[-1], rng.choice(nodes[-3:]), rng.randrange(n)
        node, get = rng.choice(
            [
                ((x * y + 1) % MODULUS, lambda i, x=get_x, y=get_y: (x(i) * y(i) + 1) % MODULUS),
                (tw.where(x % 2 == 0, x // 2, y + 3), lambda i, x=get_x, y=get_y: y(i) + 3 if x(i) % 2 else x(i) // 2),
                (tw.where(index < cut, x + 1, x // 3), lambda i, x=get_x, c=cut: x(i) + 1 if i < c else x(i) // 3),
                (
                    tw.where(index != cut, x, 7) + tw.where(index > 0, x, 1) % 5,
                    lambda i, x=get_x, c=cut: (x(i) if i != c else 7) + (x(i) if i > 0 else 1) % 5,
                ),
            ]
        )
        nodes.append((node, functools.cache(get)))
    node, get = nodes[-1]
    inside = (index + shift >= 0) & (index + shift < n)
    return tw.where(inside, node, -1), lambda i: get(i) if 0 <= i + shift < n else -1


@pytest.mark.parametrize("seed", range(12))
def test_a_graph_that_shares_much_keeps_its_guards_and_its_size(seed):
    rng, n = random.Random(seed), len(VALUES)
    a, k = tw.placeholder(n, "i64"), tw.reduce_axis((seed % 3 - 1, n))
    term, get_term = random_graph(rng, 30, k, a)
    graphs = []
    y = tw.compute(n, lambda i: graphs.append(random_graph(rng, 30, i, a)) or graphs[0][0] + tw.sum(term, k))
    kernel = tw.build([a], [y], "interp")
    total = sum(map(get_term, range(seed % 3 - 1, n)))
    assert kernel(VALUES).tolist() == [graphs[0][1](i) + total for i in range(n)]
    assert len(kernel.source) < 40_000
