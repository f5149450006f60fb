"""Arithmetic, elementary functions, activations and conversions."""

import torch
from torch.nn import functional

from bench.speed.aten.case import Case, Cases, bools, floats, integers


def cases(scale: int) -> Cases:
    for size, rows in {"64kB": 16, "1MB": 256, "16MB": 4096, "40MB": 10000}.items():
        x = floats(scale * rows, 1024)
        yield f"add-{size}", Case(torch.add, x, x)
    small = floats(scale * 16, 1024)
    yield "add-dynamic-64kB", Case(torch.add, small, small, dynamic=True)
    yield "swiglu-64kB", Case(lambda a, b: functional.silu(a) * b, small, small)

    rows = scale * 1024
    x, positive = floats(rows, 1024), floats(rows, 1024, low=0.1, high=4)
    yield "add-transposed-4MB", Case(torch.add, x, floats(1024, rows).then(torch.t))
    yield "add-expanded-4MB", Case(torch.add, x, floats(1024).then(lambda v: v.expand(rows, -1)))
    half = floats(rows, 2048).then(lambda x: x[:, :1024])
    yield "relu-sliced-8MB", Case(torch.relu, half)
    yield "relu-sliced-dynamic-8MB", Case(torch.relu, half, dynamic=True)
    yield "relu-stepped-4MB", Case(torch.relu, x.then(lambda x: x[:, ::2]))
    yield "mul-column-dynamic-4MB", Case(torch.mul, x, floats(rows, 1), dynamic=True)
    yield "where-4MB", Case(torch.where, bools(rows, 1024), x, x)
    yield "compare-4MB", Case(lambda x: (x > 0.1) & (x < 0.5), x)

    for function in (torch.exp, torch.tanh, torch.log1p, torch.lgamma, functional.gelu):
        yield f"{function.__name__}-4MB", Case(function, positive)
    yield "softplus-4MB", Case(functional.softplus, x)
    yield "pow-4MB", Case(torch.pow, positive, x)
    yield "atan2-4MB", Case(torch.atan2, x, x)
    yield "floor-divide-4MB", Case(torch.floor_divide, x, positive)
    yield "sin-f64-8MB", Case(torch.sin, x.to(torch.float64))
    yield "silu-bf16-2MB", Case(functional.silu, x.to(torch.bfloat16))
    yield "mul-f16-2MB", Case(torch.mul, x.to(torch.float16), x.to(torch.float16))

    numbers = integers(rows, 1024, least=1, below=1000)
    octets = integers(rows, 1024, below=256).to(torch.uint8)
    yield "remainder-i64-8MB", Case(torch.remainder, numbers, numbers)
    yield "xor-u8-1MB", Case(torch.bitwise_xor, octets, octets)
    yield "cast-f32-bf16-4MB", Case(lambda x: x.bfloat16(), x)
    yield "cast-f32-u8-4MB", Case(lambda x: (x * 60).byte(), positive)
