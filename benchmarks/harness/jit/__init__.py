"""Python loops, under `tw.jit` and under Numba."""
