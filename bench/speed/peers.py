"""What plait is timed against, each set for latency and otherwise as it comes."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime

from bench.models.feeds import Feeds, Run
from bench.models.workloads import Workload
from bench.reference import open_session, run_of, session_options
from bench.result import REFERENCE

# Gives nothing if the peer has no form of that workload.
Open = Callable[[Workload, Path, int, Feeds], Run | None]


def _onnxruntime(_: Workload, path: Path, threads: int, __: Feeds) -> Run:
    return open_session(path, threads)


def _openvino(workload: Workload, path: Path, threads: int, _: Feeds, **further: str) -> Run:
    """Unless told otherwise, it computes in bf16 where the processor has instructions for that."""
    # Importing OpenVINO reports the fact to its makers, unless this package is missing.
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    import onnx
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # It would pin the thread that runs the other sides too.
        **further,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    names = [output.name for output in onnx.load(path, load_external_data=False).graph.output]
    # Outputs that become the next call's inputs cannot stay in the request's own buffers.
    sharing = {"share_inputs": True, "share_outputs": workload.steps == 1}
    return lambda feeds: dict(zip(names, request.infer(feeds, **sharing).to_tuple(), strict=True))


def _torch(workload: Workload, _: Path, threads: int, __: Feeds) -> Run | None:
    from bench.speed import torch_peer

    return torch_peer.compile_model(workload.model, threads)


def _pinned(workload: Workload, path: Path, threads: int, feeds: Feeds) -> Run | None:
    """plait itself, compiled for just the sizes that are timed."""
    import onnx

    import plait

    dims = {
        dim.dim_param: size
        for tensor in onnx.load(path, load_external_data=False).graph.input
        if tensor.name in feeds
        for dim, size in zip(
            tensor.type.tensor_type.shape.dim, feeds[tensor.name].shape, strict=True
        )
        if dim.dim_param
    }
    if not dims or workload.steps > 1:
        return None
    return plait.compile(path, threads=threads, dims=dims, cache=False).run


def _provider(_: Workload, path: Path, threads: int, __: Feeds) -> Run:
    """plait itself, as ONNX Runtime's execution provider, and with the whole graph."""
    import plait.ort

    onnxruntime.register_execution_provider_library("plait", plait.ort.provider_library())
    devices = [x for x in onnxruntime.get_ep_devices() if x.ep_name == "PlaitExecutionProvider"]
    options = session_options(threads)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices(devices, {"threads": str(threads), "cache": "0"})
    return run_of(onnxruntime.InferenceSession(path, options))


PEERS: dict[str, Open] = {
    REFERENCE: _onnxruntime,
    "openvino": _openvino,
    "openvino-f32": partial(_openvino, INFERENCE_PRECISION_HINT="f32"),
    "torch": _torch,
    "pinned": _pinned,
    "provider": _provider,
}
