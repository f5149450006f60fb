"""A NeuronCore while it runs one kernel. Every operand is read and written through it.

So the rules that hold for all instructions are here: keywords, spaces, start partitions and
initialisation. It also keeps the accounts, of traffic and of which tiles are live.
"""

import inspect
from collections import Counter
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NoReturn, TypeVar

import numpy as np

from plait.nki_simulator._dtypes import STORED_AS, WIDE_INTEGERS, Array, DType, converted, widened
from plait.nki_simulator._hardware import (
    FREE_AXES,
    ON_CHIP,
    SBUF,
    Engine,
    Generation,
    Space,
    Spaces,
    start_partitions,
)
from plait.nki_simulator._memory import Iteration, Lifetime, Listed, Memory, Region
from plait.nki_simulator._rules import Rule, refusal
from plait.nki_simulator._scalar import Scalar, value_of
from plait.nki_simulator._tensor import Tensor, runs


@dataclass
class Launch:
    """What one call of a kernel did."""

    kernel: str
    reads: Counter[str] = field(default_factory=Counter)
    """Bytes of each HBM tensor, which is named by its parameter or variable."""
    writes: Counter[str] = field(default_factory=Counter)
    instructions: Counter[str] = field(default_factory=Counter)
    sbuf_bytes: int = 0
    """The most that was live in one partition."""
    psum_banks: int = 0

    @property
    def bytes_read(self) -> int:
        return self.reads.total()

    @property
    def bytes_written(self) -> int:
        return self.writes.total()


class Core:
    def __init__(self, generation: Generation, kernel: str) -> None:
        self.generation = generation
        self.launch = Launch(kernel)
        self.tiles: list[Lifetime] = []
        self.clock = 0
        self.instruction = ""
        self.iteration: Iteration | None = None
        self.row_sums: Array | None = None  # The scalar engine's accumulators, once reset.

    def begin(self, instruction: str) -> None:
        self.instruction = instruction
        self.clock += 1
        self.launch.instructions[instruction] += 1
        if self.iteration:
            self.iteration.trace.append(instruction)

    def refuse(self, rule: Rule, problem: str) -> NoReturn:
        raise refusal(rule, f"{self.instruction}: {problem}")

    # Operands.

    def placed(self, value: object, role: str, spaces: Spaces) -> Tensor:
        """`value`, which has to be a live tensor in one of `spaces`."""
        if not isinstance(value, Tensor):
            self.refuse(Rule.ARGUMENTS, f"{role} is {value!r}; it must be a tensor")
        memory = value.memory
        if memory.space not in spaces:
            allowed = " or ".join(space.value for space in spaces)
            self.refuse(Rule.SPACE, f"{role} is {value}; it must be in {allowed}")
        if memory.iteration and memory.iteration.over:
            self.refuse(
                Rule.LOOP,
                f"{role} is {value}, which an earlier pass of a loop made; "
                "allocate what outlives a pass before the loop",
            )
        return value

    def operand(self, value: object, role: str, spaces: Spaces = ON_CHIP) -> Tensor:
        """`value` as an instruction addresses it, with any run-time offset applied."""
        tensor = self.placed(value, role, spaces)
        if tensor.indirection:
            if tensor.indirection.each_row:
                self.refuse(Rule.VIEW, f"{role} has a vector_offset, which only dma_copy takes")
            tensor = self._moved(tensor, role)
        if tensor.memory.lifetime:
            self._check_addressable(tensor, tensor.memory.lifetime, role)
        return tensor

    def indices(self, tensor: Tensor, role: str) -> Array:
        """What the run-time offset of `tensor` holds now."""
        assert tensor.indirection
        index = tensor.indirection.index
        if isinstance(index, Scalar):
            return np.array([value_of(index, role)])
        tile = self.operand(index, f"the offset of {role}", SBUF)
        if tile.dtype not in WIDE_INTEGERS:
            self.refuse(Rule.TYPES, f"the offset of {role} is {tile}; it must be int32 or uint32")
        wanted = (tensor.shape[0] if tensor.indirection.each_row else 1, 1)
        if extents(tile) != wanted:
            self.refuse(Rule.SHAPES, f"the offset of {role} is {tile}; it must be {list(wanted)}")
        return self.read(tile).astype(np.int64).ravel()

    def _moved(self, tensor: Tensor, role: str) -> Tensor:
        assert tensor.indirection
        index, extent = int(self.indices(tensor, role)[0]), tensor.indirection.extent
        if not 0 <= index < extent:
            self.refuse(Rule.BOUNDS, f"the offset of {role} is {index}; it must lie in 0:{extent}")
        offset = tensor.offset + index * tensor.indirection.stride
        moved = replace(tensor, offset=offset, indirection=None)
        moved.check_reach()
        return moved

    def _check_addressable(self, tile: Tensor, lifetime: Lifetime, role: str) -> None:
        start = tile.offset // tile.memory.row + (lifetime.address[0] if lifetime.address else 0)
        if start and start not in (allowed := start_partitions(tile.shape[0])):
            self.refuse(
                Rule.START_PARTITION,
                f"{role} is {tile} from partition {start}; "
                f"that many partitions start at {' or '.join(map(str, allowed))}",
            )
        if tile.ndim > 1 + FREE_AXES:
            axes = len(runs(tile.shape[1:], tile.strides[1:]))
            if axes > FREE_AXES:
                self.refuse(
                    Rule.TILE_SIZE, f"{role} is {tile}, with {axes} free axes of {FREE_AXES}"
                )

    def alike(self, spaces: Spaces = ON_CHIP, **values: object) -> list[Tensor]:
        """Operands that have to agree in partitions and in elements per partition."""
        tiles = [self.operand(value, role, spaces) for role, value in values.items()]
        if len({extents(tile) for tile in tiles}) > 1:
            found = ", ".join(f"{role} is {t}" for role, t in zip(values, tiles, strict=True))
            self.refuse(
                Rule.SHAPES, f"{found}; they must agree in partitions and in elements per partition"
            )
        return tiles

    def sized(
        self, value: object, role: str, wanted: tuple[int, int], spaces: Spaces = ON_CHIP
    ) -> Tensor:
        """An operand that has to have so many partitions, and so many elements in each."""
        tile = self.operand(value, role, spaces)
        if extents(tile) != wanted:
            self.refuse(Rule.SHAPES, f"{role} is {tile}; it must be {list(wanted)}")
        return tile

    def typed(self, tile: Tensor, role: str, allowed: Collection[DType]) -> Tensor:
        if tile.dtype not in allowed:
            names = " or ".join(dtype for dtype in DType if dtype in allowed)
            self.refuse(Rule.TYPES, f"{role} is {tile}; it must be {names}")
        return tile

    def number(self, value: object, role: str) -> np.float32:
        if not isinstance(value, int | float):
            self.refuse(Rule.ARGUMENTS, f"{role} is {value!r}; it must be a constant number")
        return np.float32(value)

    def vector(
        self, value: object, role: str, data: Tensor, dtypes: Collection[DType] = (DType.FLOAT32,)
    ) -> Array:
        """A constant, or a value for each partition of `data`, as float32."""
        if not isinstance(value, Tensor):
            return np.asarray(self.number(value, role))
        tile = self.sized(value, role, (data.shape[0], 1))
        return self.floats(self.typed(tile, role, dtypes))

    def one_port(self, **tiles: Tensor) -> None:
        """PSUM can give an instruction only one stream of data."""
        if all(tile.buffer is Space.PSUM for tile in tiles.values()):
            self.refuse(Rule.SPACE, f"{' and '.join(tiles)} are both in psum; only one may be")

    def spaces_of(self, engine: object, *allowed: Engine) -> Spaces:
        """What `engine` can reach. It has to be one of those that have the instruction."""
        if engine is not Engine.UNKNOWN and not any(engine is other for other in allowed):
            self.refuse(Rule.ARGUMENTS, f"engine is {engine}; it must be {' or '.join(allowed)}")
        return SBUF if engine is Engine.GPSIMD else ON_CHIP

    # Data.

    def load(self, memory: Memory, region: Region, dtype: DType) -> Array:
        written = memory.written.of(region)
        if written is not True:
            self.refuse(Rule.UNINITIALISED, f"reads {unwritten(memory, region, written)}")
        self._account(memory, region, self.launch.reads)
        return region.take(memory.data).view(STORED_AS[dtype])

    def store(self, memory: Memory, region: Region, values: Array) -> None:
        if memory.is_input:
            self.refuse(
                Rule.OUTPUTS, f"writes to the argument {memory.name}; allocate a result instead"
            )
        region.put(memory.data, values.view(memory.data.dtype))
        memory.written.set(region, True)
        memory.summed.set(region, False)
        self._account(memory, region, self.launch.writes)

    def _account(self, memory: Memory, region: Region, traffic: Counter[str]) -> None:
        if lifetime := memory.lifetime:
            lifetime.first = lifetime.first or self.clock
            lifetime.last = self.clock
        else:
            traffic[memory.name] += region.size * memory.data.itemsize

    def read(self, tensor: Tensor) -> Array:
        return self.load(tensor.memory, tensor, tensor.dtype)

    def rows(self, tile: Tensor) -> Array:
        """A row for each partition."""
        return self.read(tile).reshape(tile.shape[0], -1)

    def floats(self, tile: Tensor) -> Array:
        return widened(self.rows(tile))

    def write_exactly(self, tensor: Tensor, values: Array) -> None:
        """`values` already have the type of `tensor`."""
        self._check_distinct(tensor)
        self.store(tensor.memory, tensor, values.reshape(tensor.shape))

    def write_where(self, tensor: Tensor, chosen: Array, values: Array) -> None:
        """Leaves the other elements as they are, with a value or without."""
        self._check_distinct(tensor)
        positions = tensor.positions().reshape(chosen.shape)
        self.store(tensor.memory, Listed(positions[chosen]), values[chosen])

    def write(self, tensor: Tensor, values: Array) -> None:
        self.write_exactly(tensor, converted(values, tensor.dtype))

    def _check_distinct(self, tensor: Tensor) -> None:
        if tensor.repeats and _overlaps_itself(tensor):
            self.refuse(Rule.OVERLAP, f"writes some elements of {tensor} twice")


def extents(tile: Tensor) -> tuple[int, int]:
    """Its partitions, and its elements in each."""
    return tile.shape[0], tile.size // tile.shape[0]


def unwritten(memory: Memory, region: Region, written: Array | bool) -> str:
    """Says which elements of `region` have no value."""
    if isinstance(written, bool):
        return f"{region.size} elements of {memory.name}, none of which was written"
    missing = np.argwhere(~written)
    return (
        f"{region.size} elements of {memory.name}, {len(missing)} of which were never written, "
        f"the first at {missing[0].tolist()}"
    )


def _overlaps_itself(tensor: Tensor) -> bool:
    span = 1
    for count, stride in sorted(runs(tensor.shape, tensor.strides), key=lambda run: abs(run[1])):
        if abs(stride) < span:
            return len(np.unique(tensor.positions())) < tensor.size
        span += (count - 1) * abs(stride)
    return False


RUNNING: ContextVar[Core | None] = ContextVar("core", default=None)


def running(name: str) -> Core:
    core = RUNNING.get()
    if core is None:
        raise refusal(Rule.PYTHON, f"{name} is used outside an @nki.jit function")
    return core


INSTRUCTIONS: dict[str, Callable[..., object]] = {}
Semantics = TypeVar("Semantics", bound=Callable[..., object])


def instruction(semantics: Semantics) -> Semantics:
    """Puts `semantics(core, ...)` in nki.isa, under its name and with its keywords."""
    name = semantics.__name__
    _, *parameters = inspect.signature(semantics).parameters.values()
    known = {parameter.name for parameter in parameters}
    needed = {parameter.name for parameter in parameters if parameter.default is parameter.empty}

    def issue(*positional: object, **arguments: object) -> object:
        core = running(f"nisa.{name}")
        core.begin(name)
        arguments.pop("name", None)
        if positional:
            core.refuse(
                Rule.ARGUMENTS, "an argument has no keyword; positions differ between NKI versions"
            )
        if not needed <= arguments.keys() <= known:
            wrong = [f"{key} is unknown" for key in arguments if key not in known]
            wrong += [f"{key} is missing" for key in sorted(needed - arguments.keys())]
            takes = ", ".join(parameter.name for parameter in parameters)
            core.refuse(Rule.ARGUMENTS, f"{' and '.join(wrong)}; it takes {takes}")
        return semantics(core, **arguments)

    INSTRUCTIONS[name] = issue
    return semantics
