"""Runs clang-tidy on every C++ source of the project, skipping those that have passed before as they are now."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("src", "python", "tests")
TIDY = ("clang-tidy-19", "--quiet", "--checks=tilewright-*")
PLUGIN_SOURCE = ROOT / "scripts" / "tidy_scope.cpp"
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


def build_plugin() -> Path:
    """Its name is a digest of its source and of clang-tidy."""
    program = Path(shutil.which(TIDY[0]) or sys.exit(f"{TIDY[0]} is missing; scripts/lint installs it")).resolve()
    plugin = PASSED / f"{content_digest(program)[:16]}-{content_digest(PLUGIN_SOURCE)[:16]}.so"
    if not plugin.exists():
        draft = plugin.with_suffix(f".{os.getpid()}")
        options = ["-std=c++17", "-shared", "-fPIC", f"-isystem{program.parents[1] / 'include'}"]
        if subprocess.run(["c++", *options, PLUGIN_SOURCE, "-o", draft], check=False).returncode != 0:
            sys.exit(f"cannot build {PLUGIN_SOURCE}, which needs the headers of libclang-19-dev")
        draft.replace(plugin)
    return plugin


def verdict_key(unit: Unit, plugin: Path) -> str | None:
    """A digest of all that clang-tidy's verdict depends on."""
    files = files_read(unit)
    if files is None:
        return None
    settings = [folder / ".clang-tidy" for folder in unit.source.parents if folder.is_relative_to(ROOT)]
    files += [path for path in settings if path.exists()]
    lines = [plugin.name, *TIDY, *unit.command, *(f"{path} {content_digest(path)}" for path in files)]
    return hashlib.sha256("\n".join(lines).replace(str(ROOT), "").encode()).hexdigest()


def lint(unit: Unit, build: Path, plugin: Path) -> str:
    key = verdict_key(unit, plugin)
    if key and (PASSED / key).exists():
        return "unchanged"
    command = [*TIDY, f"--load={plugin}", f"-p={build}", str(unit.source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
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
    PASSED.mkdir(parents=True, exist_ok=True)
    plugin = build_plugin()
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(lambda source: lint(units[source], options.build, plugin), sources))
    print("clang-tidy:", ", ".join(f"{verdicts.count(kind)} {kind}" for kind in ("passed", "unchanged", "failed")))
    return 1 if "failed" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
