"""Descriptions of OpenCL GPUs that any device can stand in for, so that the GPU's schedules run on PoCL."""

import json

USUAL = {
    "version": 1,
    "target": "opencl",
    "kind": "opencl",
    "name": "a small GPU",
    "type": "gpu",
    "platform": "",
    "driver": "",
    "compute_units": 2,
    "max_threads": 256,
    "shared_bytes": 32768,
    "cache_bytes": 1 << 20,
    "memory_bytes": 1 << 27,
    "max_buffer_bytes": 1 << 27,
    "max_parameter_bytes": 1024,
    "subnormals": True,
    "fma": True,
    "exact_division": True,
    "extensions": ["cl_khr_fp64", "cl_khr_int64_base_atomics"],
}
CHANGES = {
    "usual": {},
    "bare": {
        "max_threads": 100,
        "shared_bytes": 1024,
        "subnormals": False,
        "fma": False,
        "exact_division": False,
        "extensions": [],
    },
    "serial": {"max_threads": 1, "shared_bytes": 1024},
}


def describe_gpu(folder, name="usual", **changes):
    path = folder / f"{name}.json"
    path.write_text(json.dumps(USUAL | CHANGES.get(name, {}) | changes))
    return str(path)
