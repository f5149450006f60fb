"""Checks and times plait against ONNX Runtime on real models. Run it as `python -m bench`."""
