"""Whether the tiles of a finished kernel fit on chip.

AWS's compiler places tiles, and reuses the room of those that are done with. So a tile counts from
the first instruction that touches it to the last, and takes its bytes in every partition. Gaps
between tiles are not modelled.
"""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush

from plait.nki_simulator._hardware import BANK_BYTES, PSUM_BANKS, Generation, Space
from plait.nki_simulator._memory import Lifetime
from plait.nki_simulator._rules import KernelError, Rule, Text


def sbuf_peak(tiles: list[Lifetime], generation: Generation, text: Text) -> int:
    """The most bytes of a partition that are live at once."""
    return _peak(
        [tile for tile in tiles if tile.space is Space.SBUF],
        lambda tile: tile.bytes,
        generation.sbuf_bytes,
        (Rule.SBUF_CAPACITY, "bytes of each SBUF partition"),
        text,
    )


def psum_peak(tiles: list[Lifetime], text: Text) -> int:
    """The most banks that are live at once."""
    return _peak(
        [tile for tile in tiles if tile.space is Space.PSUM],
        lambda tile: -(-tile.bytes // BANK_BYTES),
        PSUM_BANKS,
        (Rule.PSUM_CAPACITY, "PSUM banks"),
        text,
    )


def check_addresses(tiles: list[Lifetime], text: Text) -> None:
    """Refuses tiles that the kernel put in one place at one time."""
    for tile, others in _arrivals([tile for tile in tiles if tile.address]):
        for other in others.values():
            if _collide(tile, other):
                raise KernelError(
                    Rule.OVERLAP,
                    f"{tile.name} at {tile.address} overlaps {other.name} at {other.address} "
                    f"(line {other.line}), which is still live",
                    text,
                    tile.line,
                )


def _collide(a: Lifetime, b: Lifetime) -> bool:
    assert a.address and b.address
    partitions, offset = b.address[0] - a.address[0], b.address[1] - a.address[1]
    same_partitions = -b.partitions < partitions < a.partitions
    return a.space is b.space and same_partitions and -b.bytes < offset < a.bytes


def _arrivals(tiles: list[Lifetime]) -> Iterator[tuple[Lifetime, dict[int, Lifetime]]]:
    """Each tile as it is first used, with those that are live by then."""
    live: dict[int, Lifetime] = {}
    ends: list[tuple[int, int]] = []
    used = sorted((tile for tile in tiles if tile.first), key=lambda tile: tile.first)
    for number, tile in enumerate(used):
        while ends and ends[0][0] < tile.first:
            del live[heappop(ends)[1]]
        yield tile, live
        live[number] = tile
        heappush(ends, (tile.last, number))


def _peak(
    tiles: list[Lifetime],
    cost: Callable[[Lifetime], int],
    limit: int,
    about: tuple[Rule, str],
    text: Text,
) -> int:
    peak = 0
    for tile, others in _arrivals(tiles):
        peak = max(peak, cost(tile) + sum(map(cost, others.values())))
        if peak > limit:
            rule, unit = about
            live = sorted([tile, *others.values()], key=cost, reverse=True)
            largest = ", ".join(f"{t.name} ({cost(t)}, line {t.line})" for t in live[:4])
            raise KernelError(
                rule,
                f"with {tile.name}, {len(live)} live tiles take {peak} {unit}, of {limit}; "
                f"the largest are {largest}",
                text,
                tile.line,
            )
    return peak
