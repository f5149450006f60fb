"""Single operators and small layers, at many sizes, types and axes.

Each module's `cases(scale)` gives them by name. `scale` multiplies one size of each, so that its
job grows about as much. Names that start with "r2-" put weak spots of the others, the broad cases,
at ordinary sizes and among the layers that usually surround them. Those that start with "further-"
were written after the tuning.
"""

from bench.speed.operators import (
    attention,
    convolutions,
    copies,
    further,
    indexing,
    loops,
    maps,
    pools,
    products,
    resampling,
    signals,
)
from bench.speed.operators.expressions import Outputs

_MODULES = (
    attention,
    signals,
    loops,
    indexing,
    resampling,
    convolutions,
    pools,
    products,
    maps,
    copies,
    further,
)


def cases(scale: int = 1) -> dict[str, Outputs]:
    return {name: outputs for module in _MODULES for name, outputs in module.cases(scale)}


def is_broad(name: str) -> bool:
    return not name.startswith(("r2-", further.PREFIX))
