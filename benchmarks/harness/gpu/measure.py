"""The measuring process: compiles, checks and times each selected row."""

import contextlib
import traceback
from collections.abc import Callable, Collection, Iterator
from functools import partial
from time import perf_counter
from typing import Any

from ..imports import load
from ..results import BenchmarkError, Failure
from ..timing import OURS, UNTUNED
from . import problems
from .cases import CASES, Case
from .checker import Checker
from .problems import Data, Problem, Tensor, Tensors, torch
from .replay import Replay, race, rotation
from .results import Finding, Request, Row, Setup

tilewright = load("tilewright")

_DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "tf32": torch.float32, "i8": torch.int8}
# No right result is all of this value, which every type can hold.
_POISON = 77
_COPIED_BYTES = 1 << 30
# Operations for each byte, below which no GPU's arithmetic is the limit.
_MEMORY_BOUND_INTENSITY = 20


def _selected(request: Request) -> list[Case]:
    cases = [case for case in CASES if request.only.search(case.name)]
    if not cases:
        names = "\n  ".join(case.name for case in CASES)
        raise BenchmarkError(f"no row matches '{request.only.pattern}'; the rows are:\n  {names}")
    return cases


def _start_torch(request: Request) -> Any:
    """Returns the device."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    # What `torch.compile` found fastest while other processes shared the GPU must not be kept.
    load("torch._inductor.config").autotune_local_cache = False
    if request.is_rehearsal:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise BenchmarkError(f"PyTorch {torch.__version__} sees no GPU; to rehearse, use --target cuda:sm_90a+sim")
    ordinal = request.target.partition(":")[2]
    device = torch.device("cuda", int(ordinal) if ordinal.isdigit() else 0)
    torch.cuda.set_device(device)
    return device


def _build(case: Case, request: Request, device: Any) -> Problem:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = case.type == "tf32"
    build: Callable[..., Problem] = getattr(problems, case.kernel)
    return build(Data(_DTYPES[case.type], device), *(case.tiny_extents if request.is_rehearsal else case.extents))


def _peers(problem: Problem, request: Request) -> dict[str, Callable[..., Tensor]]:
    peers = {"eager": problem.peer, **problem.other_peers}
    if not (request.with_torch_compile and problem.compiles_peer):
        return peers
    # After a few shapes of one function it would stop compiling, with only a warning.
    torch.compiler.reset()
    backend = "eager" if request.is_rehearsal else "inductor"
    compiled = torch.compile(problem.peer, backend=backend, dynamic=False, fullgraph=True)
    return peers | {"torch.compile": compiled}


def _wait(device: Any) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()


def _check(checker: Checker, result: Tensor, when: str) -> None:
    if mismatch := checker.mismatch(result):
        raise BenchmarkError(f"{when} {mismatch}")


def _compile(case: Case, problem: Problem, request: Request, checker: Checker) -> tuple[Any, float]:
    """The kernel, and the seconds until its first result."""
    device = problem.arguments[0].device
    options = {"tile": case.tile, "precision": "tf32" if case.type == "tf32" else "f32"}
    _wait(device)
    start = perf_counter()
    kernel = tilewright.load(case.source, kernel=case.kernel, target=request.target, **options)
    result = kernel(*problem.arguments, **problem.sizes)
    _wait(device)
    seconds = perf_counter() - start
    _check(checker, result, "the first call")
    return kernel, seconds


def _our_replays(kernel: Any, problem: Problem, request: Request, sets: list[Tensors]) -> dict[str, Replay]:
    untuned = Replay(partial(kernel, **problem.sizes), sets)
    if not request.tuning_seconds:
        return {OURS: untuned}
    kernel.tune(*problem.arguments, **problem.sizes, budget=request.tuning_seconds, progress=False)
    return {OURS: Replay(partial(kernel, **problem.sizes), sets), UNTUNED: untuned}


def _copy_rate(device: Any, request: Request) -> float:
    """Bytes read and written in a second."""
    source = torch.ones(16 if request.is_rehearsal else _COPIED_BYTES, dtype=torch.uint8, device=device)
    times = race({"copy": Replay(torch.clone, rotation((source,)))}, request.rounds, warm_up=True)
    return float(2 * source.nbytes / times["copy"])


def _measure_row(case: Case, request: Request, device: Any, copy_rate: float) -> Row:
    problem = _build(case, request, device)
    checker = Checker(problem, case.type)
    kernel, cold_seconds = _compile(case, problem, request, checker)
    sets = rotation(problem.arguments)
    ours = _our_replays(kernel, problem, request, sets)

    peer_sets = rotation(problem.peer_arguments) if problem.peer_arguments else sets
    peers, absent_peers = {}, {}
    for name, peer in _peers(problem, request).items():
        try:
            _check(checker, peer(*peer_sets[0]), "it")
            peers[name] = Replay(peer, peer_sets)
        except Exception as error:
            absent_peers[name] = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    if not peers:
        raise BenchmarkError(f"no peer could be timed: {absent_peers}")

    # A graph that had missed the kernel would be very fast.
    for replay in ours.values():
        replay.result.fill_(_POISON)
    times = race(ours | peers, request.rounds, warm_up=not request.is_rehearsal)
    for replay in ours.values():
        _check(checker, replay.result, "a replay")
    seconds = times[OURS]
    bytes_moved = sum(tensor.nbytes for tensor in (*problem.arguments, ours[OURS].result))
    waits_for_memory = (problem.flops or 0) < _MEMORY_BOUND_INTENSITY * bytes_moved
    return Row(
        name=case.name,
        flops=None if waits_for_memory else problem.flops,
        bytes_moved=bytes_moved,
        seconds=seconds,
        peer_seconds={name: times[name] for name in peers},
        absent_peers=absent_peers,
        compile_seconds=max(cold_seconds - seconds, 0),
        target_ratio=None if request.is_rehearsal else case.target_ratio,
        untuned_seconds=times.get(UNTUNED),
        copy_share=bytes_moved / seconds / copy_rate if waits_for_memory else None,
    )


def _describe(device: Any, request: Request) -> Setup:
    versions = {module.__name__: str(module.__version__) for module in (tilewright, torch)}
    name = request.target
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
        versions |= {"CUDA": str(torch.version.cuda), "cuDNN": str(torch.backends.cudnn.version())}
    return Setup(name, versions, [case.name for case in _selected(request)])


def _gpu_is_usable() -> bool:
    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError:
        return False
    return True


def findings(request: Request, done: Collection[str]) -> Iterator[Finding]:
    """The set-up, then one finding for each row that is not done. It stops when a fault has spoilt the process."""
    cases = [case for case in _selected(request) if case.name not in done]
    device = _start_torch(request)
    yield _describe(device, request)
    copy_rate = _copy_rate(device, request)
    for case in cases:
        try:
            yield _measure_row(case, request, device, copy_rate)
        except Exception as error:
            if not isinstance(error, BenchmarkError | tilewright.Error):
                traceback.print_exc()
            yield Failure(case.name, str(error))
            if device.type == "cuda" and not _gpu_is_usable():
                return


def fill_torch_cache(request: Request, share: int, shares: int) -> None:
    """Runs `torch.compile` on a share of the rows. The measuring process reports whatever fails here."""
    with contextlib.suppress(BenchmarkError):
        device = _start_torch(request)
        for case in _selected(request)[share::shares]:
            with contextlib.suppress(Exception):
                problem = _build(case, request, device)
                _peers(problem, request)["torch.compile"](*(problem.peer_arguments or problem.arguments))
