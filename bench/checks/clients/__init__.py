"""Libraries that are written for ONNX Runtime, unmodified, on it and on `plait.ort`."""
