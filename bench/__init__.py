"""Checks and times plait against ONNX Runtime on real models. Run it as `python -m bench`."""

import os

# ONNX Runtime reports its use to its makers, unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
