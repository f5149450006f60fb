"""Rewrites the listings in docs/architecture.md with what plait prints for the page's softmax."""

import re
from collections.abc import Sequence
from pathlib import Path

import onnx.parser

import plait

PAGE = Path(__file__).parents[1] / "docs/architecture.md"
MODEL = re.compile(r"```onnx\n(.*?)```", re.DOTALL)
LISTING = re.compile(r"(\$ plait explain softmax.onnx .*?--target (\S+) .*?--stage (\w+)\n)[^`]*")
CPU = "cpu:x86-64-v3"
THREADS = 2
WIDTH = 110

# What stays of a long listing: runs of lines, each from one that has the first text to the next
# that has the second.
KEPT = {
    (CPU, "scheduled"): [
        ("mixed", "let t:"),
        ("kernel 0", "var acc:"),
        ("for i.1", "}"),
        ("tmp[i] =", "}"),
        ("for i.6", "let value"),
    ],
    (CPU, "lowered"): [("host", "host"), ("let arena", "let arena"), ("launch", "parallel")],
    (CPU, "source"): [("load <8 x float>", "fcmp uno")],
    (CPU, "assembly"): [("vdivps", "vdivps")],
    ("cuda:sm_90", "fused"): [("as a reduction", "/ folded")],
    ("cuda:sm_90", "source"): [("__global__", "status"), ("float held_1", "acc_1[0] + other")],
    ("nki", "fused"): [("on the chip", "on the chip")],
    ("nki", "source"): [("@nki.jit", "tensor_reduce"), ("nisa.activation", "reduce_cmd")],
}


def excerpt(lines: Sequence[str], runs: Sequence[tuple[str, str]]) -> list[str]:
    """Those runs of the lines, with "..." for each gap."""

    def find(text: str, start: int) -> int:
        for number in range(start, len(lines)):
            if text in lines[number]:
                return number
        raise LookupError(f"the listing has no {text!r} after line {start}; update KEPT")

    def gap(start: int, end: int) -> list[str]:
        if start == end:
            return []
        return [re.sub(r"\S.*|$", "...", lines[start], count=1)]

    kept: list[str] = []
    end = 0
    for first, last in runs:
        start = find(first, end)
        kept += gap(end, start)
        end = find(last, start) + 1
        kept += lines[start:end]
    return kept + gap(end, len(lines))


def updated(page: str) -> str:
    (model,) = map(onnx.parser.parse_model, MODEL.findall(page))

    def listing(match: re.Match[str]) -> str:
        command, target, stage = match.groups()
        lines = plait.explain(model, stage, target=target, threads=THREADS).splitlines()
        if runs := KEPT.get((target, stage)):
            lines = excerpt(lines, runs)
        short = (line if len(line) <= WIDTH else line[: WIDTH - 4] + " ..." for line in lines)
        return command + "".join(f"{line}\n" for line in short)

    return LISTING.sub(listing, page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
