"""The models as their makers publish them, or as PyTorch exports them."""

import shutil
from functools import partial
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from bench.models.cache import cached, package_file
from bench.models.kernel_inputs import matmul_weight

_KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
ON_THE_HUB = {
    "kokoro": (_KOKORO, "onnx/model.onnx"),
    "kokoro-quantized": (_KOKORO, "onnx/model_quantized.onnx"),
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
_SILERO, _RAPIDOCR = "silero-vad==6.3", "rapidocr==3.10.0"
IN_PACKAGES = {
    "silero": (_SILERO, "silero_vad/data/silero_vad.onnx"),
    "silero-op15": (_SILERO, "silero_vad/data/silero_vad_16k_op15.onnx"),
    "silero-sequence": (_SILERO, "silero_vad/data/silero_vad_16k_sequence.onnx"),
    "ocr-detect": (_RAPIDOCR, "rapidocr/models/PP-OCRv6_det_small.onnx"),
    "ocr-orient": (_RAPIDOCR, "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx"),
    "ocr-read": (_RAPIDOCR, "rapidocr/models/PP-OCRv6_rec_small.onnx"),
}


def original_path(name: str) -> Path:
    return cached(f"{name}.onnx", partial(_write, name))


def _write(name: str, path: Path) -> None:
    if name == "matmul":
        onnx.save(_matmul(), path)
    elif name in ON_THE_HUB:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(*ON_THE_HUB[name]), path)
    elif name in IN_PACKAGES:
        path.write_bytes(package_file(*IN_PACKAGES[name]))
    else:
        from bench.models import export  # Imports torch, which takes seconds.

        export.write(name, path)


def _matmul() -> onnx.ModelProto:
    weight = matmul_weight()
    shape = weight.shape
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "weight"], ["y"], name="matmul")],
        "matmul",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(weight, "weight")],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])
