"""Times generation in 4 bits against onnxruntime-genai and llama.cpp, in turns.

plait and genai run the file that genai's builder writes, and llama.cpp runs Q4_0. A turn reads a
new prompt up to its first token, and then decodes 100 more. It also measures peak memory, and how
soon `plait generate` begins to answer.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np

from bench import report
from bench.generators import Side, open_genai, open_llama, open_plait
from bench.models.decoders import genai_folder, gguf_file
from plait._timing import wait_for_quiet

MODELS = ("smollm2", "llama-1b")
PEERS = ("genai", "llama.cpp")
NEW_TOKENS = 100

# Nothing else is imported, so that the process is what a user's would be.
_PEAK = """
import sys; from itertools import islice; from pathlib import Path
from bench import generators
opener, path, threads, length, *more = sys.argv[1:]
side = getattr(generators, opener)(Path(path), int(threads), int(length), *more)
list(islice(side.tokens([1000] * (int(length) - {new} - 2)), {new} + 1))
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def turn(side: Side, prompt: list[int]) -> tuple[float, float]:
    """Tokens a second, in prefill and in decoding."""
    tokens = side.tokens(prompt)
    wait_for_quiet()
    start = time.perf_counter()
    next(tokens)
    first = time.perf_counter()
    count = len(list(islice(tokens, NEW_TOKENS)))
    return len(prompt) / (first - start), count / (time.perf_counter() - first)


def rates(sides: list[Side], length: int, rounds: int) -> list[list[tuple[float, float]]]:
    """For each side, those of each round. No two prompts begin alike, so no cache serves one."""
    found: list[list[tuple[float, float]]] = [[] for _ in sides]
    for number in range(rounds):
        prompt = [length + number, *np.random.default_rng(number).integers(1000, 30000, length - 1)]
        for place in np.roll(range(len(sides)), -number):
            found[place].append(turn(sides[place], [int(token) for token in prompt]))
    return found


def print_rates(sides: dict[str, Side], lengths: list[int], rounds: int) -> None:
    for side in sides.values():
        list(islice(side.tokens([1] * 16), 4))
    columns = ["Tokens a second", *sides, *["Against the fastest (range)"] * (len(sides) > 1)]
    report.print_row(columns)
    report.print_row(["---"] * len(columns))
    for length in lengths:
        measured = np.array(rates(list(sides.values()), length, rounds))
        for phase, title in enumerate(["Prefill of", "Decoding after"]):
            ours, *theirs = measured[:, :, phase]
            cells = [f"{median(side):,.0f}" for side in (ours, *theirs)]
            if theirs:
                ratios = ours / max(theirs, key=median)
                cells.append(f"{median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})")
            report.print_row([f"{title} {length:,}", *cells])
    print()


def peak_megabytes(opener: Callable[..., Side], path: Path, *arguments: object) -> float:
    line = [sys.executable, "-c", _PEAK.format(new=NEW_TOKENS), opener.__name__, path, *arguments]
    return float(subprocess.check_output(list(map(str, line)))) * 1024 / 1e6


def seconds_to_answer(folder: Path, threads: int) -> float:
    """From before the process exists to its first byte."""
    command = [sys.executable, "-m", "plait", "generate", str(folder), "What is a compiler?"]
    start = time.perf_counter()
    options = [f"--threads={threads}", "--max-new-tokens=8"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.stdout.read()
    assert process.returncode == 0
    return seconds


def measure(model: str, threads: int, options: argparse.Namespace) -> None:
    folder = genai_folder(model)
    length = max(options.prompts) + NEW_TOKENS + 2
    openers: dict[str, tuple[Callable[..., Side], Path]] = {"plait": (open_plait, folder)}
    if "genai" in options.peers:
        openers["genai"] = open_genai, folder
    if "llama.cpp" in options.peers:
        openers["llama.cpp"] = open_llama, gguf_file(model)
    sides = {name: opener(path, threads, length) for name, (opener, path) in openers.items()}
    print(f"{model}; {report.heading(threads)}", *(s.title for s in sides.values()), "", sep="\n")
    print_rates(sides, options.prompts, options.rounds)
    if not options.footprint:
        return
    seconds = median(seconds_to_answer(folder, threads) for _ in range(options.rounds))
    print(f"- The command's first token, with a warm compile cache: {seconds:.2f} s")
    for name, (opener, path) in openers.items():
        peak = peak_megabytes(opener, path, threads, length, *[True] * (opener is open_llama))
        print(f"- Peak memory of {name}, with an f32 cache of {length:,} tokens: {peak:.0f} MB")
    print()


def main(arguments: list[str] | None = None) -> None:
    parser = report.command_line("python -m bench.speed.generation", __doc__, MODELS, [MODELS[0]])
    parser.set_defaults(rounds=5)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="(both)")
    parser.add_argument("--prompts", type=int, nargs="+", default=[128, 2048], help="(128 2048)")
    parser.add_argument("--footprint", action="store_true", help="also memory and the first token")
    options = report.parse(parser, arguments, MODELS)
    if min(options.prompts) < 1:
        parser.error("--prompts must be at least 1")
    for model in options.workloads:
        for threads in options.threads:
            measure(model, threads, options)


if __name__ == "__main__":
    main()
