"""Knowing, on every call and at almost no cost, whether a weight has changed.

A tensor's version counter misses writes through `.data` and in inference mode. So its storage is
marked as copy-on-write instead, with nothing to share it with. Whatever asks PyTorch for a
pointer to write through clears that mark, and copies nothing. Only then are the bytes hashed.
"""

import hashlib
import itertools
import threading
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

import torch

from plait.torch._memory import host_array


@dataclass(frozen=True, eq=False)
class Contents:
    """Stands for what a storage holds. It dies with the storage, or when a change is seen."""

    digest: bytes
    serial: int = field(default_factory=itertools.count().__next__)


_contents: WeakKeyDictionary[torch.UntypedStorage, Contents] = WeakKeyDictionary()
# Where moved storages were. A pointer that was taken earlier must not dangle.
_vacated: WeakKeyDictionary[torch.UntypedStorage, torch.UntypedStorage] = WeakKeyDictionary()
_unwatchable: WeakKeyDictionary[torch.UntypedStorage, None] = WeakKeyDictionary()
_marking = threading.Lock()


def contents_of(tensor: torch.Tensor) -> Contents | None:
    """The same object for as long as the bytes are the same; None if they could change unseen."""
    storage = tensor.untyped_storage()
    with _marking:
        known = _contents.get(storage)
        if known is not None and torch._C._is_cow_tensor(tensor):
            return known
        if storage in _unwatchable:
            return None
        _contents.pop(storage, None)
        if _is_private(storage) or _move_from_file(storage):
            digest = hashlib.sha256(host_array(_bytes_of(storage).cpu()).data).digest()
            if _mark(tensor):
                _contents[storage] = known if known and known.digest == digest else Contents(digest)
                return _contents[storage]
        _unwatchable[storage] = None
        return None


def _bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _is_private(storage: torch.UntypedStorage) -> bool:
    """PyTorch fixes the size of a storage that it borrows, or that it lends to NumPy."""
    return bool(storage.resizable())


def _mark(tensor: torch.Tensor) -> bool:
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:  # The memory is shared with other processes, or is not PyTorch's own.
        return False
    return True


def _move_from_file(storage: torch.UntypedStorage) -> bool:
    """Weights from safetensors lie in a private mapping of the file, which cannot be marked."""
    if storage.device.type != "cpu" or not hasattr(storage, "_swap_data_ptr_"):
        return False
    if not _is_in_private_file(torch._C._data_address(_bytes_of(storage))):
        return False
    other = storage.clone()
    storage._swap_data_ptr_(other)
    _vacated[storage] = other
    return True


def _is_in_private_file(address: int) -> bool:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, _, _, inode, *_ = line.split()
        first, end = (int(bound, 16) for bound in span.split(b"-"))
        if first <= address < end:
            return permissions.endswith(b"p") and inode != b"0"
    return False
