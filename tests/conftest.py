"""What shortens a run: the option `--sample`, and simulated and OpenCL kernels that are compiled once for all runs."""

import os
import signal
import zlib
from collections import defaultdict
from pathlib import Path

import pytest

ONE_ROW_IN = 24
KEPT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewright-tests"


@pytest.fixture(scope="session", autouse=True)
def kept_simulator_objects(tilewright_home):
    """An object depends only on its source and on the host's compiler, and both are in its key."""
    KEPT.mkdir(parents=True, exist_ok=True)
    (tilewright_home / "cache").mkdir(exist_ok=True)
    (tilewright_home / "cache" / "simulator").symlink_to(KEPT)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes seconds under the sanitizers, so `--sample` leaves it out")
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.setdefault("POCL_CACHE_DIR", f"{KEPT}-opencl")


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true", help="run a fixed sample of each quick test's cases")


def sample(rows):
    # Not a stride, which would fall in step with the tables that take targets or thread counts in turn.
    return sorted(rows, key=lambda row: zlib.crc32(row.name.encode()))[: 1 + len(rows) // ONE_ROW_IN]


def pytest_collection_modifyitems(config, items):
    if not config.getoption("sample"):
        return
    tables = defaultdict(list)
    for item in items:
        if item.get_closest_marker("slow") is None:
            tables[item.nodeid.partition("[")[0]].append(item)
    kept = {item for rows in tables.values() for item in sample(rows)}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]
