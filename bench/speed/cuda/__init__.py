"""The CUDA tests, and benchmarks against PyTorch. Nothing is downloaded."""
