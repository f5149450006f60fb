"""The models as ONNX files, fetched or exported on first use and cached from then on."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

MATMUL_SIZE = 1024


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait" / "bench"


def model_path(name: str) -> Path:
    """The model's file. It appears whole or not at all, so an interrupted export does no harm."""
    path = cache_folder() / f"{name}.onnx"
    if not path.exists():
        print(f"preparing {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
            partial = Path(folder) / path.name
            _write(name, partial)
            partial.replace(path)
    return path


def _write(name: str, path: Path) -> None:
    if name == "matmul":
        onnx.save(_matmul(), path)
    elif name == "minilm":
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    else:
        from bench import export  # Imports torch, which takes seconds.

        export.write(name, path)


def _matmul() -> onnx.ModelProto:
    shape = (MATMUL_SIZE, MATMUL_SIZE)
    weight = np.random.default_rng(0).normal(0, MATMUL_SIZE**-0.5, shape).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "weight"], ["y"], name="matmul")],
        "matmul",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(weight, "weight")],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])
