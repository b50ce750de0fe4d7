"""Tables as text and as Markdown."""

from collections.abc import Iterable, Sequence

# Each column's heading, and its alignment and width as text.
Columns = dict[str, str]


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def text_line(columns: Columns, cells: Iterable[str]) -> str:
    return "  ".join(map(format, cells, columns.values()))


def markdown_table(columns: Columns, rows: Sequence[list[str]]) -> str:
    rule = ["---:" if layout.startswith(">") else "---" for layout in columns.values()]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [list(columns), rule, *rows])
