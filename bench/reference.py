"""ONNX Runtime, and how far a result may be from the one that it gives."""

from pathlib import Path

import numpy as np
import onnxruntime

from bench.models.feeds import Feeds, Run
from bench.models.workloads import TOLERANCE

MOST_ERROR_RATIO = 1.1  # Of a quantized model, to the peer's.


def open_session(model: Path | bytes, threads: int) -> Run:
    providers = ["CPUExecutionProvider"]
    return run_of(onnxruntime.InferenceSession(model, session_options(threads), providers))


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Errors.
    return options


def run_of(session: onnxruntime.InferenceSession) -> Run:
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


def compare(actual: Feeds, expected: Feeds, limit: float = TOLERANCE) -> tuple[float, str | None]:
    """The largest relative L2 error of any output, and what is wrong, if anything is."""
    if list(actual) != list(expected):
        return np.inf, f"the outputs are {list(actual)}, not {list(expected)}"
    worst = 0.0
    for name, right in expected.items():
        found = actual[name]
        if (found.dtype, found.shape) != (right.dtype, right.shape):
            return np.inf, f"{name} is {found.dtype}{found.shape}, not {right.dtype}{right.shape}"
        if right.dtype.kind != "f" and not np.array_equal(found, right):
            return np.inf, f"{name} is {found}, not {right}"
        exact = right.astype(np.float64)
        error = float(np.linalg.norm(found - exact) / (np.linalg.norm(exact) or 1.0))
        if not np.isfinite(error):
            return np.inf, f"{name} is not finite"
        if error > limit:
            return error, f"{name} is off by {error:.1e}, and the limit is {limit:.0e}"
        worst = max(worst, error)
    return worst, None


def compare_quantized(
    ours: Feeds, peers: Feeds, original: Feeds
) -> tuple[float, float, str | None]:
    """Each side's relative L2 error over all outputs together, and what is wrong, if anything."""
    _, fault = compare(ours, peers, limit=np.inf)
    if fault:
        return np.inf, np.inf, fault

    def flat(results: Feeds) -> np.ndarray:
        return np.concatenate([output.ravel() for output in results.values()], dtype=np.float64)

    exact = flat(original)
    error, peers_error = (
        float(np.linalg.norm(flat(side) - exact) / np.linalg.norm(exact)) for side in (ours, peers)
    )
    if error > MOST_ERROR_RATIO * peers_error:
        fault = f"it is {error:.3g} from the f32 model, and ONNX Runtime is {peers_error:.3g}"
    return error, peers_error, fault
