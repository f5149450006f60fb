"""The instructions that reduce, alone or after an elementwise step."""

from math import prod

import numpy as np

from plait.nki_simulator._core import Core, extents, instruction
from plait.nki_simulator._dtypes import Array, DType
from plait.nki_simulator._elementwise import Vector, apply, check_bits
from plait.nki_simulator._hardware import (
    PARTITIONS,
    SBUF,
    STATISTICS_ELEMENTS,
    Engine,
    ReduceCommand,
)
from plait.nki_simulator._operators import (
    BITWISE,
    REDUCTIONS,
    VECTOR_ARITHMETIC,
    Operator,
    activate,
    chosen,
    fold,
)
from plait.nki_simulator._rules import Rule, integers
from plait.nki_simulator._tensor import Tensor

_BIASES = (DType.FLOAT32, DType.BFLOAT16, DType.FLOAT16)


def _sum_rows(core: Core, values: Array, command: ReduceCommand, result: Tensor | None) -> None:
    """The scalar engine keeps a sum for each partition from one activation to the next."""
    if command in (ReduceCommand.RESET, ReduceCommand.RESET_REDUCE):
        core.row_sums = np.zeros((PARTITIONS, 1), np.float32)
    if core.row_sums is None:
        core.refuse(
            Rule.ACCUMULATION,
            f"reduce_cmd is {command}, but the row sums were never reset; "
            "begin with nisa.reduce_cmd.reset_reduce",
        )
    sums = core.row_sums[: len(values)]
    if command in (ReduceCommand.REDUCE, ReduceCommand.RESET_REDUCE):
        sums += fold("add", values, 1)
    if result is not None:
        core.write(core.sized(result, "reduce_res", (len(values), 1)), sums)


@instruction
def activation(
    core: Core,
    dst: Tensor,
    op: Operator,
    data: Tensor,
    bias: Vector | None = None,
    scale: Vector = 1.0,
    reduce_op: Operator | None = None,
    reduce_res: Tensor | None = None,
    reduce_cmd: ReduceCommand = ReduceCommand.IDLE,
    engine: Engine = Engine.SCALAR,
) -> None:
    dst, data = core.alike(core.spaces_of(engine, Engine.SCALAR), dst=dst, data=data)
    if not isinstance(reduce_cmd, ReduceCommand):
        core.refuse(Rule.ARGUMENTS, f"reduce_cmd is {reduce_cmd!r}; it must be of nisa.reduce_cmd")
    values = core.floats(data) * core.vector(scale, "scale", data)
    if bias is not None:
        if not isinstance(bias, Tensor) and not core.generation.constant_bias:
            core.refuse(
                Rule.ARGUMENTS,
                f"bias is the constant {bias}; on {core.generation.name} it must be a "
                f"[{data.shape[0]}, 1] tile",
            )
        values += core.vector(bias, "bias", data, _BIASES)
    values = activate(core, op, values)
    core.write(dst, values)
    if reduce_op is not None or reduce_cmd in (ReduceCommand.REDUCE, ReduceCommand.RESET_REDUCE):
        chosen(core, reduce_op, "reduce_op", ("add",))
    if reduce_res is not None or reduce_cmd is not ReduceCommand.IDLE:
        _sum_rows(core, values, reduce_cmd, reduce_res)


@instruction
def activation_reduce(
    core: Core,
    dst: Tensor,
    op: Operator,
    data: Tensor,
    reduce_op: Operator,
    reduce_res: Tensor,
    bias: Vector | None = None,
    scale: Vector = 1.0,
) -> None:
    activation(core, dst, op, data, bias, scale, reduce_op, reduce_res, ReduceCommand.RESET_REDUCE)


@instruction
def tensor_reduce(
    core: Core,
    dst: Tensor,
    op: Operator,
    data: Tensor,
    axis: int | tuple[int, ...],
    negate: bool = False,
    keepdims: bool = False,
) -> None:
    name = chosen(core, op, "op", REDUCTIONS)
    data = core.operand(data, "data")
    axes = integers([axis] if isinstance(axis, int) else axis, "axis")
    kept = data.ndim - len(axes)
    if not axes or kept < 1 or axes != tuple(range(kept, data.ndim)):
        core.refuse(
            Rule.ARGUMENTS, f"axis is {axis} for {data}; it must be its last axes, without axis 0"
        )
    dst = core.sized(dst, "dst", (data.shape[0], prod(data.shape[1:kept])))
    if name in BITWISE:
        check_bits(core, dst=dst, data=data)
        if negate:
            core.refuse(Rule.OPERATOR, f"op is {op}; only an arithmetic result can be negated")
        core.write_exactly(dst, fold(name, core.read(data).reshape(dst.size, -1), 1))
    else:
        values = fold(name, core.floats(data).reshape(dst.size, -1), 1).astype(np.float32)
        core.write(dst, -values if negate else values)


@instruction
def tensor_scalar_reduce(
    core: Core,
    dst: Tensor,
    data: Tensor,
    op0: Operator,
    operand0: Vector,
    reduce_op: Operator,
    reduce_res: Tensor,
    reverse0: bool = False,
) -> None:
    name = chosen(core, op0, "op0", VECTOR_ARITHMETIC)
    reduction = chosen(core, reduce_op, "reduce_op", ("add", "multiply", "maximum", "minimum"))
    if reverse0:
        core.refuse(Rule.ARGUMENTS, "reverse0 is set; this instruction does not support it")
    dst, data = core.alike(dst=dst, data=data)
    reduce_res = core.sized(reduce_res, "reduce_res", (data.shape[0], 1))
    values = apply(name, core.floats(data), core.vector(operand0, "operand0", data))
    core.write(dst, values)
    core.write(reduce_res, fold(reduction, values, 1))


@instruction
def tensor_partition_reduce(core: Core, dst: Tensor, op: Operator, data: Tensor) -> None:
    name = chosen(core, op, "op", ("add", "average", "maximum", "bitwise_or", "bitwise_and"))
    data = core.operand(data, "data", SBUF)
    dst = core.sized(dst, "dst", (1, extents(data)[1]), SBUF)
    if name in BITWISE:
        check_bits(core, dst=dst, data=data)
        core.write_exactly(dst, fold(name, core.rows(data), 0))
    else:
        values = core.floats(data)
        core.write(dst, values.mean(axis=0) if name == "average" else fold(name, values, 0))


def _moments(values: Array) -> list[Array]:
    """Of each row: the count, the mean and the sum of squared deviations."""
    count = values.shape[1]
    mean = values.sum(axis=1) / max(count, 1)
    return [np.full_like(mean, count), mean, np.square(values - mean[:, None]).sum(axis=1)]


@instruction
def bn_stats(core: Core, dst: Tensor, data: Tensor) -> None:
    data = core.operand(data, "data")
    if extents(data)[1] > STATISTICS_ELEMENTS:
        core.refuse(
            Rule.TILE_SIZE, f"data is {data}; at most {STATISTICS_ELEMENTS} elements a partition"
        )
    dst = core.sized(dst, "dst", (data.shape[0], 6))
    values = core.floats(data)
    core.write(dst, np.stack(_moments(values[:, 0::2]) + _moments(values[:, 1::2]), axis=1))


@instruction
def bn_aggr(core: Core, dst: Tensor, data: Tensor) -> None:
    data = core.operand(data, "data")
    if extents(data)[1] % 3:
        core.refuse(Rule.SHAPES, f"data is {data}; it must hold whole triples from bn_stats")
    dst = core.sized(dst, "dst", (data.shape[0], 2))
    counts, means, squares = core.floats(data).reshape(data.shape[0], -1, 3).transpose(2, 0, 1)
    total = counts.sum(axis=1)
    mean = (counts * means).sum(axis=1) / total
    variance = (squares + counts * np.square(means - mean[:, None])).sum(axis=1) / total
    core.write(dst, np.stack([mean, variance], axis=1))
