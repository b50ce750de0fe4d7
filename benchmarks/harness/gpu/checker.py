"""Compares results with PyTorch's answer in `float64`, on the device that holds them."""

from .problems import Problem, Tensor, torch

# Of an element's magnitude plus the mean magnitude, which allows for cancellation. For halves it is 4 epsilons.
_TOLERANCES = {"f32": 1e-4, "tf32": 2**-7, "f16": 2**-8, "bf16": 2**-5}


class Checker:
    def __init__(self, problem: Problem, type_name: str) -> None:
        arguments = problem.peer_arguments or problem.arguments
        widened = [x if x.dtype == torch.int64 else x.double() for x in arguments]
        self._expected = (problem.reference or problem.peer)(*widened)
        self._dtype = arguments[0].dtype if arguments[0].is_floating_point() else torch.int32
        magnitude = self._expected.abs()
        if problem.magnitude:
            magnitude = torch.maximum(magnitude, problem.magnitude(*widened))
        self._allowed = 0 if problem.exact else _TOLERANCES[type_name] * (magnitude + magnitude.mean())

    def mismatch(self, result: Tensor) -> str | None:
        expected = self._expected
        if (result.dtype, result.shape) != (self._dtype, expected.shape):
            return f"gave {result.dtype}{list(result.shape)}, not {self._dtype}{list(expected.shape)}"
        # Written so that a NaN is wrong.
        wrong = ~((result.double() - expected).abs() <= self._allowed)
        if not wrong.any():
            return None
        index = tuple(wrong.nonzero()[0].tolist())
        return (
            f"gave {result[index].item()} at {list(index)}, not {expected[index].item()}; "
            f"{int(wrong.sum())} of {wrong.numel()} elements are wrong"
        )
