"""Reads the operations and the loops around them from the text of `emit --stage loops`."""

import re
from dataclasses import dataclass, field

LOOP = re.compile(r"(?:for|parallel) (?:.*? <= )?([\w.]+) < .*{$")
OPERATION = re.compile(r"(?:copy|map|reduce|mma|atomic) (\w+) (\[.*\])")
TOTAL = re.compile(r"total = \w+(\[.*?\])\(")
AXIS = re.compile(r"(?:^\[|, )(?:ordered )?(\w+) < (\d*)")
TENSOR = re.compile(r"\b(?!(?:sum|prod|min|max|argmin|argmax)\[)(\w+)\[")


@dataclass
class Operation:
    name: str
    loops: list[str]  # around it, outermost first
    extents: dict[str, int]  # of each axis in order; 0 if it varies
    reduced: list[str] = field(default_factory=list)
    text: str = ""

    @property
    def axes(self):
        return list(self.extents)

    @property
    def tensors(self):
        return list(dict.fromkeys(TENSOR.findall(self.text)))

    @property
    def inner_indices(self):
        """Of the reductions that remain inside its value."""
        return re.findall(r"<= (\w+) <", self.text)


def read_axes(text):
    return {name: int(extent or 0) for name, extent in AXIS.findall(text)}


def read_outline(text):
    operations, blocks = [], []
    for line in map(str.strip, text.splitlines()):
        if line == "}":
            blocks.pop()
        elif line.endswith("{"):
            loop = LOOP.match(line)
            blocks.append(loop and loop[1])
        elif head := OPERATION.match(line):
            operations.append(Operation(head[1], [name for name in blocks if name], read_axes(head[2])))
        elif not line.startswith("allocate "):
            if total := TOTAL.match(line):
                operations[-1].reduced = list(read_axes(total[1]))
                operations[-1].extents |= read_axes(total[1])
                line = line[total.end() :]
            operations[-1].text += line + "\n"
    return operations
