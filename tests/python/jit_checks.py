"""Compares a function under `tw.jit` with the same function in plain Python."""

import copy
import warnings

import numpy as np

import tilewright as tw

TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}


def outcome(function, arguments, keywords):
    arguments = copy.deepcopy(arguments)
    with warnings.catch_warnings(action="ignore"):
        returned = function(*arguments, **keywords)
    return [returned, *(argument for argument in arguments if isinstance(argument, np.ndarray))]


def assert_same(found, wanted):
    if isinstance(wanted, tuple | list):
        assert type(found) is type(wanted)
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
    elif wanted is None:
        assert found is None
    else:
        assert isinstance(found, np.ndarray) == isinstance(wanted, np.ndarray)
        if isinstance(wanted, np.ndarray):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        if tolerance := TOLERANCES.get(np.asarray(wanted).dtype.name):
            scale = np.abs(np.where(np.isfinite(wanted), wanted, 0)).max(initial=0)
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(found, wanted)


def agrees(function, *arguments, target="cpu", threads=None, **keywords):
    """Gives the function under `tw.jit`."""
    compiled = tw.jit(target=target, threads=threads)(function)
    assert_same(outcome(compiled, arguments, keywords), outcome(function, arguments, keywords))
    return compiled


def reals(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, shape).astype(dtype)


def integers(*shape, high=10, dtype=np.int64, seed=0):
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)
