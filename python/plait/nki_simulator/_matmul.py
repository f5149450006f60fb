"""The instructions that move data across partitions: products, transposes and shuffles."""

import numpy as np

from plait.nki_simulator._core import Core, extents, instruction
from plait.nki_simulator._dtypes import FLOATS, STORED_AS, Array, DType, widened
from plait.nki_simulator._hardware import (
    BANK_BYTES,
    ON_CHIP,
    PARTITIONS,
    PSUM,
    QUADRANT,
    SBUF,
    STATIONARY_COLUMNS,
    Engine,
    Space,
)
from plait.nki_simulator._rules import Rule, integers
from plait.nki_simulator._tensor import Tensor

_FULL_WIDTH = frozenset({DType.FLOAT32, DType.TFLOAT32})
_KEEP = 255  # In a shuffle's mask: leave this partition as it is.
_BLAS_BLOCK = 2**18  # The most multiply-adds for which OpenBLAS wakes no other thread.
_BLAS_ROWS = 64


def _product(left: Array, right: Array) -> Array:
    """In blocks: on a busy machine, waiting for BLAS's threads made a tile 8 times slower."""
    (depth, m), n = left.shape, right.shape[1]
    width = _BLAS_BLOCK // (depth * min(m, _BLAS_ROWS))
    product = np.empty((m, n), np.float32)
    for row in range(0, m, _BLAS_ROWS):
        rows = slice(row, row + _BLAS_ROWS)
        for column in range(0, n, width):
            columns = slice(column, column + width)
            np.matmul(left[:, rows].T, right[:, columns], out=product[rows, columns])
    return product


def _earlier_sums(core: Core, dst: Tensor, accumulate: bool | None) -> Array | None:
    """What a matmul adds its product to, or None where it only overwrites."""
    if accumulate is False:
        return None
    memory = dst.memory
    written, summed = memory.written.of(dst), memory.summed.of(dst)
    if summed is not True:
        if accumulate and written is not True:
            core.refuse(
                Rule.ACCUMULATION,
                f"accumulate is True, but no matmul has started all of {dst}; "
                "begin with accumulate=False",
            )
        if written is False:
            return None
        if not core.generation.adds_onto_copies and np.any(written != summed):
            core.refuse(
                Rule.ACCUMULATION,
                f"adds to what another instruction put in {dst}; on {core.generation.name} "
                "a matmul adds only to the result of a matmul",
            )
    earlier = widened(dst.take(memory.data).view(STORED_AS[dst.dtype]))
    return earlier if written is True else np.where(written, earlier, np.float32(0))


@instruction
def nc_matmul(
    core: Core,
    dst: Tensor,
    stationary: Tensor,
    moving: Tensor,
    accumulate: bool | None = None,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
) -> None:
    stationary = core.typed(core.operand(stationary, "stationary", SBUF), "stationary", FLOATS)
    pairs_with = _FULL_WIDTH if stationary.dtype in _FULL_WIDTH else FLOATS - _FULL_WIDTH
    moving = core.typed(core.operand(moving, "moving", SBUF), "moving", pairs_with)
    sums = [DType.FLOAT32, DType.BFLOAT16] if core.generation.bfloat16_sums else [DType.FLOAT32]
    dst = core.typed(core.placed(dst, "dst", PSUM), "dst", sums)
    if accumulate is not None and not isinstance(accumulate, bool):
        core.refuse(Rule.ARGUMENTS, f"accumulate is {accumulate!r}; it must be True, False or None")

    (depth, m), (moving_depth, n) = extents(stationary), extents(moving)
    if depth != moving_depth:
        core.refuse(
            Rule.SHAPES,
            f"stationary is {stationary} and moving is {moving}; "
            "they are contracted along their partitions, which must agree",
        )
    most = core.generation.tile_banks * BANK_BYTES // STORED_AS[dst.dtype].itemsize
    if m > STATIONARY_COLUMNS or n > most:
        core.refuse(
            Rule.TILE_SIZE,
            f"the product is {m} by {n}; on {core.generation.name} it is at most "
            f"{STATIONARY_COLUMNS} by {most}",
        )
    dst = core.sized(dst, "dst", (m, n), PSUM)

    left, right = core.floats(stationary), core.floats(moving)
    for promised, values in ((is_stationary_onezero, left), (is_moving_onezero, right)):
        if promised and not np.isin(values, (0, 1)).all():
            core.refuse(Rule.RANGE, "an operand that is declared onezero holds other values")
    product = _product(left, right).reshape(dst.shape)
    if (earlier := _earlier_sums(core, dst, accumulate)) is not None:
        product += earlier
    core.write(dst, product)
    dst.memory.summed.set(dst, True)


@instruction
def nc_transpose(core: Core, dst: Tensor, data: Tensor, engine: Engine = Engine.UNKNOWN) -> None:
    core.spaces_of(engine, Engine.TENSOR, Engine.VECTOR)
    if engine is Engine.UNKNOWN:
        to_psum = core.placed(dst, "dst", ON_CHIP).buffer is Space.PSUM
        from_sbuf = core.placed(data, "data", ON_CHIP).buffer is Space.SBUF
        engine = Engine.TENSOR if to_psum and from_sbuf else Engine.VECTOR
    by_tensor_engine = engine is Engine.TENSOR
    data = core.operand(data, "data", SBUF if by_tensor_engine else ON_CHIP)
    most = PARTITIONS if by_tensor_engine else QUADRANT
    partitions, elements = extents(data)
    if max(partitions, elements) > most:
        core.refuse(
            Rule.TILE_SIZE, f"data is {data}; the {engine} engine takes at most {most} by {most}"
        )
    dst = core.sized(dst, "dst", (elements, partitions), PSUM if by_tensor_engine else ON_CHIP)
    is_product = by_tensor_engine and not core.generation.exact_transpose  # With the identity.
    core.typed(dst, "dst", [DType.FLOAT32 if is_product else data.dtype])
    values = core.floats(data) if is_product else core.rows(data)
    if is_product and not np.isfinite(values).all():
        core.refuse(
            Rule.RANGE,
            f"data holds NaN or infinity, which the tensor engine of {core.generation.name} "
            "spreads to other elements",
        )
    core.write_exactly(dst, values.T)


@instruction
def nc_stream_shuffle(core: Core, dst: Tensor, src: Tensor, shuffle_mask: list[int]) -> None:
    """Partition i of each quadrant of `dst` comes from partition mask[i] of that of `src`."""
    mask = integers(shuffle_mask, "shuffle_mask")
    if len(mask) != QUADRANT or not all(0 <= lane < QUADRANT or lane == _KEEP for lane in mask):
        core.refuse(
            Rule.ARGUMENTS,
            f"shuffle_mask is {list(mask)}; it must be {QUADRANT} numbers, "
            f"each below {QUADRANT} or else {_KEEP}",
        )
    dst, src = core.operand(dst, "dst"), core.operand(src, "src")
    core.typed(src, "src", [dst.dtype])
    partitions, elements = extents(dst)
    if extents(src)[1] != elements:
        core.refuse(Rule.SHAPES, f"dst is {dst} and src is {src}; their rows must be as long")
    lanes = np.resize(mask, partitions)
    moved = lanes != _KEEP
    sources = np.where(moved, np.arange(partitions) // QUADRANT * QUADRANT + lanes, 0)
    if sources.max() >= src.shape[0]:
        core.refuse(Rule.BOUNDS, f"the mask asks for partition {sources.max()} of {src}")
    values = core.rows(src)[sources]
    if moved.all():
        core.write_exactly(dst, values)
    else:
        core.write_where(dst, np.broadcast_to(moved[:, None], values.shape), values)
