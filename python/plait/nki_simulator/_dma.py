"""The instructions that reach HBM."""

from dataclasses import replace

import numpy as np

from plait.nki_simulator._core import Core, instruction
from plait.nki_simulator._dtypes import Array, converted
from plait.nki_simulator._hardware import HBM_OR_SBUF, SBUF, DescriptorMode, Engine, OutOfBounds
from plait.nki_simulator._memory import Listed
from plait.nki_simulator._rules import Rule, integers
from plait.nki_simulator._tensor import Tensor

_TRANSPOSES = {2: (1, 0), 3: (2, 1, 0), 4: (3, 1, 2, 0)}


def _check_options(core: Core, dge_mode: object, oob_mode: object) -> None:
    if not isinstance(dge_mode, DescriptorMode) or not isinstance(oob_mode, OutOfBounds):
        core.refuse(
            Rule.ARGUMENTS,
            f"the modes are {dge_mode} and {oob_mode}; they must be of nisa.dge_mode and oob_mode",
        )


def _positions(core: Core, tensor: Tensor, role: str, skip: bool) -> tuple[Array, Array]:
    """Where the elements of `tensor` lie, in order, and which of them are in range."""
    indirection = tensor.indirection
    if indirection is None:
        return core.operand(tensor, role, HBM_OR_SBUF).positions().ravel(), np.array(True)
    indices = core.indices(tensor, role)[:, None]
    row = replace(tensor, shape=(1, *tensor.shape[1:])) if indirection.each_row else tensor
    positions = indices * indirection.stride + row.positions().ravel()
    inside = (indices >= 0) & (indices < indirection.extent)
    inside &= ((positions >= 0) & (positions < tensor.memory.size)).all(axis=1, keepdims=True)
    if not skip and not inside.all():
        at = int(np.argmin(inside))
        core.refuse(
            Rule.BOUNDS,
            f"offset {at} of {role} is {indices[at, 0]}, which takes the pattern outside the "
            f"{indirection.extent} rows of {tensor.memory.name}",
        )
    return positions.ravel(), np.broadcast_to(inside, positions.shape).ravel()


def _copy_indirectly(core: Core, dst: Tensor, src: Tensor, skip: bool) -> None:
    if dst.indirection and src.indirection:
        core.refuse(Rule.VIEW, "dst and src both have run-time offsets; only one may")
    sources, readable = _positions(core, src, "src", skip)
    targets, writable = _positions(core, dst, "dst", skip)
    moved = readable & writable
    sources, targets = sources[moved], targets[moved]
    if (dst.indirection or dst.repeats) and len(np.unique(targets)) < len(targets):
        core.refuse(Rule.OVERLAP, f"writes some elements of {dst} twice; indices must be unique")
    if moved.any():
        values = core.load(src.memory, Listed(sources), src.dtype)
        same = dst.dtype is src.dtype
        core.store(dst.memory, Listed(targets), values if same else converted(values, dst.dtype))


@instruction
def dma_copy(
    core: Core,
    dst: Tensor,
    src: Tensor,
    oob_mode: OutOfBounds = OutOfBounds.ERROR,
    dge_mode: DescriptorMode = DescriptorMode.UNKNOWN,
    engine: Engine = Engine.UNKNOWN,
    priority: int | None = None,
) -> None:
    _check_options(core, dge_mode, oob_mode)
    core.spaces_of(engine, Engine.SYNC, Engine.SCALAR)
    dst, src = core.placed(dst, "dst", HBM_OR_SBUF), core.placed(src, "src", HBM_OR_SBUF)
    if dst.size != src.size:
        core.refuse(Rule.SHAPES, f"dst is {dst} and src is {src}; their sizes must be equal")
    skip = oob_mode is OutOfBounds.SKIP
    if any(t.indirection and (skip or t.indirection.each_row) for t in (dst, src)):
        _copy_indirectly(core, dst, src, skip)
        return
    dst, src = core.operand(dst, "dst", HBM_OR_SBUF), core.operand(src, "src", HBM_OR_SBUF)
    write = core.write_exactly if dst.dtype is src.dtype else core.write
    write(dst, core.read(src))


@instruction
def dma_transpose(
    core: Core,
    dst: Tensor,
    src: Tensor,
    axes: tuple[int, ...] | None = None,
    oob_mode: OutOfBounds = OutOfBounds.ERROR,
    dge_mode: DescriptorMode = DescriptorMode.UNKNOWN,
    priority: int | None = None,
) -> None:
    _check_options(core, dge_mode, oob_mode)
    dst, src = core.operand(dst, "dst", SBUF), core.operand(src, "src", HBM_OR_SBUF)
    core.typed(dst, "dst", [src.dtype])
    order = _TRANSPOSES.get(src.ndim)
    if order is None or (axes is not None and integers(axes, "axes") != order):
        allowed = ", ".join(map(str, _TRANSPOSES.values()))
        core.refuse(Rule.ARGUMENTS, f"axes is {axes} for {src}; by rank, it must be {allowed}")
    wanted = tuple(src.shape[axis] for axis in order)
    if dst.shape != wanted:
        core.refuse(Rule.SHAPES, f"dst is {dst}; it must be {list(wanted)}")
    core.write_exactly(dst, core.read(src).transpose(order))
