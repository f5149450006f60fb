"""Executes a module's text, and stands at the door of each kernel: arrays in, arrays out."""

import ast
import functools
import inspect
import traceback
from collections.abc import Callable
from types import FunctionType, ModuleType

import numpy as np

from plait.errors import InputError
from plait.nki_simulator import _capacity
from plait.nki_simulator._core import RUNNING, Core, Launch, unwritten
from plait.nki_simulator._dtypes import STORED_AS, DType
from plait.nki_simulator._hardware import GENERATIONS, Space
from plait.nki_simulator._memory import Memory
from plait.nki_simulator._package import builtins_with_nki
from plait.nki_simulator._rules import TEXT, KernelError, Rule, Text
from plait.nki_simulator._subset import Subset, assigned_names
from plait.nki_simulator._tensor import Tensor, dense_strides


class Simulator:
    """A module of NKI kernels, loaded as if AWS's package were installed.

    Code outside the kernels is ordinary Python and is run as such, so load only text that you would
    import. `generation` is trn1, trn2 or trn3, and errors name `filename`.
    """

    module: ModuleType
    """What the text defines. Its kernels take and return NumPy arrays."""
    launches: list[Launch]
    """Each call of a kernel that has finished, in order."""

    def __init__(self, text: str, generation: str = "trn2", filename: str = "kernels.py") -> None:
        if generation not in GENERATIONS:
            raise InputError(f"unknown generation {generation!r}: use {', '.join(GENERATIONS)}")
        self._generation = GENERATIONS[generation]
        lines = text.split("\n")
        try:
            tree = ast.parse(text, filename)
            code = compile(tree, filename, "exec", dont_inherit=True)
        except SyntaxError as error:
            place = Text(filename, lines, {}), error.lineno or 0
            raise KernelError(Rule.PYTHON, error.msg, *place) from None
        self._text = Text(filename, lines, assigned_names(tree))
        self._subset = Subset(tree, self._text)
        self.launches = []
        self.module = ModuleType("nki_kernels")
        names = vars(self.module)
        names[TEXT] = self._text
        names["__file__"] = filename
        names["__builtins__"] = builtins_with_nki(self._generation, self._jit)
        exec(code, names)

    def _jit(self, function: FunctionType | None = None) -> Callable[..., object]:
        if function is None:
            return self._jit

        @functools.wraps(function)
        def kernel(*arguments: object, **keywords: object) -> object:
            if RUNNING.get() is not None:  # One kernel calling another is traced through.
                return function(*arguments, **keywords)
            try:
                return self._launch(function, arguments, keywords)
            except KernelError as error:
                error.kernel = function.__name__
                raise

        return kernel

    def _launch(
        self, function: FunctionType, arguments: tuple[object, ...], keywords: dict[str, object]
    ) -> object:
        line = function.__code__.co_firstlineno
        try:
            call = inspect.signature(function).bind(*arguments, **keywords)
        except TypeError as error:
            raise KernelError(Rule.ARGUMENTS, str(error), self._text, line) from None
        for name, value in call.arguments.items():
            call.arguments[name] = self._argument(name, value, line)

        core = Core(self._generation, function.__name__)
        with self._subset.enforced(function):
            result = self._trace(core, lambda: function(*call.args, **call.kwargs), line)
        core.launch.sbuf_bytes = _capacity.sbuf_peak(core.tiles, self._generation, self._text)
        core.launch.psum_banks = _capacity.psum_peak(core.tiles, self._text)
        _capacity.check_addresses(core.tiles, self._text)
        last_line = max(line for _, _, line in function.__code__.co_lines() if line)
        arrays = self._result(result, last_line)
        self.launches.append(core.launch)
        return arrays

    def _trace(self, core: Core, body: Callable[[], object], line: int) -> object:
        token = RUNNING.set(core)
        try:
            with np.errstate(all="ignore"):
                return body()
        except (KernelError, MemoryError):
            raise
        except Exception as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = [line, *(line for frame, line in frames if TEXT in frame.f_globals)]
            problem = f"{type(error).__name__}: {error}".removesuffix(": ")
            raise KernelError(Rule.PYTHON, problem, self._text, lines[-1]) from error
        finally:
            RUNNING.reset(token)

    def _argument(self, name: str, value: object, line: int) -> object:
        """An array becomes a tensor in HBM. Anything else is a constant of the trace."""
        if isinstance(value, tuple | list):
            parts = [self._argument(f"{name}[{at}]", part, line) for at, part in enumerate(value)]
            return parts if isinstance(value, list) else tuple(parts)
        if isinstance(value, dict):
            return {key: self._argument(key, part, line) for key, part in value.items()}
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            return value
        dtype = next((dtype for dtype in DType if STORED_AS[dtype] == value.dtype), None)
        if dtype is None:
            problem = f"the argument {name} has type {value.dtype}; NKI has {', '.join(DType)}"
            raise KernelError(Rule.TYPES, problem, self._text, line)
        memory = Memory(name, value.shape, dtype, Space.SHARED_HBM, given=value)
        return Tensor(memory, dtype, value.shape, dense_strides(value.shape))

    def _result(self, value: object, line: int) -> object:
        if isinstance(value, tuple | list):
            return type(value)(self._result(part, line) for part in value)
        if (
            not isinstance(value, Tensor)
            or value.buffer is not Space.SHARED_HBM
            or value.memory.is_input
            or not value.is_whole()
        ):
            problem = f"returns {value}; a result is a whole tensor that it made in nl.shared_hbm"
            raise KernelError(Rule.OUTPUTS, problem, self._text, line)
        written = value.memory.written.of(value)
        if written is not True:
            problem = f"returns {unwritten(value.memory, value, written)}"
            raise KernelError(Rule.UNINITIALISED, problem, self._text, line)
        return value.take(value.memory.data).view(STORED_AS[value.dtype])
