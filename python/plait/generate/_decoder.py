"""A compiled decoder: from a sequence of tokens to the logits of the next.

It knows a model only by the names, types and shapes of its inputs and outputs.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

import plait
from plait._options import Keywords
from plait._tensors import Array, TensorInfo, list_names, quote
from plait.errors import ModelError, UnsupportedError
from plait.generate._cache import Cache, Slot
from plait.generate._layout import Layout

# A long prompt is read in pieces of this many tokens, which bounds the memory for activations.
PIECE = 512
# Of a merged decoder, which has one graph to start a sequence and another to go on with it.
_BRANCH = "use_cache_branch"

# By their usual names, the inputs that follow from the new tokens and the count of those before.
_FEEDS: dict[str, Callable[[list[int], int], Any]] = {
    "input_ids": lambda new, past: new,
    "attention_mask": lambda new, past: np.ones(past + len(new), np.int8),
    "position_ids": lambda new, past: np.arange(past, past + len(new)),
    "cache_position": lambda new, past: np.arange(past, past + len(new)),
    "num_logits_to_keep": lambda new, past: 1,
    "logits_to_keep": lambda new, past: 1,
}


class _Step:
    """One graph, compiled for a batch of one and for only the last position's logits."""

    def __init__(
        self, graph: plait.Graph, file: Path, layout: Layout, target: str, options: Keywords
    ) -> None:
        self._title = quote(str(file))
        self._logits = layout.name_of("logits")
        feeds = {layout.name_of(usual): feed for usual, feed in _FEEDS.items()}
        outputs = {tensor.name for tensor in graph.outputs}
        inputs = graph.inputs
        self._fed = [(tensor, feeds[tensor.name]) for tensor in inputs if tensor.name in feeds]
        carried = [tensor for tensor in inputs if tensor.name not in feeds]
        ids = layout.name_of("input_ids")
        if self._logits not in outputs or ids not in (tensor.name for tensor in inputs):
            raise ModelError(
                f"{self._title} is no ONNX decoder: that takes {quote(ids)} and gives "
                f"{quote(self._logits)}, and this goes from {list_names(inputs[:4])} to "
                f"{list_names(graph.outputs[:4])}. Export the model for text generation"
            )
        if unknown := [t for t in carried if layout.successor_of(t.name) not in outputs - {t.name}]:
            raise UnsupportedError(
                f"{self._title} has inputs that are neither state nor made from tokens: "
                f"{list_names(unknown[:4])}; those are {', '.join(feeds)}"
            )
        self._pins = {
            tensor.shape[0]: 1
            for tensor in inputs
            if tensor.shape and len(tensor.shape) > 1 and isinstance(tensor.shape[0], str)
        } | dict(options.get("dims") or {})
        self.token_count = _token_count(inputs, layout, self._pins)
        slots = [self._slot(tensor, layout) for tensor in carried]
        is_narrow = options.get("precision") in ("f16", "bf16")
        self.narrowed = [*options.get("narrowed", ()), *(_wide_rows(slots) if is_narrow else ())]
        names = outputs | {tensor.name for tensor in inputs}
        own: Keywords = {
            "dims": self._pins,
            "last_row_only": [self._logits],
            "narrowed": sorted(names.intersection(self.narrowed)),
        }
        self.program = plait.compile(graph, target, **options | own)
        dtypes = {tensor.name: tensor.dtype for tensor in self.program.inputs}
        self.slots = [replace(slot, dtype=dtypes[slot.name]) for slot in slots]
        [shape] = (tensor.shape for tensor in self.program.outputs if tensor.name == self._logits)
        self.vocabulary = shape[-1] if shape and isinstance(shape[-1], int) else 2**31

    def _slot(self, tensor: TensorInfo, layout: Layout) -> Slot:
        """The first open axis after the batch counts tokens, and a further one is a head's size."""
        shape = [self._pins.get(n, n) if isinstance(n, str) else n for n in tensor.shape or ()]
        axis = next((n for n, size in enumerate(shape) if isinstance(size, str)), None)
        if axis is not None:
            shape[axis] = layout.windows.get(tensor.name, 0)
        if shape and isinstance(shape[-1], str) and layout.head_size:
            self._pins[shape[-1]] = layout.head_size
            shape[-1] = layout.head_size
        sizes = tuple(size for size in shape if isinstance(size, int))
        if tensor.shape is None or len(sizes) < len(shape):
            raise UnsupportedError(
                f"{self._title} leaves the shape of {quote(tensor.name)} open, as {tensor.shape}; "
                "pin all but its length with `dims=`"
            )
        is_window = tensor.name in layout.windows
        is_shared = is_window or (layout.shares_buffers and axis is not None)
        successor = layout.successor_of(tensor.name)
        return Slot(
            tensor.name, successor, tensor.dtype, sizes, None if is_window else axis, is_shared
        )

    def run(self, new: list[int], cache: Cache) -> Array:
        inputs = {t.name: _shaped(feed(new, cache.length), t) for t, feed in self._fed}
        outputs = cache.run(self.program, inputs) if self.slots else self.program.run(inputs)
        cache.advance(outputs, len(new))
        return np.asarray(outputs[self._logits], np.float32).reshape(-1)


def _token_count(inputs: Sequence[TensorInfo], layout: Layout, pins: dict[str, int]) -> str | None:
    """The name of the open size that counts the new tokens, unless it stands for more than that."""
    by_token = [layout.name_of(name) for name in ("input_ids", "position_ids", "cache_position")]
    [ids] = (tensor for tensor in inputs if tensor.name == by_token[0])
    size = ids.shape[-1] if ids.shape else None
    is_shared = any(size in (t.shape or ()) for t in inputs if t.name not in by_token)
    return size if isinstance(size, str) and not is_shared and size not in pins else None


def _wide_rows(slots: list[Slot]) -> Iterator[str]:
    """The names of keys and values in f32. Rounding a recurrent state would add up its errors."""
    for slot in slots:
        if slot.dtype == np.float32 and (slot.axis is not None or slot.is_shared):
            yield from (slot.name, slot.successor)


def _shaped(values: Any, tensor: TensorInfo) -> Array:
    """A row, repeated along the input's other axes: some models take each position three times."""
    row = np.asarray(values, tensor.dtype)
    declared = (1, "length") if tensor.shape is None else tensor.shape
    outer = [size if isinstance(size, int) else 1 for size in declared[:-1]]
    return np.full([*outer, row.size], row) if declared else row


class Decoder:
    """Keeps the cache of the last sequence, and reads of the next only what it does not share."""

    def __init__(self, layout: Layout, target: str, **options: Unpack[Keywords]) -> None:
        if options.get("cache") is None:
            options["cache"] = True  # Choosing a branch would count as giving weights in memory.
        *starts, going_on = (
            (graph, file)
            for file in layout.files
            for graph in _branches(plait.with_weights(file, {}))
        )
        last = _Step(*going_on, layout, target, options)
        options["narrowed"] = last.narrowed
        self._steps = [*(_Step(*start, layout, target, options) for start in starts), last]
        # Knowing that there is one query, a CPU's threads can share a head's keys.
        self._single: _Step | None = None
        if target.startswith("cpu") and last.slots and (count := last.token_count):
            options["dims"] = {**(options.get("dims") or {}), count: 1}
            self._single = _Step(*going_on, layout, target, options)
        self._cache = Cache(self._steps[-1].slots, target, layout.context)
        self.vocabulary = self._steps[0].vocabulary
        self._tokens: list[int] = []
        self._lock = threading.Lock()

    @property
    def programs(self) -> list[plait.Program]:
        return [step.program for step in (*self._steps, self._single) if step]

    def logits(self, tokens: list[int]) -> Array:
        with self._lock:
            # If this is interrupted, the cache may be partly written, and is not used again.
            held, self._tokens = self._tokens, []
            if not held:
                self._cache.clear()
            self._cache.rewind(self._worth_keeping(_common(held, tokens[:-1]), len(tokens)))
            self._cache.reserve(len(tokens))
            while (past := self._cache.length) < len(tokens):
                new = tokens[past : past + self._most_new(past, tokens)]
                step = self._steps[-1 if past else 0]
                if self._single and past and len(new) == 1:
                    step = self._single
                logits = step.run(new, self._cache)
            self._tokens = list(tokens)
            return logits

    def _worth_keeping(self, common: int, length: int) -> int:
        """A token read by itself takes about as long as eight in a prompt."""
        is_too_slow = len(self._steps) > 1 and length - common > max(length // 8, 1)
        return 0 if is_too_slow or not self._steps[-1].slots else common

    def _most_new(self, past: int, tokens: list[int]) -> int:
        """Of two graphs, the second may have been traced for a single token."""
        if len(self._steps) == 1 and self._steps[0].slots:
            return PIECE
        return 1 if past else len(tokens)


def _branches(graph: plait.Graph) -> list[plait.Graph]:
    for tensor in graph.inputs:
        if tensor.name == _BRANCH:
            flags = (_shaped(flag, tensor) for flag in (False, True))
            return [plait.with_weights(graph, {_BRANCH: flag}) for flag in flags]
    return [graph]


def _common(first: list[int], second: list[int]) -> int:
    """The length of the beginning that they share."""
    if first == second:
        return len(first)
    pairs = enumerate(zip(first, second, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(first), len(second)))
