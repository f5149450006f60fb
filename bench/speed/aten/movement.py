"""Operators that only move elements."""

import torch
from torch.nn import functional

from bench.speed.aten.case import Case, Cases, floats, integers


def cases(scale: int) -> Cases:
    rows = scale * 1024
    x, image = floats(rows, 1024), floats(scale, 64, 128, 128)
    photo = integers(rows, 1024, 3, below=256).to(torch.uint8)
    yield "clone-4MB", Case(torch.clone, x)
    yield "transpose-4MB", Case(lambda x: x.t().contiguous(), x)
    yield "transpose-bf16-2MB", Case(lambda x: x.t().contiguous(), x.to(torch.bfloat16))
    yield "permute-u8-3MB", Case(lambda x: x.permute(2, 0, 1).contiguous(), photo)
    yield "pixel-shuffle-4MB", Case(lambda x: functional.pixel_shuffle(x, 2), image)
    yield "cat-8MB", Case(lambda *parts: torch.cat(parts, 1), x, x)
    yield "cat-dynamic-8MB", Case(lambda *parts: torch.cat(parts, 1), x, x, dynamic=True)
    yield "stack-pairs-8MB", Case(lambda *parts: torch.stack(parts, -1), x, x)
    yield "repeat-4MB", Case(lambda x: x.repeat(4, 4), floats(scale * 256, 256))
    yield "flip-4MB", Case(lambda x: x.flip(1), x)
    yield "roll-4MB", Case(lambda x: x.roll((3, 5), (0, 1)), x)
    yield "tril-4MB", Case(torch.tril, x)
    for mode in ("constant", "reflect", "circular"):
        yield f"pad-{mode}-4MB", Case(lambda x, m=mode: functional.pad(x, [2] * 4, m), image)
    yield "frames-4MB", Case(lambda x: x.unfold(0, 400, 160) * 2, floats(400 * rows))
    yield "im2col-9MB", Case(lambda x: functional.unfold(x, 3, 1, 1), floats(scale, 64, 64, 64))
    columns = floats(scale, 9 * 16, 64 * 64)
    yield "col2im-2MB", Case(lambda x: functional.fold(x, (64, 64), 3, 1, 1), columns)
