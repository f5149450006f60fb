"""PyTorch's operators under `torch.compile`, on tensors from 64 kB to tens of MB.

Each module's `cases(scale)` gives them by name. `scale` multiplies one size of each, so that its
job grows about as much. A name's size is that of the case's largest tensor.
"""

from bench.speed.aten import elementwise, indexing, layers, movement, mutations, reductions
from bench.speed.aten.case import Case

_MODULES = (elementwise, reductions, movement, indexing, layers, mutations)


def cases(scale: int = 1) -> dict[str, Case]:
    return {name: case for module in _MODULES for name, case in module.cases(scale)}
