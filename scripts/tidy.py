"""Runs clang-tidy on every C++ source of the project, skipping those that have passed before as they are now."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("src", "python", "tests")
TIDY = ("clang-tidy-19", "--quiet")
# Outside the checkout, and keyed without its path, so that a fresh clone finds the verdicts.
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewright-lint"


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    command: tuple[str, ...]


def read_units(build: Path) -> dict[Path, Unit]:
    entries = json.loads((build / "compile_commands.json").read_text())
    units = (Unit(Path(e["file"]).resolve(), Path(e["directory"]), tuple(shlex.split(e["command"]))) for e in entries)
    return {unit.source: unit for unit in units}


@functools.cache
def content_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def files_read(unit: Unit) -> list[Path] | None:
    """The source and every header that it includes, or None if the preprocessor fails."""
    output = unit.command.index("-o")
    command = [*unit.command[:output], *unit.command[output + 2 :], "-M"]
    listing = subprocess.run(command, cwd=unit.directory, capture_output=True, text=True, check=False)
    if listing.returncode != 0:
        return None
    names = re.findall(r"(?:\\ |\S)+", listing.stdout.replace("\\\n", " "))[1:]
    return [unit.directory / name.replace("\\ ", " ") for name in names]


def verdict_key(unit: Unit, tidy_version: str) -> str | None:
    """A digest of all that clang-tidy's verdict depends on."""
    files = files_read(unit)
    if files is None:
        return None
    settings = [folder / ".clang-tidy" for folder in unit.source.parents if folder.is_relative_to(ROOT)]
    files += [path for path in settings if path.exists()]
    lines = [tidy_version, *TIDY, *unit.command, *(f"{path} {content_digest(path)}" for path in files)]
    return hashlib.sha256("\n".join(lines).replace(str(ROOT), "").encode()).hexdigest()


def lint(unit: Unit, build: Path, tidy_version: str) -> str:
    key = verdict_key(unit, tidy_version)
    if key and (PASSED / key).exists():
        return "unchanged"
    result = subprocess.run([*TIDY, "-p", build, unit.source], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return "failed"
    if key:
        (PASSED / key).touch()
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("sources", type=Path, nargs="*", help="by default, all of them")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_intermixed_args()

    units = read_units(options.build)
    sources = [path.resolve() for path in options.sources]
    sources = sources or sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.cpp"))
    if unbuilt := [str(path) for path in sources if path not in units]:
        sys.exit(f"{options.build} does not compile {', '.join(unbuilt)}")
    # The version's other lines name the host's processor.
    version = subprocess.check_output([TIDY[0], "--version"], text=True).splitlines()[0]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(lambda source: lint(units[source], options.build, version), sources))
    print("clang-tidy:", ", ".join(f"{verdicts.count(kind)} {kind}" for kind in ("passed", "unchanged", "failed")))
    return 1 if "failed" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
