"""Workers on a Ray cluster. The tuner runs this as a program: once to list the nodes, and then as a relay to each.

A relay only carries bytes between its standard streams and a worker that an actor holds, so the tuner treats it as
it does `ssh`.
"""

import contextlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from typing import Any, NoReturn

_CHUNK_BYTES = 4 << 20


class _WorkerHolder:
    """The actor. Its worker ends when it does, since the worker's input then closes."""

    def __init__(self) -> None:
        package = importlib.util.find_spec("tilewright")
        folders = [*((package and package.submodule_search_locations) or ()), *os.get_exec_path()]
        self._program = shutil.which("tilewright-worker", path=os.pathsep.join(folders))
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._from_worker, output = os.pipe()
        if self._program:
            self._worker = subprocess.Popen([self._program], stdin=subprocess.PIPE, stdout=output, stderr=self._errors)
        os.close(output)

    def write(self, data: bytes) -> None:
        if self._program and self._worker.stdin:
            # `read` tells of its death.
            with contextlib.suppress(BrokenPipeError):
                self._worker.stdin.write(data)
                self._worker.stdin.flush()

    def read(self) -> bytes:
        return os.read(self._from_worker, _CHUNK_BYTES)

    def last_words(self) -> str:
        if not self._program:
            return "its node has neither Tilewright nor `tilewright-worker`"
        status = self._worker.wait()
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        ending = f"died of signal {-status}" if status < 0 else f"exited with status {status}"
        return ": ".join([f"the node's worker {ending}", *lines[-1:]])


class _Tuner:
    """Whatever Ray prints must stay out of the messages."""

    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def write(self, data: bytes) -> None:
        self._output.write(data)
        self._output.flush()

    def send(self, verb: str, *texts: str) -> None:
        parts = [os.fsencode(text) for text in texts]
        self.write(" ".join([verb, *(str(len(part)) for part in parts)]).encode() + b"\n" + b"".join(parts))

    def fail(self, code: str, message: str, hint: str = "") -> NoReturn:
        self.send("error", code, message, hint)
        os._exit(1)


def _connect(address: str) -> Any:
    ray = importlib.import_module("ray")
    # With these two it would start a cluster, and listen on ports.
    if address in ("", "local"):
        raise ConnectionError("that is not the address of a running cluster")
    ray.init(address=address, log_to_driver=False, logging_level="ERROR")
    return ray


def _list(tuner: _Tuner, address: str, kind: str) -> None:
    tuner.send("tilewright-ray", "")
    try:
        nodes = [node for node in _connect(address).nodes() if node["Alive"]]
    except ImportError:
        tuner.fail("device", "Ray is not installed", "install it with `pip install ray`")
    except Exception as error:
        tuner.fail("device", str(error).partition("\n")[0])
    commands = []
    for node in sorted(nodes, key=lambda node: str(node["NodeID"])):
        cores, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        # Timing needs the device to itself. A node without CPUs is one that is not meant for work.
        shares = [(0, 1)] * gpus if kind == "cuda" or (kind == "opencl" and gpus) else [(cores, 0)] * min(cores, 1)
        relay = [sys.executable, "-m", "tilewright._ray", "relay", address, node["NodeID"]]
        commands += [f"exec {shlex.join([*relay, *map(str, share)])}" for share in shares]
    if not commands:
        tuner.fail("device", f"no node has a {'GPU' if kind == 'cuda' else 'CPU'}", "`ray status` lists its resources")
    tuner.send("workers", *commands)


def _relay(tuner: _Tuner, address: str, node: str, cores: str, gpus: str) -> NoReturn:
    ray = _connect(address)
    if not any(each["Alive"] and each["NodeID"] == node for each in ray.nodes()):
        print("its node has left the cluster", file=sys.stderr, flush=True)
        os._exit(1)
    place = importlib.import_module("ray.util.scheduling_strategies").NodeAffinitySchedulingStrategy(node, soft=False)
    holder = ray.remote(num_cpus=int(cores), num_gpus=int(gpus), max_concurrency=2, scheduling_strategy=place)(
        _WorkerHolder
    ).remote()

    def carry_requests() -> None:
        with contextlib.suppress(ray.exceptions.RayError):
            while data := os.read(0, _CHUNK_BYTES):
                ray.get(holder.write.remote(data))
            ray.kill(holder)
            os._exit(0)

    threading.Thread(target=carry_requests, daemon=True).start()
    has_greeted = False
    try:
        while data := ray.get(holder.read.remote()):
            tuner.write(data)
            has_greeted = True
        words = ray.get(holder.last_words.remote())
    except ray.exceptions.RayError:
        words = "its node was lost"
        if has_greeted:
            tuner.fail("device", "a node of the cluster was lost")
    print(words, file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1] == "list":
        _list(_Tuner(), *sys.argv[2:])
    else:
        _relay(_Tuner(), *sys.argv[2:])
