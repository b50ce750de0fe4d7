"""Kernels and checks for task graphs, which run on the host, on the stand-in driver and on a real GPU."""
