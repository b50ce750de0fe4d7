"""Runs a random program, and compares two runs."""

import ml_dtypes
import numpy as np

import tilewright as tw


def run(program, target, threads=None, schedule=None):
    return run_kernel(program, tw.compile(program.source, target=target, threads=threads, schedule=schedule))


def run_kernel(program, kernel):
    """By name, each result and the whole memory around each argument after one call; None if it fails with `index`."""
    layouts = [argument.lay_out() for argument in program.arguments]
    try:
        results = kernel(*(view for view, _ in layouts))
    except tw.Error as error:
        if error.code != "index":
            raise
        return None
    if not isinstance(results, tuple):
        results = () if results is None else (results,)
    memories = {argument.name: memory for argument, (_, memory) in zip(program.arguments, layouts, strict=True)}
    return dict(zip(program.results, map(np.asarray, results), strict=True)) | memories


def matches(got, want, tolerance):
    if want.dtype.kind in "biu":
        return got == want
    relative = absolute = 0.0
    if tolerance is not None:
        stored = ml_dtypes.finfo(want.dtype)
        computed = np.finfo(np.float64 if want.dtype == np.float64 else np.float32)
        # A half may be rounded in each of a few intermediates.
        relative = tolerance.roundings * float(computed.eps) + (4 * float(stored.eps) if stored.bits == 16 else 0)
        absolute = relative * tolerance.scale + 4 * float(stored.smallest_subnormal)
    return np.isclose(got.astype(np.float64), want.astype(np.float64), rtol=relative, atol=absolute, equal_nan=True)


def difference(program, got, want):
    """Says how two runs differ, or None."""
    if got is None or want is None:
        return None if got is want else f"only the {'first' if got is None else 'second'} failed with `index`"
    for name, expected in want.items():
        actual = got[name]
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{name} is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
        wrong = np.argwhere(~np.asarray(matches(actual, expected, program.results.get(name))))
        if len(wrong) > 0:
            at = tuple(wrong[0].tolist())
            return f"{name}{list(at)} is {actual[at]}, not {expected[at]} ({len(wrong)} of {expected.size} differ)"
    return None


def undo_saturation(program, got, want):
    """An Ascend gives the largest finite value for an infinity, and so anything for a NaN or a real function of it."""
    for name, tolerance in program.results.items() if got and want else ():
        if tolerance is not None:
            got[name] = np.where(np.isfinite(want[name]), got[name], want[name])
        elif want[name].dtype.kind == "f":
            largest = np.finfo(want[name].dtype).max
            is_saturated = np.isinf(want[name]) & (got[name] == np.clip(want[name], -largest, largest))
            got[name] = np.where(is_saturated | np.isnan(want[name]), want[name], got[name])
