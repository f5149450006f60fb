"""Sessions of the real ONNX Runtime: for a model that plait refuses, and to write an optimized one.

The caller goes on using plait's classes, so options, values and exceptions are translated.
"""

import enum
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from plait._tensors import quote
from plait.errors import Error
from plait.ort import _random, _real
from plait.ort._errors import EPFail, Fail, Status
from plait.ort._metadata import ModelMetadata, NodeArg
from plait.ort._options import RunOptions, SessionOptions
from plait.ort._provider import provider_library
from plait.ort._providers import CPU, Provider
from plait.ort._values import OrtValue, moved

_PLAIT = "PlaitExecutionProvider"
_registering = threading.Lock()


class FallbackWarning(UserWarning):
    """ONNX Runtime runs some or all of a model. As an error, it demands that plait runs it all."""


class Original:
    """A model as the session was given it. ONNX Runtime reads its files anew, and maybe later."""

    def __init__(self, source: str | bytes, files: Sequence[bytes] = ()) -> None:
        self._source = source if isinstance(source, bytes) else str(Path(source).absolute())
        paths = [] if isinstance(self._source, bytes) else [self._source, *map(os.fsdecode, files)]
        self._stamps = {path: _stamp_of(path) for path in paths}

    def has_ort_format(self) -> bool:
        """As ONNX Runtime tells its own format from ONNX."""
        source = self._source
        return source[4:8] == b"ORTM" if isinstance(source, bytes) else source.endswith(".ort")

    def source(self) -> str | bytes:
        for path, stamp in self._stamps.items():
            if _stamp_of(path) != stamp:
                raise Fail.saying(f"{quote(path)} has changed since it was loaded; load it anew")
        return self._source


def _stamp_of(path: str) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class Delegate:
    """On the CPU, plait is its provider, and takes the parts of the model that it can compile."""

    def __init__(
        self, original: Original, options: SessionOptions, providers: Sequence[Provider]
    ) -> None:
        self._arguments = original, options, providers
        real = _real.load()
        if _random.seed is not None:
            real.set_seed(_random.seed % 2**63)
        with _translating():
            settings, self._initializers = _real_options(options)
            settings.optimized_model_filepath = ""
            listed = _available(providers)
            self._has_plugin = listed[0][0] == CPU and _add_plugin(settings, options)
            self._session = real.InferenceSession(
                original.source(), settings, None if self._has_plugin else listed, enable_fallback=0
            )
        session = self._session
        self.inputs, self.outputs, self.defaults = (
            [NodeArg(arg.name, arg.type, arg.shape) for arg in args]
            for args in (
                session.get_inputs(),
                session.get_outputs(),
                session.get_overridable_initializers(),
            )
        )
        about = session.get_modelmeta()
        self.metadata = ModelMetadata(*(getattr(about, x) for x in ModelMetadata.__match_args__))

    def __reduce__(self) -> tuple[Any, ...]:
        return Delegate, self._arguments

    def division_of_work(self) -> str:
        if not self._has_plugin:
            return "ONNX Runtime runs all of this model"
        parts = self._session.get_provider_graph_assignment_info()
        theirs = {
            node.op_type for part in parts if part.ep_name != _PLAIT for node in part.get_nodes()
        }
        if not theirs:
            return "ONNX Runtime loads this model, and plait runs it"
        rest = ", and plait the rest" if any(part.ep_name == _PLAIT for part in parts) else ""
        return f"ONNX Runtime runs {', '.join(sorted(theirs))}{rest}"

    def run(
        self, names: Sequence[str] | None, feed: Mapping[str, Any], options: RunOptions | None
    ) -> list[Any]:
        values = {
            name: moved(value._content if isinstance(value, OrtValue) else value, "cpu")
            for name, value in feed.items()
        }
        run = partial(self._session.run, names, values)
        with _translating():
            if options is None:
                return list(run())
            theirs = _with_settings(_real.load().RunOptions(), options)
            for key, value in options._entries.items():
                theirs.add_run_config_entry(key, value)
            with options._leading(theirs):
                try:
                    return list(options._stop.call_heeding(partial(run, theirs)))
                except Exception as error:
                    if options.terminate:  # The provider's failure would be of another class.
                        raise Fail.saying("the run was asked to terminate") from error
                    raise


def write_optimized(
    original: Original,
    options: SessionOptions,
    providers: Sequence[Provider],
    keywords: Mapping[str, object],
) -> None:
    """ONNX Runtime writes it while it creates a session. Its tools rely on that."""
    with _translating():
        settings, _initializers = _real_options(options)
        _real.load().InferenceSession(
            original.source(), settings, _available(providers), **keywords
        )


def _available(providers: Sequence[Provider]) -> list[tuple[str, dict[str, str]]]:
    theirs = _real.load().get_available_providers()
    listed = [(provider.name, provider.options) for provider in providers]
    if available := [(name, options) for name, options in listed if name in theirs]:
        return available
    raise EPFail.saying(f"ONNX Runtime has none of the providers {[name for name, _ in listed]}")


def _with_settings(theirs: Any, ours: SessionOptions | RunOptions) -> Any:
    for name, value in vars(ours).items():
        if isinstance(value, enum.Enum):
            value = getattr(getattr(_real.load(), type(value).__name__), value.name)
        if not name.startswith("_"):
            setattr(theirs, name, value)
    return theirs


def _real_options(options: SessionOptions) -> tuple[Any, list[Any]]:
    """With their initializers, which the caller must keep for as long as the session."""
    theirs = _with_settings(_real.load().SessionOptions(), options)
    theirs.enable_profiling = False
    for entry in options._entries.items():
        theirs.add_session_config_entry(*entry)
    for name, size in options._dims.items():
        theirs.add_free_dimension_override_by_name(name, size)
    for path in options._libraries:
        theirs.register_custom_ops_library(path)
    initializers = []
    for name, value in options._shared.items():
        initializers.append(_real_value(value))
        theirs.add_initializer(name, initializers[-1])
    for name, value in options._external.items():
        initializers.append(_real_value(value))
        theirs.add_external_initializers([name], initializers[-1:])
    return theirs, initializers


def _real_value(value: OrtValue) -> Any:
    """A copy, as plait's own sessions make."""
    array = value.numpy().copy()
    return _real.load().OrtValue.ortvalue_from_numpy_with_onnx_type(array, value.element_type())


def _add_plugin(settings: Any, options: SessionOptions) -> bool:
    """False if plait was built without it, or if it cannot serve here."""
    real = _real.load()

    def devices(name: str) -> list[Any]:
        return [device for device in real.get_ep_devices() if device.ep_name == name]

    if options._shared:  # A plugin is shown the model's own initializers, and not these.
        return False
    if not hasattr(real.InferenceSession, "get_provider_graph_assignment_info"):  # Before 1.24.
        return False
    with _registering:
        if not devices(_PLAIT):
            try:
                library = provider_library()
            except Error:
                return False
            real.register_execution_provider_library("plait", library)
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    given = options._for_compiling() | {"seed": _random.seed}
    texts = {name: str(value) for name, value in given.items() if value is not None}
    settings.add_provider_for_devices(devices(_PLAIT), texts)
    settings.add_provider_for_devices(devices(CPU), {})  # Or it would log that it had to be used.
    return True


@contextmanager
def _translating() -> Iterator[None]:
    """Callers catch plait's exceptions, which have the same names."""
    try:
        yield
    except Status:
        raise
    except Exception as error:
        for kind in Status.__subclasses__():
            if kind.__name__ == type(error).__name__:
                raise kind(str(error)) from None
        raise
