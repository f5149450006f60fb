"""Kokoro, f32 and quantized, speaks 50 sentences.

Each file is compiled once, and all its audio must be finite and not silent. The model feeds on the
phases of an STFT, which are rounding noise wherever a bin is nearly 0, and on sines of angles up to
10,000, whose last place is 1e-3. So no two runtimes give the same samples. The f32 file is compared
with ONNX Runtime given that one's phases and angles, and must be within 1e-3 relative L2.
"""

import json
import sys
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnx

from bench import report
from bench.models import model_path
from bench.models.cache import hub_file
from bench.models.feeds import Feeds
from bench.models.originals import ON_THE_HUB
from bench.models.workloads import AUDIO_TOLERANCE
from bench.reference import compare, open_session
from bench.result import REFERENCE, Result
from plait._timing import interleave

REPOSITORY, VOICE = ON_THE_HUB["kokoro"][0], "voices/af_heart.bin"
FILES = ["kokoro", "kokoro-quantized"]
PHASES = [
    f"/decoder/decoder/generator/{node}_output_0"
    for node in ("Where_1", "m_source/l_sin_gen/Transpose_3")
]
COMPARED = 5
QUIETEST = 1e-3  # The root mean square of a sentence.

# "Tom", "The cat" and so on, and "left.", "is asleep." and so on, in the model's phonemes.
SUBJECTS = "tˈɑm/ðə kˈæt/ʃi/mI sˈʌn/nˈObədi/ðə kˈɪŋ/ə bˈɜɹd/ʤˈAn/hi/hˈu"  # noqa: RUF001
PREDICATES = "lˈɛft./ɪz əslˈip./sˈæŋ?/kˈAm hˈOm!/wˈATᵻd…"  # noqa: RUF001


def sentences(voice: Path) -> list[Feeds]:
    """A voice has a style for each number of phonemes."""
    styles = np.fromfile(voice, np.float32).reshape(-1, 1, 256)
    ids = json.loads(hub_file(REPOSITORY, "tokenizer.json").read_bytes())["model"]["vocab"]
    return [
        {
            "input_ids": np.array([[ids[symbol] for symbol in f"${line}$"]], np.int64),
            "style": styles[len(line)],
            "speed": np.ones(1, np.float32),
        }
        for line in map(" ".join, product(SUBJECTS.split("/"), PREDICATES.split("/")))
    ]


def main(arguments: list[str] | None = None) -> int:
    parser = report.command_line("python -m bench.checks.kokoro", __doc__, FILES)
    parser.add_argument("--time", action="store_true", help="also time one sentence, in turns")
    parser.add_argument("--voice", type=Path, metavar="FILE", help=f"(the model's {VOICE})")
    options = report.parse(parser, arguments, FILES)
    calls = sentences(options.voice or hub_file(REPOSITORY, VOICE))
    rounds = options.rounds if options.time else 0
    layout = report.Layout((REFERENCE,) if rounds else (), has_remarks=True)
    status = 0
    for threads in options.threads:
        results = (
            (name, report.apart(measure, name, calls, threads, rounds))
            for name in options.workloads
        )
        status |= report.print_table(results, threads, layout)
    return status


def measure(name: str, calls: list[Feeds], threads: int, rounds: int) -> Result:
    import plait  # Here, so that a missing plait is reported in words.

    path = model_path(name)
    start = time.perf_counter()
    program = plait.compile(path, threads=threads, cache=False)
    result = Result(compile_seconds=time.perf_counter() - start, kernels=len(program.kernels))
    loudness = [np.sqrt(np.square(program.run(feeds)["waveform"]).mean()) for feeds in calls]
    heard = sum(QUIETEST < level < np.inf for level in loudness)
    result.remark = f"{heard} of {len(calls)} sentences are finite and audible"
    if heard < len(calls):
        result.failure = f"wrong result: only {result.remark}"
    elif program.compilations > 1:
        result.failure = f"recompiled {program.compilations - 1} times"
    elif name == "kokoro":
        some = calls[:: len(calls) // COMPARED + 1]
        result.error, fault = compare_given_phases(path, some, threads)
        result.failure = fault and f"wrong result: {fault}"
    if rounds and not result.failure:
        sides = [partial(run, calls[-2]) for run in (program.run, open_session(path, threads))]
        result.seconds["plait"], result.seconds[REFERENCE] = interleave(sides, rounds)
    return result


def compare_given_phases(path: Path, calls: list[Feeds], threads: int) -> tuple[float, str | None]:
    import plait

    model = onnx.load(path)
    graph = model.graph
    graph.output.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, None, None])
        for name in PHASES
    )
    peer = open_session(model.SerializeToString(), threads)
    for name in PHASES:
        graph.input.append(graph.output.pop())
        graph.node.remove(next(node for node in graph.node if name in node.output))
    program = plait.compile(model, threads=threads, cache=False)
    found, expected = {}, {}
    for number, feeds in enumerate(calls):
        name, theirs = f"sentence {number}", peer(feeds)
        found[name] = program.run(feeds | {key: theirs[key] for key in PHASES})["waveform"]
        expected[name] = theirs["waveform"]
    return compare(found, expected, AUDIO_TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
