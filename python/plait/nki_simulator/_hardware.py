"""The memories, engines and limits of a NeuronCore, by generation."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

PARTITIONS = 128
QUADRANT = 32  # Partitions that the vector engine can move data between.
FREE_AXES = 3  # Of one operand of one instruction.
PSUM_BANKS = 8
BANK_BYTES = 2048  # In each partition.
BANK_ELEMENTS = 512
STATIONARY_COLUMNS = 128
STATISTICS_ELEMENTS = 512


@dataclass(frozen=True)
class Generation:
    name: str
    sbuf_bytes: int  # Of each partition, less what the runtime keeps.
    tile_banks: int = 1  # How many banks one PSUM tile, and so one matmul, may span.
    constant_bias: bool = True
    exact_transpose: bool = True  # Whether NaN and infinity survive the tensor engine.
    narrow_psum: bool = True  # Whether PSUM holds types of less than 32 bits.
    bfloat16_sums: bool = False
    adds_onto_copies: bool = False  # Whether a matmul may add to what another engine put in PSUM.


GENERATIONS = {
    generation.name: generation
    for generation in (
        Generation("trn1", 180_224, constant_bias=False, exact_transpose=False, narrow_psum=False),
        Generation("trn2", 212_984),
        Generation("trn3", 245_752, PSUM_BANKS, bfloat16_sums=True, adds_onto_copies=True),
    )
}


class Space(Enum):
    SBUF = "sbuf"
    PSUM = "psum"
    SHARED_HBM = "shared_hbm"
    PRIVATE_HBM = "private_hbm"


Spaces = tuple[Space, ...]
SBUF: Spaces = (Space.SBUF,)
PSUM: Spaces = (Space.PSUM,)
ON_CHIP: Spaces = SBUF + PSUM
HBM_OR_SBUF: Spaces = (Space.SHARED_HBM, Space.PRIVATE_HBM, Space.SBUF)


class Engine(StrEnum):
    UNKNOWN = auto()  # AWS's compiler chooses.
    TENSOR = auto()
    VECTOR = auto()
    SCALAR = auto()
    GPSIMD = auto()
    DMA = auto()
    SYNC = auto()


class ReduceCommand(StrEnum):
    IDLE = auto()
    RESET = auto()
    REDUCE = auto()
    RESET_REDUCE = auto()


class OutOfBounds(StrEnum):
    ERROR = auto()
    SKIP = auto()


class DescriptorMode(StrEnum):
    UNKNOWN = auto()
    SWDGE = auto()
    HWDGE = auto()
    NONE = auto()


def start_partitions(count: int) -> range:
    """Where an operand that covers `count` partitions may begin."""
    step = QUADRANT if count <= QUADRANT else 2 * QUADRANT if count <= 2 * QUADRANT else PARTITIONS
    return range(0, PARTITIONS, step)
