"""Holding a compiled function against PyTorch's eager mode."""

import torch
from torch.utils._pytree import tree_leaves

TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def compiled(function, dynamic=None, **options):
    return torch.compile(
        function, backend="plait", fullgraph=True, dynamic=dynamic, options=options
    )


def assert_same(found, expected):
    """In type, shape and value."""
    pairs = zip(tree_leaves(found), tree_leaves(expected), strict=True)
    for position, (ours, theirs) in enumerate(pairs):
        tolerance = TOLERANCES.get(getattr(theirs, "dtype", None), 0)
        torch.testing.assert_close(
            ours,
            theirs,
            rtol=tolerance,
            atol=tolerance,
            equal_nan=True,
            msg=lambda text, position=position: f"result {position}: {text}",
        )


def check(function, *calls, dynamic=None, **options):
    """Each call is a tuple of arguments. Returns the results of the last."""
    ours = compiled(function, dynamic, **options)
    for arguments in calls:
        found = ours(*arguments)
        assert_same(found, function(*arguments))
    return found
