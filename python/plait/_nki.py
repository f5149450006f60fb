"""Runs the Python module of a program for Trainium. The native module calls `run` and `describe`.

AWS's `nki` package runs it where that is installed: on the hardware if there is any, through JAX if
that has the device, and otherwise in AWS's simulator. Without the package, plait's own does.
"""

import importlib.util
import inspect
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from plait._tensors import Array
from plait.errors import DeviceError, Error, InternalError, SimulatedWarning

_OWN_SIMULATOR = "plait's simulator"

# Neither simulator is made for threads, and AWS's package takes its target from the environment.
_running = threading.Lock()


def _free_in_child() -> None:
    """The thread that held it is in the parent."""
    if _running.locked():
        _running.release()


os.register_at_fork(after_in_child=_free_in_child)


def _aws_package() -> ModuleType | None:
    """The package of that name on PyPI is a placeholder, without these functions."""
    try:
        package = importlib.import_module("nki")
    except ImportError:
        return None
    return package if hasattr(package, "jit") and hasattr(package, "simulate") else None


def _has_hardware() -> bool:
    return any(Path("/dev").glob("neuron[0-9]*"))


def _jax_has_the_device() -> bool:
    try:
        return bool(importlib.import_module("jax").default_backend() == "neuron")
    except ImportError:
        return False


def describe() -> str:
    """What runs the kernels here."""
    if _aws_package() is None:
        return _OWN_SIMULATOR
    return "the Neuron device" if _has_hardware() else "AWS's simulator"


@contextmanager
def _aimed_at(generation: str) -> Iterator[None]:
    wanted = {"NEURON_PLATFORM_TARGET_OVERRIDE": generation, "NEURON_LOGICAL_NC_CONFIG": "1"}
    before = {name: os.environ.get(name) for name in wanted}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _import_for_aws(text: str) -> Any:
    """AWS's compiler reads a kernel's source from its file, which lives as long as the module."""
    folder = tempfile.TemporaryDirectory(prefix="plait-nki-")
    path = Path(folder.name) / "model.py"
    path.write_text(text, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("plait_nki_model", path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module)["_folder"] = folder
    return module


@lru_cache(maxsize=8)
def _load(generation: str, text: str, package: ModuleType | None) -> tuple[Any, list[Any]]:
    """The module, and the list in which plait's simulator records its launches."""
    if package is not None:
        return _import_for_aws(text), []
    try:
        from plait.nki_simulator import Simulator
    except ModuleNotFoundError as error:
        raise DeviceError(f"simulating nki:{generation} needs the package {error.name}") from error
    simulator = Simulator(text, generation)
    return simulator.module, simulator.launches


@dataclass(frozen=True)
class _Weights:
    """Told apart by their address, which cannot be used again while they are held."""

    address: int
    blob: Array = field(compare=False)


@lru_cache(maxsize=4)
def _on_device(module: Any, weights: _Weights) -> Callable[..., Any]:
    serve: Callable[..., Any] = module.with_jax(module.load_weights(weights.blob))
    return serve


def _runner(module: Any, blob: Array, package: ModuleType | None) -> Callable[..., Any]:
    """A function from the inputs to the outputs."""
    if package is not None and _has_hardware() and _jax_has_the_device():
        return _on_device(module, _Weights(blob.ctypes.data, blob))
    runner = partial(module.run, module.load_weights(blob))
    if package is None or _has_hardware():
        return runner
    return partial(runner, launch=lambda kernel, *given: package.simulate(kernel)(*given))


def _levels_within_plait() -> int:
    """The stack level, as the caller counts, of the user's code."""
    frame, levels = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").startswith("plait."):
        frame, levels = frame.f_back, levels + 1
    return levels


def run(
    generation: str, text: str, weights: Array, inputs: list[Array]
) -> list[Array] | tuple[int, int, int]:
    """The outputs; or the check that failed, with the two values for its message."""
    package = _aws_package()
    if package is None or not _has_hardware():
        lacking = "AWS's nki package is not installed" if package is None else "there is no device"
        message = f"nki:{generation} is simulated: {lacking}, so {describe()} runs the kernels"
        warnings.warn(message, SimulatedWarning, stacklevel=_levels_within_plait())
    with _running, _aimed_at(generation):
        module, launches = _load(generation, text, package)
        try:
            return list(_runner(module, weights, package)(*inputs))
        except module.CheckFailed as failure:
            return failure.check, failure.found, failure.limit
        except Error as error:
            raise InternalError(f"internal error: a kernel was refused: {error}") from error
        finally:
            launches.clear()
