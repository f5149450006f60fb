"""The builder, with its sizes and tensors. The operators that are functions are in plait.build."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from plait import _native
from plait._graph import Graph
from plait._tensors import TYPE_NAMES, numpy_type
from plait.errors import ModelError

native = _native.build

SizeLike: TypeAlias = "int | Size"
Operand: TypeAlias = "Tensor | Size | float | np.generic | np.ndarray[Any, Any]"
Axes: TypeAlias = int | Sequence[int] | None


def type_name(dtype: DTypeLike) -> str:
    """plait's own names come first, so "i8" has 8 bits, and not NumPy's 8 bytes."""
    if isinstance(dtype, str) and dtype in _native.dtypes():
        return dtype
    if isinstance(dtype, str) and dtype not in np.sctypeDict:
        numpy_type("bf16")  # Teaches NumPy the names in ml_dtypes.
    try:
        return TYPE_NAMES[np.dtype(dtype).newbyteorder("=")]
    except (KeyError, TypeError):
        names = ", ".join(TYPE_NAMES.values())
        raise ModelError(f"{dtype!r} is no element type; expected NumPy's, or {names}") from None


def whole(number: Any) -> int:
    try:
        value = operator.index(number)
    except TypeError:
        raise ModelError(f"expected a whole number, but found {number!r}") from None
    if not -(2**63) <= value < 2**63:
        raise ModelError(f"the number {value} does not fit i64")
    return value


def listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def wholes(numbers: Any) -> list[int]:
    return [whole(number) for number in listed(numbers)]


def size_handle(size: SizeLike) -> Any:
    return size.handle if isinstance(size, Size) else native.Size(whole(size))


def size_handles(sizes: Any) -> list[Any]:
    return [size_handle(size) for size in listed(sizes)]


def size_of(handle: Any) -> SizeLike:
    value: int | None = handle.value()
    return Size(handle) if value is None else value


def _on_sizes(method: str, reflected: bool = False) -> Callable[["Size", Any], Any]:
    def combine(self: "Size", other: Any) -> Any:
        if not isinstance(other, Size | int | np.integer):
            return NotImplemented
        a, b = (
            self.handle,
            size_handle(operator.index(other) if isinstance(other, np.integer) else other),
        )
        return size_of(getattr(b, method)(a) if reflected else getattr(a, method)(b))

    return combine


class Size:
    """A size that is known only when the program runs: a name, or a formula of names.

    `==` tells whether two are certain to be equal.
    """

    def __init__(self, handle: Any) -> None:
        self.handle = handle

    __add__, __radd__ = _on_sizes("add"), _on_sizes("add", reflected=True)
    __sub__, __rsub__ = _on_sizes("sub"), _on_sizes("sub", reflected=True)
    __mul__, __rmul__ = _on_sizes("mul"), _on_sizes("mul", reflected=True)
    __floordiv__, __rfloordiv__ = _on_sizes("div"), _on_sizes("div", reflected=True)
    __mod__, __rmod__ = _on_sizes("mod"), _on_sizes("mod", reflected=True)
    min, max = _on_sizes("min"), _on_sizes("max")

    def __neg__(self) -> Any:
        return 0 - self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size | int) and self.handle.is_same(size_handle(other))

    __hash__ = None  # type: ignore[assignment]  # What a size equals grows with what is required.

    def __bool__(self) -> bool:
        raise TypeError(f"the size {self} is not known until the program runs")

    def __repr__(self) -> str:
        return str(self.handle.text())


def scalar_handle(operand: Any) -> Any:
    if isinstance(operand, Size):
        return operand.handle
    if isinstance(operand, bool | np.bool_):
        return bool(operand)
    if isinstance(operand, int | np.integer):
        return size_handle(int(operand))
    if isinstance(operand, Real):
        return float(operand)
    raise ModelError(f"expected a number or a size, but found a {type(operand).__name__}")


def builder_of(operands: Iterable[object]) -> "Builder":
    for operand in operands:
        if isinstance(operand, Tensor):
            return operand.builder
    raise ModelError("at least one operand must be a tensor of a plait.Builder")


def apply(function: Any, tensors: Sequence[Any], *arguments: Any) -> Any:
    """Calls a native operator on tensors (or arrays, or None) and then on further arguments."""
    builder = builder_of(tensors)
    handles = [None if tensor is None else builder.tensor(tensor).handle for tensor in tensors]
    result = function(*handles, *arguments)
    if isinstance(result, list):
        return [Tensor(builder, handle) for handle in result]
    return Tensor(builder, result)


def elementwise(function: str, *operands: Operand) -> "Tensor":
    """Any operator or function of the kernel language, on operands that broadcast."""
    builder = builder_of(operands)
    handles = [
        builder.tensor(x).handle if isinstance(x, Tensor | np.ndarray) else scalar_handle(x)
        for x in operands
    ]
    return Tensor(builder, native.elementwise(function, handles))


def _operator(symbol: str, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def combine(self: "Tensor", other: Any) -> "Tensor":
        return elementwise(symbol, other, self) if reflected else elementwise(symbol, self, other)

    return combine


def _reduction(by: str) -> Callable[..., "Tensor"]:
    def reduce(x: "Tensor", axis: Axes = None, keepdims: bool = False) -> "Tensor":
        axes = list(range(x.ndim)) if axis is None else wholes(axis)
        return x.like(native.reduce(by, x.handle, axes, bool(keepdims)))

    return reduce


def _position(function: Any) -> Callable[..., "Tensor"]:
    def position(x: "Tensor", axis: int | None = None, keepdims: bool = False) -> "Tensor":
        if axis is not None:
            return x.like(function(x.handle, whole(axis), bool(keepdims)))
        return position(x.reshape(-1), 0).reshape([1] * x.ndim if keepdims else [])

    return position


def _running(function: Any) -> Callable[..., "Tensor"]:
    def running(x: "Tensor", axis: int | None = None) -> "Tensor":
        if axis is None:
            return running(x.reshape(-1), 0)
        return x.like(function(x.handle, whole(axis)))

    return running


class Tensor:
    """A value in a model that is being built. It has NumPy's operators, indexing and methods.

    Element types never convert by themselves, but a number or a size takes the type of the tensor
    that it meets. A NumPy array becomes a constant.
    """

    __array_ufunc__ = None  # So that `array + tensor` comes here.

    def __init__(self, builder: "Builder", handle: Any) -> None:
        self.builder = builder
        self.handle = handle

    def like(self, handle: Any) -> "Tensor":
        return Tensor(self.builder, handle)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_type(self.handle.dtype())

    @property
    def shape(self) -> tuple[SizeLike, ...]:
        return tuple(size_of(size) for size in self.handle.shape())

    @property
    def ndim(self) -> int:
        return len(self.handle.shape())

    @property
    def T(self) -> "Tensor":  # noqa: N802
        return self.transpose()

    @property
    def mT(self) -> "Tensor":  # noqa: N802
        return self.swapaxes(-1, -2)

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __pow__, __rpow__ = _operator("**"), _operator("**", reflected=True)
    __and__, __rand__ = _operator("&"), _operator("&", reflected=True)
    __or__, __ror__ = _operator("|"), _operator("|", reflected=True)
    __xor__, __rxor__ = _operator("^"), _operator("^", reflected=True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", reflected=True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", reflected=True)
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __hash__ = object.__hash__

    sum, prod, mean = _reduction("sum"), _reduction("prod"), _reduction("mean")
    min, max = _reduction("min"), _reduction("max")
    any, all = _reduction("any"), _reduction("all")
    logsumexp = _reduction("logsumexp")
    argmin, argmax = _position(native.argmin), _position(native.argmax)
    cumsum, cumprod = _running(native.cumsum), _running(native.cumprod)

    def __neg__(self) -> "Tensor":
        return elementwise("-", self)

    def __abs__(self) -> "Tensor":
        return elementwise("abs", self)

    def __invert__(self) -> "Tensor":
        return elementwise("~", self)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.like(native.matmul(self.handle, self.builder.tensor(other).handle))

    def __rmatmul__(self, other: Any) -> "Tensor":
        return self.builder.tensor(other) @ self

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value until the program runs; use plait.build.where")

    def __iter__(self) -> Iterator["Tensor"]:
        if not self.shape or isinstance(length := self.shape[0], Size):
            raise TypeError(f"{self} has no first axis of a fixed size to go along")
        return (self[position] for position in range(length))

    def __repr__(self) -> str:
        return f"<plait tensor {self.handle.text()}>"

    def named(self, name: str) -> "Tensor":
        """The tensor under a name, which listings and `check` call it by."""
        return self.like(self.handle.named(name))

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self.like(native.astype(self.handle, type_name(dtype)))

    def reshape(self, *shape: Any) -> "Tensor":
        return self.like(
            native.reshape(self.handle, size_handles(shape[0] if len(shape) == 1 else shape))
        )

    def transpose(self, *axes: Any) -> "Tensor":
        order = wholes(axes[0] if len(axes) == 1 else axes) or list(range(self.ndim))[::-1]
        return self.like(native.transpose(self.handle, order))

    def swapaxes(self, a: int, b: int) -> "Tensor":
        order = list(range(self.ndim))
        a, b = self.axis(a), self.axis(b)
        order[a], order[b] = b, a
        return self.transpose(order)

    def squeeze(self, axis: Axes = None) -> "Tensor":
        ones = [n for n, size in enumerate(self.shape) if size == 1]
        return self.like(native.squeeze(self.handle, ones if axis is None else wholes(axis)))

    def axis(self, axis: int) -> int:
        """An axis that may count from the end, counted from the start."""
        if not -self.ndim <= whole(axis) < self.ndim:
            raise ModelError(f"axis {axis} is out of range for {self.handle.text()}")
        return axis % self.ndim

    def __getitem__(self, key: Any) -> "Tensor":
        """Whole numbers, sizes, slices, None and `...`; and one tensor of integers or of bools."""
        items = list(key) if isinstance(key, tuple) else [key]
        items = [self._as_subscript(item) for item in items]
        picks = [
            n for n, i in enumerate(items) if not (i is None or i is ... or isinstance(i, slice))
        ]
        tensors = [item for item in items if isinstance(item, Tensor)]
        if len(tensors) > 1 or (tensors and picks[-1] - picks[0] >= len(picks)):
            raise ModelError(
                "a subscript holds at most one tensor, next to any whole numbers; use gather_nd"
            )
        spare = self.ndim - sum(map(_axes_taken, items))
        if spare < 0 or sum(item is ... for item in items) > 1:
            raise ModelError(f"too many subscripts for {self.handle.text()}")
        x, axis = self, 0
        for item in items:
            before = x.ndim
            x = x if item is ... else x._subscripted(axis, item)
            axis += spare if item is ... else _axes_taken(item) + x.ndim - before
        return x

    def _as_subscript(self, item: Any) -> Any:
        if not isinstance(item, list | np.ndarray):
            return item
        has_no_type = isinstance(item, list) and np.size(item) == 0
        return self.builder.constant(item, "i64" if has_no_type else None)

    def _subscripted(self, axis: int, item: Any) -> "Tensor":
        if item is None:
            return self.like(native.expand_dims(self.handle, [axis]))
        if isinstance(item, slice):
            if item == slice(None):
                return self
            bounds = [None if end is None else size_handle(end) for end in (item.start, item.stop)]
            step = 1 if item.step is None else whole(item.step)
            return self.like(native.slice(self.handle, axis, *bounds, step))
        if not isinstance(item, Tensor):
            if isinstance(item, bool) or not isinstance(item, Size | int | np.integer):
                raise ModelError(f"a subscript cannot be a {type(item).__name__}")
            item = self.builder.full((), item if isinstance(item, Size) else int(item), "i64")
        if item.dtype != np.bool_:
            return self.like(native.take(self.handle, item.handle, axis))
        shape, end = self.shape, axis + item.ndim
        count: Any = 1
        for size, covered in zip(item.shape, shape[axis:end], strict=True):
            self.builder.require_equal(size, covered)
            count = count * size
        merged = self.reshape([*shape[:axis], count, *shape[end:]])
        return self.like(native.compress(item.reshape(-1).handle, merged.handle, axis))


def _axes_taken(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if isinstance(item, Tensor) and item.dtype == np.bool_ else 1


class Builder:
    """Builds a graph from inputs, constants and the operators of `plait.build`.

    >>> builder = plait.Builder()
    >>> x = builder.input("x", "f32", ("rows", 768))
    >>> graph = builder.finish(y=x / (x * x).mean(-1, keepdims=True) ** 0.5)

    Operands that cannot suit an operator are a ModelError; what depends on sizes is checked when
    the program runs. A builder and its tensors are for one thread at a time.
    """

    def __init__(self) -> None:
        self._native = native.Builder()

    def size(self, name: str, hint: int = 1024) -> Size:
        """The size of that name, which some input must have. The hint is a typical value."""
        return Size(self._native.size(name, whole(hint)))

    def _shape(self, shape: Any) -> list[Any]:
        return size_handles([self.size(s) if isinstance(s, str) else s for s in listed(shape)])

    def input(self, name: str, dtype: DTypeLike, shape: Sequence["SizeLike | str"] = ()) -> Tensor:
        """A string in the shape is the name of a size."""
        return Tensor(self, self._native.input(name, type_name(dtype), self._shape(shape)))

    def constant(
        self, values: ArrayLike, dtype: DTypeLike | None = None, *, copy: bool = True
    ) -> Tensor:
        """Python's floats become f32. Without a copy, the array must never change again."""
        if dtype is None:
            found = np.asarray(values).dtype
            dtype = "f32" if found == np.float64 and not hasattr(values, "dtype") else found
        array = np.array(values, numpy_type(type_name(dtype)), order="C", copy=copy or None)
        return Tensor(self, self._native.constant(np.require(array, requirements="A")))

    def tensor(self, value: Any) -> Tensor:
        """The tensor itself, or else a constant."""
        return value if isinstance(value, Tensor) else self.constant(value)

    def full(self, shape: Any, value: "float | Size", dtype: DTypeLike = "f32") -> Tensor:
        handle = self._native.full(self._shape(shape), scalar_handle(value), type_name(dtype))
        return Tensor(self, handle)

    def zeros(self, shape: Any, dtype: DTypeLike = "f32") -> Tensor:
        return self.full(shape, 0, dtype)

    def ones(self, shape: Any, dtype: DTypeLike = "f32") -> Tensor:
        return self.full(shape, 1, dtype)

    def arange(
        self,
        start: "float | Size",
        stop: "float | Size | None" = None,
        step: "float | Size" = 1,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        bounds = [
            scalar_handle(x) for x in ((0, start, step) if stop is None else (start, stop, step))
        ]
        if dtype is None:
            dtype = "f32" if any(isinstance(bound, float) for bound in bounds) else "i64"
        return Tensor(self, self._native.arange(*bounds, type_name(dtype)))

    def require_equal(self, a: SizeLike, b: SizeLike) -> None:
        """A condition that the program checks, and that the compiler then relies on."""
        self._native.require_equal(size_handle(a), size_handle(b))

    def require_at_most(self, a: SizeLike, b: SizeLike) -> None:
        self._native.require_at_most(size_handle(a), size_handle(b))

    def set_origin(self, op: str, name: str) -> None:
        """Says what the tensors made next are for, in run-time errors and in kernels' origins."""
        self._native.set_origin(op, name)

    def output(self, name: str, tensor: Tensor) -> None:
        self._native.output(name, self.tensor(tensor).handle)

    def finish(self, outputs: Mapping[str, Tensor] | None = None, /, **named: Tensor) -> Graph:
        """Adds any further outputs, and returns the graph so far."""
        for name, tensor in {**(outputs or {}), **named}.items():
            self.output(name, tensor)
        return Graph(self._native.finish())
