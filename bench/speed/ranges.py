"""What attention saves on keys that a mask hides, and on the unused rows of a cache."""

import argparse
import io
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
import torch

import plait
from bench.speed import pairs
from plait._timing import interleave

HEADS, WIDTH, TOKENS = 4, 64, 4096
USED, CAPACITIES = 200, (8192, 256)

Run = Callable[[], object]


def _heads(length: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((1, HEADS, length, WIDTH), np.float32)


def _operator(body: str, more_inputs: str = "") -> bytes:
    queries, keys = (f"float[1, {HEADS}, {length}, {WIDTH}]" for length in "nm")
    text = f"""<ir_version: 10, opset_import: ["": 24]>
        main ({queries} q, {keys} k, {keys} v {more_inputs}) => ({queries} y) {{ y = {body} }}"""
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def _as_operator(is_causal: bool) -> bytes:
    return _operator(f"Attention<is_causal = {int(is_causal)}>(q, k, v)")


class _Attention(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, is_causal: bool) -> None:
        super().__init__()
        self.is_causal = is_causal

    def forward(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=self.is_causal)


def _as_exported(is_causal: bool) -> bytes:
    """PyTorch writes the mask as a matrix of zeros and minus infinity, to add."""
    file, names = io.BytesIO(), ["q", "k", "v"]
    torch.onnx.export(
        _Attention(is_causal).eval(),
        tuple(torch.from_numpy(_heads(8, seed)) for seed in range(3)),
        file,
        input_names=names,
        dynamic_axes={name: {2: "n"} for name in names},
        dynamo=False,
    )
    return file.getvalue()


def _checked(run: Callable[[], dict[str, np.ndarray]], expected: torch.Tensor) -> Run:
    (result,) = run().values()
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)
    return run


def _prefill(model: Callable[[bool], bytes], threads: int, is_causal: bool) -> Run:
    feeds = {name: _heads(TOKENS, seed) for seed, name in enumerate("qkv")}
    program = plait.compile(model(is_causal), threads=threads)
    expected = _Attention(is_causal)(*map(torch.from_numpy, feeds.values()))
    return _checked(partial(program.run, feeds), expected)


def _step(threads: int, capacity: int) -> Run:
    feeds = {"q": _heads(1, 0), "k": _heads(capacity, 1), "v": _heads(capacity, 2)}
    model = _operator("Attention(q, k, v, , , , used)", ", int64[1] used")
    program = plait.compile(model, threads=threads)
    expected = _Attention(False)(*(torch.from_numpy(x[:, :, :USED]) for x in feeds.values()))
    return _checked(partial(program.run, feeds | {"used": np.array([USED])}), expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15, help="turns for each side (15)")
    options = parser.parse_args()
    causal = f"Causal over unmasked, {TOKENS:,} tokens"
    cases: dict[str, tuple[Callable[..., Run], tuple[int, int]]] = {
        f"{causal}, as one operator": (partial(_prefill, _as_operator), (True, False)),
        f"{causal}, as exported": (partial(_prefill, _as_exported), (True, False)),
        "A step on {} rows of {:,}, over one of {}".format(USED, *CAPACITIES): (_step, CAPACITIES),
    }
    print("| Case | Compared with, ms | The case, ms | Ratio | Range |\n" + "|---" * 5 + "|")
    for name, (prepare, settings) in cases.items():
        runs = [prepare(options.threads, setting) for setting in settings]
        other, base = interleave(runs, options.rounds)
        print(pairs.row(name, base, other, unit=1e-3, digits=3), flush=True)


if __name__ == "__main__":
    main()
