"""The instructions that make each element of a tile from its counterparts in others."""

import numpy as np

from plait.nki_simulator._core import Core, extents, instruction
from plait.nki_simulator._dtypes import (
    FLOATS,
    INTEGERS,
    STORED_AS,
    WIDE_INTEGERS,
    Array,
    DType,
    converted,
)
from plait.nki_simulator._hardware import SBUF, Engine, Space
from plait.nki_simulator._operators import (
    ARITHMETIC,
    BINARY,
    BITWISE,
    COMPARISONS,
    OPERATORS,
    VECTOR_ARITHMETIC,
    Operator,
    chosen,
)
from plait.nki_simulator._rules import Rule, integer, steps_and_counts
from plait.nki_simulator._scalar import Scalar
from plait.nki_simulator._tensor import Tensor, affine

Vector = Tensor | float
_PATTERN_AXES = 4


def apply(name: str, left: Array, right: Array, reverse: bool = False) -> Array:
    """Keeps the type of `left`, so that a comparison gives ones and zeros."""
    result = BINARY[name](right, left) if reverse else BINARY[name](left, right)
    return result.astype(left.dtype, copy=False)


def check_bits(core: Core, **tiles: Tensor) -> None:
    """Bitwise operators convert nothing, so they need one integer type."""
    first = next(iter(tiles.values()))
    for role, tile in tiles.items():
        core.typed(core.typed(tile, role, INTEGERS), role, [first.dtype])


def _literal(core: Core, value: object, role: str, dtype: DType) -> Array:
    """A constant that has to be written as one of `dtype`."""
    if dtype in FLOATS:
        if not isinstance(value, float):
            core.refuse(Rule.TYPES, f"{role} is {value!r}; for {dtype} it must be a float")
        return converted(np.array([value]), dtype)
    stored = STORED_AS[dtype]
    low, high = (0, 1) if dtype is DType.BOOL else (np.iinfo(stored).min, np.iinfo(stored).max)
    if not isinstance(value, int) or not low <= value <= high:
        core.refuse(
            Rule.TYPES, f"{role} is {value!r}; for {dtype} it must be an integer, {low} to {high}"
        )
    return np.array([value], stored)


@instruction
def memset(core: Core, dst: Tensor, value: float, engine: Engine = Engine.UNKNOWN) -> None:
    dst = core.operand(dst, "dst", core.spaces_of(engine, Engine.VECTOR, Engine.GPSIMD))
    core.write_exactly(dst, np.broadcast_to(_literal(core, value, "value", dst.dtype), dst.shape))


@instruction
def tensor_copy(core: Core, dst: Tensor, src: Tensor, engine: Engine = Engine.UNKNOWN) -> None:
    spaces = core.spaces_of(engine, Engine.VECTOR, Engine.SCALAR, Engine.GPSIMD)
    dst, src = core.alike(spaces, dst=dst, src=src)
    values = core.read(src)
    if dst.dtype is not src.dtype or engine is Engine.SCALAR:
        core.write(dst, values)
        return
    if engine is Engine.UNKNOWN and src.dtype in WIDE_INTEGERS:
        rounded = values[converted(values, src.dtype) != values]
        if rounded.size:
            core.refuse(
                Rule.RANGE,
                f"src holds {rounded[0]}, which the scalar engine would round; "
                "ask for engine=nisa.engine.vector",
            )
    core.write_exactly(dst, values)


@instruction
def tensor_copy_predicated(
    core: Core, dst: Tensor, src: Tensor, predicate: Tensor, reverse_pred: bool = False
) -> None:
    dst, src, predicate = core.alike(dst=dst, src=src, predicate=predicate)
    core.one_port(src=src, predicate=predicate)
    core.typed(src, "src", [dst.dtype])
    core.typed(predicate, "predicate", [DType.UINT8, DType.UINT16, DType.UINT32])
    copied = (core.rows(predicate) != 0) != reverse_pred
    core.write_where(dst, copied, core.rows(src))


@instruction
def tensor_tensor(
    core: Core,
    dst: Tensor,
    data1: Tensor,
    data2: Tensor,
    op: Operator,
    engine: Engine = Engine.UNKNOWN,
) -> None:
    name = chosen(core, op, "op", ARITHMETIC + BITWISE)
    spaces = core.spaces_of(engine, Engine.VECTOR, Engine.GPSIMD)
    tiles = core.alike(SBUF if name == "power" else spaces, dst=dst, data1=data1, data2=data2)
    dst, data1, data2 = tiles
    core.one_port(data1=data1, data2=data2)
    if name in BITWISE:
        check_bits(core, dst=dst, data1=data1, data2=data2)
        core.write_exactly(dst, apply(name, core.rows(data1), core.rows(data2)))
    elif (
        name != "power"
        and engine is not Engine.VECTOR
        and all(tile.dtype in WIDE_INTEGERS and tile.buffer is Space.SBUF for tile in tiles)
    ):
        left, right = core.rows(data1).astype(np.int64), core.rows(data2).astype(np.int64)
        core.write_exactly(dst, apply(name, left, right).astype(STORED_AS[dst.dtype]))
    else:
        core.write(dst, apply(name, core.floats(data1), core.floats(data2)))


def _bit_operand(core: Core, value: Vector, role: str, data: Tensor) -> Array:
    if isinstance(value, Tensor):
        tile = core.sized(value, role, (data.shape[0], 1))
        return core.rows(core.typed(tile, role, [data.dtype]))
    return _literal(core, value, role, data.dtype)


@instruction
def tensor_scalar(
    core: Core,
    dst: Tensor,
    data: Tensor,
    op0: Operator,
    operand0: Vector,
    reverse0: bool = False,
    op1: Operator | None = None,
    operand1: Vector | None = None,
    reverse1: bool = False,
    engine: Engine = Engine.UNKNOWN,
) -> None:
    first = chosen(core, op0, "op0", VECTOR_ARITHMETIC + BITWISE)
    bitwise = first in BITWISE
    steps = [(first, operand0, "operand0", reverse0)]
    if (op1 is None) != (operand1 is None):
        core.refuse(Rule.ARGUMENTS, "only one of op1 and operand1 is given; give both or neither")
    if operand1 is not None:
        second = chosen(core, op1, "op1", BITWISE if bitwise else VECTOR_ARITHMETIC)
        steps.append((second, operand1, "operand1", reverse1))
    spaces = core.spaces_of(engine, Engine.VECTOR, Engine.SCALAR, Engine.GPSIMD)
    dst, data = core.alike(spaces, dst=dst, data=data)
    if bitwise:
        check_bits(core, dst=dst, data=data)
    values = core.rows(data) if bitwise else core.floats(data)
    for name, operand, role, reverse in steps:
        other = (
            _bit_operand(core, operand, role, data) if bitwise else core.vector(operand, role, data)
        )
        values = apply(name, values, other, reverse)
    (core.write_exactly if bitwise else core.write)(dst, values)


@instruction
def scalar_tensor_tensor(
    core: Core,
    dst: Tensor,
    data: Tensor,
    op0: Operator,
    operand0: Vector,
    op1: Operator,
    operand1: Tensor,
    reverse0: bool = False,
    reverse1: bool = False,
) -> None:
    first = chosen(core, op0, "op0", VECTOR_ARITHMETIC)
    second = chosen(core, op1, "op1", VECTOR_ARITHMETIC)
    dst, data, operand1 = core.alike(dst=dst, data=data, operand1=operand1)
    core.one_port(data=data, operand1=operand1)
    values = apply(first, core.floats(data), core.vector(operand0, "operand0", data), reverse0)
    core.write(dst, apply(second, values, core.floats(operand1), reverse1))


@instruction
def reciprocal(core: Core, dst: Tensor, data: Tensor) -> None:
    dst, data = core.alike(dst=dst, data=data)
    core.write(dst, np.reciprocal(core.floats(data)))


def _affine(core: Core, dst: Tensor, pattern: object, offset: object, multiplier: object) -> Array:
    """offset + partition * multiplier + the sum of index * step, in int32."""
    steps, counts = steps_and_counts(pattern)
    partitions, elements = extents(dst)
    if len(steps) > _PATTERN_AXES:
        core.refuse(Rule.TILE_SIZE, f"the pattern has {len(steps)} axes, of {_PATTERN_AXES}")
    if np.prod(counts) != elements:
        core.refuse(
            Rule.SHAPES,
            f"the pattern's counts {list(counts)} must multiply to the {elements} elements "
            f"in each partition of {dst}",
        )
    along = affine(integer(offset, "offset"), steps, counts).ravel()
    down = np.arange(partitions)[:, None] * integer(multiplier, "channel_multiplier")
    values: Array = (down + along).astype(np.int32)
    return values


@instruction
def iota(
    core: Core, dst: Tensor, pattern: list[list[int]], offset: int = 0, channel_multiplier: int = 0
) -> None:
    dst = core.operand(dst, "dst", SBUF)
    values = _affine(core, dst, pattern, offset, channel_multiplier)
    (core.write_exactly if dst.dtype is DType.INT32 else core.write)(dst, values)


@instruction
def affine_select(
    core: Core,
    dst: Tensor,
    pattern: list[list[int]],
    channel_multiplier: int,
    on_true_tile: Tensor,
    on_false_value: float,
    cmp_op: Operator = OPERATORS["equal"],
    offset: int = 0,
) -> None:
    compare = BINARY[chosen(core, cmp_op, "cmp_op", COMPARISONS)]
    dst, source = core.alike(SBUF, dst=dst, on_true_tile=on_true_tile)
    holds = compare(_affine(core, dst, pattern, offset, channel_multiplier), np.array(0))
    kept = core.rows(source)
    other = converted(np.array([core.number(on_false_value, "on_false_value")]), dst.dtype)
    kept = kept if source.dtype is dst.dtype else converted(kept, dst.dtype)
    core.write_exactly(dst, np.where(holds, kept, other))


@instruction
def scalar_load(core: Core, src: Tensor) -> Scalar:
    src = core.typed(core.sized(src, "src", (1, 1), SBUF), "src", WIDE_INTEGERS)
    return Scalar(int(core.read(src).item()))
