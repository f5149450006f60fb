"""Programs on CUDA, HIP and OpenCL devices, real and emulated."""
