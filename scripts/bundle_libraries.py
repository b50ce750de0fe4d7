"""Copies into a wheel the shared libraries that its programs need and a plain machine lacks.

The copies get names of their own. The loader keeps one library for each name, so under the usual ones they would take
the place of those that PyTorch or Python itself loads later, or the other way round.
"""

import argparse
import re
import subprocess
from pathlib import Path

# The manylinux standards count on these being everywhere.
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|util|z|gcc_s|stdc\+\+|atomic)\.so\..*")


def own_name(name: str) -> str:
    """As long as the old one, so that it can be written over it."""
    return "tw_" + name[3:]


def libraries_of(program: Path) -> dict[str, Path]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^\s*(lib\S+) => (.*?)(?: \(0x\w+\))?$", listing, re.MULTILINE)
    missing = [name for name, path in found if path == "not found"]
    if missing:
        raise SystemExit(f"{program.name} needs {', '.join(missing)}, which the loader cannot find")
    return {name: Path(path) for name, path in found if not SYSTEM.fullmatch(name)}


def with_own_names(file: Path, names: list[str]) -> bytes:
    contents = file.read_bytes()
    for name in names:
        contents = contents.replace(f"\0{name}\0".encode(), f"\0{own_name(name)}\0".encode())
    return contents


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the copies; the programs' RPATH must name it")
    parser.add_argument("programs", nargs="+", type=Path, help="they are changed to ask for the copies")
    arguments = parser.parse_args()
    libraries = {name: path for program in arguments.programs for name, path in libraries_of(program).items()}
    arguments.folder.mkdir(exist_ok=True)
    for name, path in libraries.items():
        (arguments.folder / own_name(name)).write_bytes(with_own_names(path, list(libraries)))
    for program in arguments.programs:
        program.write_bytes(with_own_names(program, list(libraries)))


if __name__ == "__main__":
    main()
