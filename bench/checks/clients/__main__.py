"""Checks that each library gives the same results on both runtimes, and times the two in turns."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.checks.clients import exports, libraries
from bench.checks.clients.libraries import Process, Task
from bench.models import model_path, samples
from bench.models.cache import hub_file
from bench.models.originals import ON_THE_HUB
from bench.models.workloads import AUDIO_TOLERANCE
from plait._timing import interleave


@dataclass(frozen=True)
class Client:
    library: Callable[[], Task]
    inputs: Sequence[Any]  # The first is timed.
    # Given every result on plait and on ONNX Runtime: whether they agree, and in words.
    compare: Callable[[list[Any], list[Any]], tuple[bool, str]]


def _rapidocr() -> Client:
    def picture(lines: list[str], height: int, width: int, font_size: int) -> Any:
        pixels = (samples.page(lines, height, width, font_size)[0] + 1) * 127.5
        return np.ascontiguousarray(pixels.round().astype(np.uint8).transpose(1, 2, 0))

    def compare(found: list[Any], expected: list[Any]) -> tuple[bool, str]:
        ours, theirs = (
            [line for lines, *_ in side for line in lines] for side in (found, expected)
        )
        same = sum(a == b for a, b in zip(ours, theirs, strict=False))
        return ours == theirs, f"{same} of {len(theirs)} lines are the same"

    page, sign = picture(samples.SENTENCES[:8], 320, 800, 22), picture(["Exit"], 96, 160, 40)
    return Client(libraries.rapidocr, [page, sign, page[::-1, ::-1].copy()], compare)


def _silero_vad() -> Client:
    def compare(found: list[Any], expected: list[Any]) -> tuple[bool, str]:
        ours, theirs = ([part for parts in side for part in parts] for side in (found, expected))
        same = sum(part in theirs for part in ours)
        return ours == theirs, f"{same} of {len(theirs)} segments are the same"

    speech = samples.speech()
    hiss = np.random.default_rng(0).normal(0, 0.02, len(speech)).astype(np.float32)
    return Client(libraries.silero_vad, [np.tile(speech, 6), speech + hiss], compare)


def _piper_tts() -> Client:
    def compare(found: list[Any], expected: list[Any]) -> tuple[bool, str]:
        if [len(sound) for sound in found] != [len(sound) for sound in expected]:
            return False, "the lengths differ"
        worst = float(np.abs(np.concatenate(found) - np.concatenate(expected)).max())
        return worst <= AUDIO_TOLERANCE, f"no sample differs by over {worst:.1e}"

    repository, file = ON_THE_HUB["piper"]
    voice = partial(libraries.piper_tts, model_path("piper"), hub_file(repository, f"{file}.json"))
    return Client(voice, [samples.SENTENCES[0], " ".join(samples.SENTENCES[1:7]), "Yes."], compare)


def _same_tokens(found: list[Any], expected: list[Any]) -> tuple[bool, str]:
    ours, theirs = ([text for texts in side for text in texts] for side in (found, expected))
    same = sum(a == b for a, b in zip(ours, theirs, strict=True))
    return ours == theirs, f"{same} of {len(theirs)} texts have the same tokens"


def _optimum_t5() -> Client:
    library = partial(libraries.optimum_t5, exports.by_optimum("google-t5/t5-small"))
    lines = samples.SENTENCES
    return Client(library, [(lines[:1], 1), (lines[1:9], 1), (lines[9:11], 4)], _same_tokens)


def _optimum_whisper() -> Client:
    library = partial(libraries.optimum_whisper, exports.by_optimum("openai/whisper-tiny"))
    speech = samples.speech()
    halves = np.array_split(speech, 2)
    return Client(library, [([speech], 1), (halves, 1), ([speech], 3)], _same_tokens)


def _close(found: list[Any], expected: list[Any]) -> tuple[bool, str]:
    """Each array, relative to its largest element."""
    if [array.shape for array in found] != [array.shape for array in expected]:
        return False, "the shapes differ"
    pairs = zip(found, expected, strict=True)
    worst = np.max([np.abs(ours - theirs).max() / np.abs(theirs).max() for ours, theirs in pairs])
    return bool(worst <= 1e-4), f"within {worst:.1e}"


def _sentence_transformers() -> Client:
    folder = exports.by_sentence_transformers("sentence-transformers/all-MiniLM-L6-v2")
    lines = samples.SENTENCES
    inputs = [lines * 4, ["Yes."], [" ".join(lines * 2), ""]]
    return Client(partial(libraries.sentence_transformers, folder), inputs, _close)


def _insightface() -> Client:
    def picture(name: str) -> Any:
        return np.ascontiguousarray(np.asarray(samples.photograph_as_taken(name))[..., ::-1])

    def compare(found: list[Any], expected: list[Any]) -> tuple[bool, str]:
        return _close(*([part for parts in side for part in parts] for side in (found, expected)))

    library = partial(libraries.insightface, model_path("face-finder"), model_path("face-embedder"))
    return Client(library, [picture("astronaut.png"), picture("chelsea.png")], compare)


CLIENTS = {
    "rapidocr": _rapidocr,
    "silero-vad": _silero_vad,
    "piper-tts": _piper_tts,
    "optimum-t5": _optimum_t5,
    "optimum-whisper": _optimum_whisper,
    "sentence-transformers": _sentence_transformers,
    "insightface": _insightface,
}
COLUMNS = [
    *("Library", "Results", "plait ms", "ONNX Runtime ms", "Speed-up", "Range"),
    *("plait's first start s", "Later starts s", "ONNX Runtime's start s"),
]


def measure(client: Client, rounds: int) -> tuple[bool, list[str]]:
    """Whether the results agree, and the cells of the table."""

    def start(side: Process) -> float:
        """The seconds from a new process to its first result."""
        begun = time.perf_counter()
        side(client.inputs[0])
        return time.perf_counter() - begun

    on = partial(Process, client.library)
    with on(on_plait=True) as compiling:
        first_start = start(compiling)
    with on(on_plait=True) as ours, on(on_plait=False) as theirs:
        sides = (ours, theirs)
        starts = [first_start, *map(start, sides)]
        agree, words = client.compare(*([*map(side, client.inputs)] for side in sides))
        times = interleave([partial(side, client.inputs[0]) for side in sides], rounds)
    ratios = [other / own for own, other in zip(*times, strict=True)]
    return agree, [
        words if agree else f"WRONG: {words}",
        *(f"{1e3 * statistics.median(seconds):.1f}" for seconds in times),
        f"{statistics.median(ratios):.2f}",
        f"{min(ratios):.2f}-{max(ratios):.2f}",
        *(f"{seconds:.2f}" for seconds in starts),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.checks.clients", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LIBRARY", help=", ".join(CLIENTS))
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side (default: 5)")
    arguments = parser.parse_args()
    if not set(arguments.names) <= CLIENTS.keys() or arguments.rounds < 1:
        parser.error(f"the libraries are {', '.join(CLIENTS)}, and there must be a round")

    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    failures = 0
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["PLAIT_CACHE_DIR"] = empty_cache
        for name in arguments.names or CLIENTS:
            agree, cells = measure(CLIENTS[name](), arguments.rounds)
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
            failures += not agree
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
