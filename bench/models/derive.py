"""Models as ONNX Runtime's own tools leave them: optimized for transformers, or quantized."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
from onnxruntime import quantization

from bench.models import samples
from bench.models.feeds import Feeds
from bench.models.originals import original_path

# The checks use the other half of the sentences.
_CALIBRATION = range(len(samples.SENTENCES) // 2, len(samples.SENTENCES))


def write(model: str, tool: str, path: Path) -> None:
    logging.disable(logging.WARNING)  # The quantizers warn of every integer tensor.
    try:
        _TOOLS[tool](model, path)
    finally:
        logging.disable(logging.NOTSET)


def _optimized(model: str, path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    # Level 0 applies only the fusions of this tool, none of which depends on the machine.
    optimize_model(str(original_path(model)), "bert", opt_level=0).save_model_to_file(str(path))


def _quantizable(model: str) -> onnx.ModelProto:
    """The quantizers infer shapes anew, and stop where a file's own hints disagree."""
    loaded = onnx.load(original_path(model))
    del loaded.graph.value_info[:]
    return loaded


def _dynamic(model: str, path: Path) -> None:
    quantization.quantize_dynamic(_quantizable(model), path)


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, model: str) -> None:
        self.feeds = (
            samples.minilm_batch([samples.SENTENCES[n]])
            if model == "minilm"
            else samples.picture(n)
            for n in _CALIBRATION
        )

    def get_next(self) -> Feeds | None:
        return next(self.feeds, None)


def _static(form: quantization.QuantFormat, model: str, path: Path) -> None:
    quantization.quantize_static(
        _quantizable(model),
        path,
        _Calibration(model),
        quant_format=form,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def _four_bits(model: str, path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(original_path(model)), block_size=32)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


_TOOLS: dict[str, Callable[[str, Path], None]] = {
    "optimized": _optimized,
    "dynamic": _dynamic,
    "qdq": partial(_static, quantization.QuantFormat.QDQ),
    "qoperator": partial(_static, quantization.QuantFormat.QOperator),
    "4bit": _four_bits,
}
