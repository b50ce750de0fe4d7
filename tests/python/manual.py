"""Finds the examples of the README and the manual, and runs those in Python. docs/development.md lists their kinds."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Block(NamedTuple):
    page: Path
    line: int
    kind: str
    arguments: str
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def need(self):
        """What it needs that the tests do not have."""
        return self.arguments.removeprefix("needs ") if self.arguments.startswith("needs ") else None

    @property
    def uses_torch(self):
        return self.kind == "python" and "torch" in re.sub("#.*", "", self.text)


def blocks_of(page):
    text = page.read_text()
    return [
        Block(page, text.count("\n", 0, match.start()) + 1, *match.groups())
        for match in re.finditer(r"^ *```(\w*) ?([^\n]*)\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL)
    ]


def set_the_scene():
    """Gives the working folder the files that the examples take for granted, and returns their variables."""
    for name in "examples", "benchmarks":
        Path(name).symlink_to(ROOT / name)
    generator = np.random.default_rng(0)
    shapes = {"x": (8, 12), "w": (12, 16), "b": (16,), "images": (2, 3, 4, 4)}
    arrays = {name: generator.random(shape, np.float32) for name, shape in shapes.items()}
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    return {"__name__": "manual", **arrays}


def run_python(block, names):
    # `jit` reads a function's source from its file.
    path = Path(f"{block.page.stem}_{block.line}.py").resolve()
    path.write_text(re.sub(r"budget=\d+", "trials=1", block.text))
    exec(compile(path.read_text(), path, "exec"), names)


def assert_shown(block, printed):
    """`[...]` stands for any text. Times and shares differ between runs, and with them the widths of columns."""

    def steady(text):
        return re.sub(r"launch: .*|[\d.]+ [num]?s\b|\d+%(?=\n)| +", "", text)

    pattern = ".*".join(map(re.escape, steady(block.text).strip().split("[...]")))
    assert re.search(pattern, steady(printed)), f"{block} shows what is not in\n{printed}"
