"""Tables that time plait against itself, in two settings."""

import statistics
from collections.abc import Sequence


def row(name: str, base: Sequence[float], other: Sequence[float], unit: float, digits: int) -> str:
    """Each side's median in `unit` seconds, and the other's time over the base's in each round."""
    ratios = [b / a for a, b in zip(base, other, strict=True)]
    times = " | ".join(f"{statistics.median(side) / unit:.{digits}f}" for side in (base, other))
    spread = f"{min(ratios):.2f}-{max(ratios):.2f}"
    return f"| {name} | {times} | {statistics.median(ratios):.2f} | {spread} |"
