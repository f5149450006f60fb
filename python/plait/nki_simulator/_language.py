"""The functions of nki.language: allocation, and the loop that runs on the device."""

from collections.abc import Callable
from math import prod

from plait.nki_simulator._core import Core, running
from plait.nki_simulator._dtypes import STORED_AS, DType, dtype_named
from plait.nki_simulator._hardware import BANK_BYTES, BANK_ELEMENTS, PARTITIONS, PSUM_BANKS, Space
from plait.nki_simulator._memory import Iteration, Lifetime, Memory
from plait.nki_simulator._rules import Rule, current_place, integer, integers, refusal
from plait.nki_simulator._scalar import Scalar, value_of
from plait.nki_simulator._tensor import Shape, Tensor, dense_strides


def ndarray(
    shape: Shape,
    dtype: DType,
    buffer: Space = Space.SBUF,
    name: str = "",
    address: tuple[int, int] | None = None,
) -> Tensor:
    core = running("nl.ndarray")
    text, line = current_place()
    name = text.variables.get(line) or name or f"the tensor of line {line}"
    shape, dtype = integers(shape, f"the shape of {name}"), dtype_named(dtype, name)
    if not isinstance(buffer, Space):
        spaces = ", ".join(f"nl.{space.value}" for space in Space)
        raise refusal(Rule.SPACE, f"the buffer of {name} is {buffer!r}; it must be {spaces}")
    if not shape or min(shape) < 1:
        raise refusal(Rule.SHAPES, f"{name} is {list(shape)}; it needs axes of positive sizes")
    if buffer is Space.PSUM and STORED_AS[dtype].itemsize < 4 and not core.generation.narrow_psum:
        raise refusal(
            Rule.TYPES,
            f"{name} is {dtype} in psum; on {core.generation.name} its elements have 32 bits",
        )
    lifetime = None
    if buffer in (Space.SBUF, Space.PSUM):
        row_bytes = prod(shape[1:]) * STORED_AS[dtype].itemsize
        lifetime = Lifetime(name, line, buffer, shape[0], row_bytes, address)
        _check_tile(core, lifetime, shape)
        core.tiles.append(lifetime)
    elif address is not None:
        raise refusal(Rule.ARGUMENTS, f"{name} is in HBM; only a tile takes an address")
    memory = Memory(name, shape, dtype, buffer)
    memory.lifetime, memory.iteration = lifetime, core.iteration
    return Tensor(memory, dtype, shape, dense_strides(shape))


def _check_tile(core: Core, tile: Lifetime, shape: Shape) -> None:
    """Whether it could lie on chip with nothing else there."""
    found = f"{tile.name} is {list(shape)} in {tile.space.value}"
    if len(shape) < 2:
        raise refusal(Rule.SHAPES, f"{found}; a tile has a partition axis and at least one more")
    partition, offset = integers(tile.address or (0, 0), "the address")
    if tile.address:
        found += f" at {tile.address}"
    if partition < 0 or partition + tile.partitions > PARTITIONS:
        raise refusal(Rule.PARTITIONS, f"{found}; there are {PARTITIONS} partitions")
    generation = core.generation
    rule, room = Rule.SBUF_CAPACITY, generation.sbuf_bytes
    if tile.space is Space.PSUM:
        rule, room = Rule.PSUM_CAPACITY, PSUM_BANKS * BANK_BYTES
        if generation.tile_banks == 1 and prod(shape[1:]) > BANK_ELEMENTS:
            raise refusal(
                Rule.TILE_SIZE,
                f"{found}; on {generation.name} a PSUM tile has at most {BANK_ELEMENTS} "
                "elements in each partition",
            )
    if offset < 0 or offset + tile.bytes > room:
        raise refusal(rule, f"{found}, {tile.bytes} bytes in each partition, which holds {room}")


def fori_loop(
    lower: int | Scalar, upper: int | Scalar, body_fun: Callable[[Scalar], object], step: int = 1
) -> None:
    """The device repeats one trace of the body, so every pass must issue the same instructions."""
    core = running("nl.fori_loop")
    if isinstance(step, Scalar) or integer(step, "step") < 1:
        raise refusal(Rule.LOOP, f"step is {step}; it must be a positive constant")
    outer, trace = core.iteration, None
    for index in range(value_of(lower, "lower"), value_of(upper, "upper"), step):
        core.iteration = iteration = Iteration()
        if body_fun(Scalar(index)) is not None:
            raise refusal(Rule.LOOP, "the body returns a value; carry state in tiles instead")
        iteration.over = True
        if trace is not None and iteration.trace != trace:
            raise refusal(
                Rule.LOOP,
                f"the pass at {index} issues other instructions than the first; "
                "the body is traced once, so it cannot depend on Python state that it changes",
            )
        trace = iteration.trace
    core.iteration = outer
