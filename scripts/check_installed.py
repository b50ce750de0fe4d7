"""For scripts/check-packages: uses the package in ./site, imported before and after each of its usual neighbours."""

import importlib
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

NEIGHBOURS = ("torch", "onnx", "numba", "sqlite3")


def loaded_libraries() -> set[str]:
    return set(re.findall(r"/\S+\.so\S*$", Path("/proc/self/maps").read_text(), re.MULTILINE))


def use_tilewright() -> None:
    import numpy as np

    before = loaded_libraries()
    import tilewright as tw

    x, w = np.ones((2, 3), np.float32), np.ones((3, 2), np.float32)
    assert tw.load("layers.tw")(x, w, 0.5).tolist() == [[3.5, 3.5], [3.5, 3.5]]
    site = Path("site").resolve()
    assert Path(tw.__file__).is_relative_to(site), tw.__file__
    outside = [path for path in loaded_libraries() - before if not Path(path).is_relative_to(site)]
    assert not [path for path in outside if re.search(r"/lib(LLVM|isl|gmp|fmt|sqlite3|zstd)\b", path)], outside


def use_neighbour(name: str) -> None:
    module = importlib.import_module(name)
    # Numba has an LLVM of its own, and Python a SQLite.
    if name == "numba":
        assert module.njit(lambda x: x + 1)(1) == 2
    if name == "sqlite3":
        assert module.connect(":memory:").execute("select 2").fetchone() == (2,)
    if name == "torch":
        assert (module.ones(2) @ module.ones(2)).item() == 2


def main() -> None:
    for name in sys.argv[1:]:
        if name == "tilewright":
            use_tilewright()
        else:
            use_neighbour(name)
    if sys.argv[1:]:
        return
    present = [name for name in NEIGHBOURS if importlib.util.find_spec(name)]
    for order in (["tilewright", *present, "tilewright"], [*reversed(present), "tilewright"]):
        subprocess.run([sys.executable, __file__, *order], check=True)
    print("imports before and after", ", ".join(present))


if __name__ == "__main__":
    main()
