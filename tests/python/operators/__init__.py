"""ONNX's operators."""
