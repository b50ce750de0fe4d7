"""The OpenCL benchmark."""
