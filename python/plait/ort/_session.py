"""`InferenceSession`: a compiled program, with ONNX Runtime's conventions for calling it."""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plait._compiler import _load, compile
from plait._graph import Graph
from plait._tensors import TensorInfo, list_names, quote
from plait.errors import Error, InputError, ModelError, PartlyWrittenError
from plait.ort import _random
from plait.ort._binding import IOBinding
from plait.ort._errors import Fail, InvalidArgument, InvalidProtobuf, NoSuchFile, translated
from plait.ort._metadata import Declarations, ModelMetadata, NodeArg
from plait.ort._options import GraphOptimizationLevel, RunOptions, SessionOptions
from plait.ort._providers import CPU, Providers, choose
from plait.ort._values import OrtValue, moved

_UNMET_OPTIONS = {
    "enable_profiling": "plait writes no trace; `plait bench MODEL --profile` times each kernel",
    "optimized_model_filepath": "plait writes no optimized model; it has a cache of its own",
}


class InferenceSession:
    """Compiles the model, once for all its sizes. Any number of threads may run it at once."""

    _seed: int | None = None

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(path_or_bytes, bytes | str | os.PathLike):
            raise TypeError(f"a model is a path or bytes, but found {type(path_or_bytes).__name__}")
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        # Other libraries read these two.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = copy.deepcopy(sess_options) or SessionOptions()
        for option, advice in _UNMET_OPTIONS.items():
            if getattr(self._sess_options, option):
                warnings.warn(f"{option} has no effect: {advice}", stacklevel=2)
        model, self._declared = _opened(source)
        self._compile(model, providers, provider_options)

    def _compile(
        self,
        model: Graph,
        providers: Providers | None,
        provider_options: Sequence[dict[Any, Any]] | None,
    ) -> None:
        provider, options = choose(providers, provider_options), self._sess_options
        declared = self._declared
        try:
            program = compile(
                model,
                provider.target,
                threads=max(options.intra_op_num_threads, 0),
                dims={name: n for name, n in options._dims.items() if name in declared.size_names},
                exact=options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL,
                precision=provider.precision,
                cache={"0": False, "1": True}.get(options._entries.get("plait.cache", "")),
            )
        except Error as error:
            raise translated(error) from None
        self._seed = _random.seed
        _random.apply_seed(program, self._seed)
        self._program, self._provider = program, provider
        self._parameters = {tensor.name: tensor for tensor in program.inputs + program.defaults}
        self._inputs_meta = [declared.describe(tensor) for tensor in program.inputs]
        self._outputs_meta = [declared.describe(tensor) for tensor in program.outputs]
        self._output_names = [tensor.name for tensor in program.outputs]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _random.apply_seed(self._program, self._seed)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        if not self._declared.has_overridable_initializers:
            return []
        return [self._declared.describe(tensor) for tensor in self._program.defaults]

    def get_modelmeta(self) -> ModelMetadata:
        return self._declared.metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The first runs the whole model. The CPU is always listed, as it is by ONNX Runtime."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        if self._provider.name == CPU:
            return {CPU: {}}
        return {self._provider.name: {"device_id": "0"} | self._provider.options, CPU: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        """Compiles the model again. If that fails, the session stays as it was."""
        self._compile(Graph(self._program._native.model()), providers, provider_options)

    def enable_fallback(self) -> None:
        """A provider that fails is an error all the same."""

    def disable_fallback(self) -> None:
        """There is none to disable."""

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
            name: _converted(value, self._parameters.get(name)) for name, value in feed.items()
        }
        if self._provider.has_user_stream:
            self._provider.wait()
        try:
            outputs = self._run_into(buffers, values) if buffers else self._program.run(values)
        except Error as error:
            self._require_inputs(feed)
            raise translated(error) from None
        try:
            return [outputs[name] for name in names or self._output_names]
        except KeyError as error:
            raise InvalidArgument.saying(
                f"there is no output named {quote(error.args[0])}; "
                f"the model's outputs are {list_names(self._program.outputs)}"
            ) from None

    def _run_into(self, buffers: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
        """Gives new arrays if the program refuses the buffers, which a binding may yet accept: one
        may be on another device, overlap another, or be due to be replaced by one of a new shape.
        """
        try:
            return self._program.run(values, buffers)
        except PartlyWrittenError:
            raise
        except InputError:
            return self._program.run(values)

    def _require_inputs(self, given: Iterable[str]) -> None:
        names = list(given)
        missing = [t.name for t in self._program.inputs if not (t.is_optional or t.name in names)]
        if missing:
            raise ValueError(f"the inputs {missing} are missing; the feed has {names}") from None


def _opened(source: str | bytes) -> tuple[Graph, Declarations]:
    """Both come from one reading of the files."""
    try:
        model = _load(source)
        declared = Declarations(model)
    except ModelError as error:
        if isinstance(source, str) and not Path(source).exists():
            raise NoSuchFile.saying(f"there is no file {quote(source)}") from None
        raise InvalidProtobuf.saying(error) from None
    except Error as error:
        raise translated(error) from None
    return Graph(model), declared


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
