"""The tree keeps to what its documents say of it."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_includes_point_one_way():
    sentence = re.search(r"before it in the order (.*?)\.", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    order = re.findall(r"`(\w+)`", sentence[1])
    assert sorted(order) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    backwards = [
        f"{path.relative_to(ROOT)} includes {included}"
        for rank, folder in enumerate(order)
        for path in (ROOT / "src" / folder).rglob("*.*")
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE)
        if included in order[rank + 1 :]
    ]
    assert backwards == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/(\w+\.md)\)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
