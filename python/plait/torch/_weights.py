"""Knowing, on every call, whether a weight has changed.

PyTorch cannot say. Its version counters miss writes through `.data` and in inference mode, and it
hears nothing of those through a pointer that it once gave out. So the memory itself is watched.
"""

import itertools
import threading
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import torch

from plait._native import Watch
from plait.torch._memory import span_of


@dataclass(eq=False)
class Contents:
    """Stands for what a weight holds. It dies with the storage, or when a change is seen."""

    watch: Watch | None  # None if the user has promised that there is no change.
    serial: int = field(default_factory=itertools.count().__next__)


@dataclass
class _Storage:
    address: int
    size: int
    # By whether the weight is frozen, its type, offset, shape and strides.
    weights: dict[tuple[object, ...], Contents] = field(default_factory=dict)


_storages: WeakKeyDictionary[torch.UntypedStorage, _Storage] = WeakKeyDictionary()
_renewing = threading.Lock()


def contents_of(weight: torch.Tensor, is_frozen: bool) -> Contents | None:
    """The same object for as long as the elements are the same; None if that cannot be known."""
    if not (weight.is_cpu or is_frozen):
        return None
    storage = weight.untyped_storage()
    address, size = torch._C._data_address(weight), storage.nbytes()
    if address == 0:
        return None
    known = _storages.get(storage)
    if known is None or known.address != address or known.size != size:
        known = _storages[storage] = _Storage(address, size)
    view = (is_frozen, weight.dtype, weight.storage_offset(), weight.shape, weight.stride())
    contents = known.weights.get(view)
    if contents is not None and (contents.watch is None or contents.watch.is_untouched()):
        return contents
    if is_frozen:
        return known.weights.setdefault(view, Contents(None))
    first, end = span_of(weight)
    if end > size:
        return None
    with _renewing:
        watch = Watch(address + first, end - first, weight.is_pinned())
        contents = known.weights.get(view)
        if contents and contents.watch and contents.watch.digest() == watch.digest():
            contents.watch = watch
        else:
            contents = known.weights[view] = Contents(watch)
        return contents
