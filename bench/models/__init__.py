"""The models as ONNX files, fetched or exported on first use and cached, and inputs for them."""

from pathlib import Path

from bench.models.cache import cached
from bench.models.originals import original_path


def model_path(name: str) -> Path:
    """A name such as "minilm+dynamic" is that of a model after one of ONNX Runtime's tools."""
    model, _, tool = name.partition("+")

    def write(path: Path) -> None:
        from bench.models import derive  # Imports those tools.

        derive.write(model, tool, path)

    return cached(f"{name}.onnx", write) if tool else original_path(model)
