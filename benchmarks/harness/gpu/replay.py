"""Times calls as replays of CUDA graphs, which leaves out the host's share of each call."""

import contextlib
import gc
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from time import perf_counter

from .problems import Tensor, Tensors, torch

# Well above any L2 cache, so that no call finds its arguments there.
_ROTATED_BYTES = 200 * 10**6
# Spreads the cost of starting a graph.
_LEAST_CALLS = 4
_WARM_UP_ROUNDS = 3


def rotation(arguments: Tensors) -> list[Tensors]:
    """The arguments of each call of one replay. Copies keep their original's strides."""
    if not arguments[0].is_cuda:
        return [arguments]
    count = -(-_ROTATED_BYTES // sum(tensor.nbytes for tensor in arguments))
    sets = [arguments, *(tuple(tensor.clone() for tensor in arguments) for _ in range(count - 1))]
    return sets * -(-_LEAST_CALLS // count)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Destroying a graph spoils a capture, and a cycle through a traceback may hold an earlier row's graphs."""
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Replay:
    """A call for each set of arguments. `result` is the last one's, and every replay writes it again."""

    def __init__(self, function: Callable[..., Tensor], sets: Sequence[Tensors]) -> None:
        self._function, self._sets = function, sets
        self._graph = None
        if not sets[0][0].is_cuda:
            self._call_all()
            return
        # Libraries set themselves up for a stream at their first call on it, which a capture would forbid.
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            self._call_all()
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with _without_collection(), torch.cuda.graph(self._graph, stream=stream):
            self._call_all()

    def _call_all(self) -> None:
        for arguments in self._sets:
            self.result = self._function(*arguments)

    def start(self) -> Callable[[], float]:
        """Starts a replay. What it returns waits for it, and gives the seconds of one call."""
        if self._graph is None:
            begin = perf_counter()
            self._call_all()
            seconds = perf_counter() - begin
            return lambda: seconds / len(self._sets)
        before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        before.record()
        self._graph.replay()
        after.record()

        def wait() -> float:
            after.synchronize()
            return float(before.elapsed_time(after)) / 1e3 / len(self._sets)

        return wait


def race(replays: Mapping[str, Replay], rounds: int, warm_up: bool) -> dict[str, float]:
    """Each contender's median. They take turns in a rotating order, because a GPU's clock falls as it heats."""
    names = list(replays)
    started: dict[str, list[Callable[[], float]]] = {name: [] for name in names}
    # Nothing waits until all are queued, so the GPU is never idle between two of its marks.
    for turn in range(rounds + _WARM_UP_ROUNDS * warm_up):
        for place in range(len(names)):
            name = names[(turn + place) % len(names)]
            started[name].append(replays[name].start())
    return {name: statistics.median(wait() for wait in waits[-rounds:]) for name, waits in started.items()}
