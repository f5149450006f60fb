"""`InferenceSession`: a compiled program, with ONNX Runtime's conventions for calling it."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from plait import _native
from plait._compiler import _load, compile
from plait._graph import Graph
from plait._tensors import TensorInfo, list_names, quote
from plait._weights import with_weights
from plait.errors import (
    Error,
    InputError,
    InternalError,
    ModelError,
    PartlyWrittenError,
    UnsupportedError,
)
from plait.ort import _random, _real
from plait.ort._binding import IOBinding
from plait.ort._errors import Fail, InvalidArgument, InvalidProtobuf, NoSuchFile, Status, translated
from plait.ort._fallback import Delegate, FallbackWarning, Original, write_optimized
from plait.ort._metadata import Declarations, ModelMetadata, NodeArg
from plait.ort._options import RunOptions, SessionOptions
from plait.ort._providers import CPU, Provider, Providers, choose, listed
from plait.ort._values import OrtValue, moved

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
# What ONNX Runtime may run, although plait does not.
_REFUSALS = (ModelError, UnsupportedError, InternalError)


class InferenceSession:
    """Compiles the model, once for all its sizes. Any number of threads may run it at once.

    If plait refuses the model and ONNX Runtime is installed, that runs it, with a warning.
    """

    _seed: int | None = None
    _may_fall_back = False
    _delegate: Delegate | None = None  # If there is one, there need be no program.

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, bytes | str | os.PathLike):
            raise TypeError(f"a model is a path or bytes, but found {type(path_or_bytes).__name__}")
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        # Other libraries read these two.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options = (sess_options or SessionOptions())._snapshot()
        self._may_fall_back = int(kwargs.get("enable_fallback", 1)) == 1
        self._original = Original(source)
        wanted = listed(providers, provider_options)
        provider = choose(wanted)
        model = None
        try:
            model, self._declared = _opened(source, options)
            self._original = Original(source, _native.files_of(model.native))
            self._compile(_with_initializers(model, options), provider)
        except Error as error:
            self._fall_back(error, model, wanted)
        self._adopt(provider, wanted)

        if options.enable_profiling:
            advice = "plait writes no trace; `plait bench MODEL --profile` times each kernel"
            warnings.warn(f"enable_profiling has no effect: {advice}", stacklevel=2)
        if options.optimized_model_filepath and _real.is_installed():
            write_optimized(self._original, options, wanted, kwargs)
        elif options.optimized_model_filepath:
            advice = "only ONNX Runtime writes an optimized model, and it is not installed"
            warnings.warn(f"optimized_model_filepath has no effect: {advice}", stacklevel=2)

    def _compile(self, model: Graph, provider: Provider) -> None:
        options, declared = self._sess_options, self._declared
        program = compile(
            model,
            provider.target,
            dims={name: n for name, n in options._dims.items() if name in declared.size_names},
            precision=provider.precision,
            **options._for_compiling(),
        )
        self._seed = _random.seed
        _random.apply_seed(program, self._seed)
        self._program = program
        self._parameters: Mapping[str, TensorInfo | None] = {
            tensor.name: tensor for tensor in program.inputs + program.defaults
        }
        self._inputs_meta = [declared.describe(tensor) for tensor in program.inputs]
        self._outputs_meta = [
            declared.describe(t, program.labels.get(t.name)) for t in program.outputs
        ]
        self._output_names = [tensor.name for tensor in program.outputs]

    def _model(self) -> Graph:
        return Graph(self._program._native.model())

    def _fall_back(
        self, error: Error, model: Graph | None, wanted: Sequence[Provider], stacklevel: int = 3
    ) -> None:
        """Hands the model to ONNX Runtime, or else raises plait's error.

        That one's rules for external data are laxer, so it gets no ONNX file that plait's have not
        passed. There is no `model` if plait could not read the file.
        """
        refusal = error if isinstance(error, Status) else translated(error)
        may_help = isinstance(error, _REFUSALS) and not isinstance(error, NoSuchFile)
        if not (may_help and self._may_fall_back and _real.is_installed()):
            raise refusal from None
        if model is None and not self._original.has_ort_format():
            raise refusal from None
        if model is not None:
            try:
                _native.require_external_data(model.native, list(self._sess_options._external))
            except Error as fault:
                raise (refusal if isinstance(error, ModelError) else translated(fault)) from None
        try:
            delegate = Delegate(self._original, self._sess_options, wanted)
        except Exception as other:
            refusal.add_note(f"ONNX Runtime cannot run it either: {other}")
            raise refusal from None
        message = f"{delegate.division_of_work()}, since plait cannot compile it whole: {error}"
        warnings.warn(message, FallbackWarning, stacklevel=stacklevel)
        self._hand_to(delegate)

    def _hand_to(self, delegate: Delegate) -> None:
        self._delegate = delegate
        self._parameters = dict.fromkeys(arg.name for arg in delegate.inputs + delegate.defaults)
        self._inputs_meta, self._outputs_meta = delegate.inputs, delegate.outputs

    def _adopt(self, provider: Provider, wanted: Sequence[Provider]) -> None:
        self._provider, self._wanted = provider, wanted
        # Other libraries read these two as well.
        self._provider_options: dict[str, dict[str, str]] = {CPU: {}}
        if provider.name != CPU:
            self._provider_options = {provider.name: {"device_id": "0"} | provider.options, CPU: {}}
        self._providers = list(self._provider_options)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._adopt(self._provider, state.get("_wanted", ()))
        if self._delegate is None:
            _random.apply_seed(self._program, self._seed)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        if self._delegate is not None:
            return self._delegate.defaults
        if not self._declared.has_overridable_initializers:
            return []
        return [self._declared.describe(tensor) for tensor in self._program.defaults]

    def get_modelmeta(self) -> ModelMetadata:
        return (self._delegate or self._declared).metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The first runs the whole model. The CPU is always listed, as it is by ONNX Runtime."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._provider_options.items()}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        """Compiles the model again. If that fails, the session stays as it was."""
        wanted = listed(providers, provider_options)
        provider = choose(wanted)
        if self._delegate is not None:
            self._hand_to(Delegate(self._original, self._sess_options, wanted))
        else:
            try:
                self._compile(self._model(), provider)
            except Error as error:
                self._fall_back(error, self._model(), wanted)
        self._adopt(provider, wanted)

    def enable_fallback(self) -> None:
        """To ONNX Runtime, if plait refuses the model. A device that fails is still an error."""
        self._may_fall_back = True

    def disable_fallback(self) -> None:
        self._may_fall_back = False

    def end_profiling(self) -> str:
        """The name of the trace, which is empty since there is none."""
        return ""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or all of them, as NumPy's arrays."""
        results = self._results(output_names, input_feed, run_options)
        return results if self._provider.name == CPU else [moved(x, "cpu") for x in results]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = self._results(output_names, input_dict_ort_values, run_options)
        return [OrtValue(moved(result, "cpu")) for result in results]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """On another thread, calls back with the outputs, `user_data` and any error's text."""
        self._require_inputs(input_feed)
        feed = dict(input_feed)

        def work() -> None:
            try:
                results, trouble = self._results(output_names, feed, run_options), ""
            except Exception as error:
                results, trouble = [], str(error)
            callback([moved(result, "cpu") for result in results], user_data, trouble)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("this IOBinding belongs to another session")
        names = list(iobinding._outputs)
        if not names:
            raise RuntimeError("no output is bound; call bind_output first")
        try:
            results = self._results(names, iobinding._inputs, run_options, iobinding._buffers())
            iobinding._deliver(dict(zip(names, results, strict=True)))
        except (Error, ValueError) as error:
            raise RuntimeError(str(error)) from error

    def _results(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None,
        buffers: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        """Each is where the program left it."""
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list or None, but is {names!r}")
        if options is not None and options.terminate:
            raise Fail.saying("the run's options say to terminate")
        values = {
            name: _converted(value, self._parameters.get(name))
            for name, value in feed.items()
            if value is not None
        }
        if self._provider.has_user_stream:
            self._provider.wait()
        if self._delegate is not None:
            return self._delegate.run(names, values, options)
        try:
            if options is None:
                outputs = self._run_into(buffers, values)
            else:
                outputs = options._stop.call_heeding(partial(self._run_into, buffers, values))
        except Error as error:
            self._require_inputs(feed)
            if not isinstance(error, UnsupportedError):
                raise translated(error) from None
            # A model whose structure depends on its inputs is compiled only now.
            self._fall_back(error, self._model(), self._wanted, stacklevel=4)
            return self._results(names, feed, options)
        try:
            return [outputs[name] for name in names or self._output_names]
        except KeyError as error:
            raise InvalidArgument.saying(
                f"there is no output named {quote(error.args[0])}; "
                f"the model's outputs are {list_names(self._program.outputs)}"
            ) from None

    def _run_into(
        self, buffers: Mapping[str, Any] | None, values: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Gives new arrays if the program refuses the buffers, which a binding may yet accept: one
        may be on another device, overlap another, or be due to be replaced by one of a new shape.
        """
        if not buffers:
            return self._program.run(values)
        try:
            return self._program.run(values, buffers)
        except PartlyWrittenError:
            raise
        except InputError:
            return self._program.run(values)

    def _require_inputs(self, given: Iterable[str]) -> None:
        names = list(given)
        required = [arg.name for arg in self._inputs_meta if not arg.type.startswith("optional")]
        missing = [name for name in required if name not in names]
        if missing:
            raise ValueError(f"the inputs {missing} are missing; the feed has {names}") from None


def _opened(source: str | bytes, options: SessionOptions) -> tuple[Graph, Declarations]:
    """Both come from one reading of the files."""
    try:
        if isinstance(source, bytes) and (folder := options._entries.get(_DATA_FOLDER)):
            model = _native.with_data_in(source, os.fsencode(folder))
        else:
            model = _load(source)
        declared = Declarations(model)
    except ModelError as error:
        if isinstance(source, str) and not Path(source).exists():
            raise NoSuchFile.saying(f"there is no file {quote(source)}") from None
        raise InvalidProtobuf.saying(error) from None
    return Graph(model), declared


def _with_initializers(model: Graph, options: SessionOptions) -> Graph:
    if not (options._shared or options._external):
        return model
    names = set(_native.initializers_of(model.native))
    if unknown := options._external.keys() - names:
        raise InputError(f"the model has no initializer named {quote(min(unknown))}")
    given = {**options._external, **options._shared}
    return with_weights(model, {name: given[name]._content for name in names & given.keys()})


def _converted(value: Any, expected: TensorInfo | None) -> Any:
    """ONNX Runtime also takes an OrtValue, nested lists, and any one element for a scalar."""
    if expected is None:
        return value
    if type(value) is not np.ndarray:
        if isinstance(value, OrtValue):
            value = value._content
        elif isinstance(value, list) and not expected.is_sequence:
            try:
                value = np.array(value, expected.dtype)
            except (OverflowError, TypeError, ValueError) as error:
                raise RuntimeError(
                    f"input {quote(expected.name)} is not an array of {expected.dtype}: {error}"
                ) from None
    if expected.shape == () and isinstance(value, np.ndarray) and value.size == 1:
        return value.reshape(())
    return value
