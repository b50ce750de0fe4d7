"""The benchmark for NVIDIA GPUs. Only `measure` and what it imports need PyTorch."""
