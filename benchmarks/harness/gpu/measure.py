"""The measuring process: compiles, checks and times each selected row."""

import contextlib
import traceback
from collections.abc import Callable, Collection, Iterator
from functools import partial
from time import perf_counter
from typing import Any

from ..imports import load
from ..results import BenchmarkError, Failure
from ..timing import OURS
from . import problems
from .cases import CASES, Case
from .checker import Checker
from .problems import Data, Problem, Tensor, torch
from .replay import Replay, race, rotation
from .results import Finding, Request, Row, Setup

tilewright = load("tilewright")

_DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "tf32": torch.float32, "i8": torch.int8}
# No right result is all of this value, which every type can hold.
_POISON = 77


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
    if not (request.with_torch_compile and problem.compiles_peer):
        return {"eager": problem.peer}
    # After a few shapes of one function it would stop compiling, with only a warning.
    torch.compiler.reset()
    backend = "eager" if request.is_rehearsal else "inductor"
    compiled = torch.compile(problem.peer, backend=backend, dynamic=False, fullgraph=True)
    return {"eager": problem.peer, "torch.compile": compiled}


def _wait(device: Any) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()


def _check(checker: Checker, result: Tensor, when: str) -> None:
    if mismatch := checker.mismatch(result):
        raise BenchmarkError(f"{when} {mismatch}")


def _compile(case: Case, problem: Problem, request: Request, checker: Checker) -> tuple[Callable[..., Tensor], float]:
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
    return partial(kernel, **problem.sizes), seconds


def _measure_row(case: Case, request: Request, device: Any) -> Row:
    problem = _build(case, request, device)
    checker = Checker(problem, case.type)
    ours, cold_seconds = _compile(case, problem, request, checker)
    sets = rotation(problem.arguments)
    replays = {OURS: Replay(ours, sets)}

    peer_sets = rotation(problem.peer_arguments) if problem.peer_arguments else sets
    absent_peers = {}
    for name, peer in {**_peers(problem, request), **problem.onlookers}.items():
        try:
            _check(checker, peer(*peer_sets[0]), "it")
            replays[name] = Replay(peer, peer_sets)
        except Exception as error:
            absent_peers[name] = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    if replays.keys() <= {OURS, *problem.onlookers}:
        raise BenchmarkError(f"no peer could be timed: {absent_peers}")

    # A graph that had missed the kernel would be very fast.
    replays[OURS].result.fill_(_POISON)
    times = race(replays, request.rounds, warm_up=not request.is_rehearsal)
    _check(checker, replays[OURS].result, "a replay")
    seconds = times.pop(OURS)
    onlooker_seconds = {name: times.pop(name) for name in problem.onlookers if name in times}
    return Row(
        name=case.name,
        flops=problem.flops,
        bytes_moved=sum(tensor.nbytes for tensor in (*problem.arguments, replays[OURS].result)),
        seconds=seconds,
        peer_seconds=times,
        absent_peers=absent_peers,
        compile_seconds=max(cold_seconds - seconds, 0),
        target_ratio=None if request.is_rehearsal else case.target_ratio,
        onlooker_seconds=onlooker_seconds,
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
    for case in cases:
        try:
            yield _measure_row(case, request, device)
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
