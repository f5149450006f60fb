"""plait.ort beside ONNX Runtime: the same calls give the same values, descriptions and errors."""
