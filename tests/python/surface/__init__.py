"""Lists what users can rely on, a line for each thing, and holds it to the listings that earlier releases made."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]


def assert_listed(name, lines):
    path = Path(__file__).parent / "listings" / f"{name}.txt"
    listed = [line for line in path.read_text().splitlines() if line and not line.startswith("# ")]
    gone = "\n".join(line for line in listed if line not in lines)
    new = "\n".join(line for line in lines if line not in listed)
    assert not gone, (
        f"Users rely on these, and docs/compatibility.md promises that they stay. Put them back:\n{gone}\n"
        f"What there is now instead:\n{new or 'nothing'}"
    )
    assert not new, f"Hide these, or add them to {path.relative_to(ROOT)} and the manual, to stay for good:\n{new}"


def error_codes():
    names = re.search(r"enum class Code.*?{(.*?)}", (ROOT / "src/support/diagnostic.h").read_text(), re.DOTALL)[1]
    return re.findall(r"\w+", names.lower())
