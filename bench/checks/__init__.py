"""Whether plait gives ONNX Runtime's results on real models, whole tasks and other libraries."""
