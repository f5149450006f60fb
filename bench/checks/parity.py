"""Matches plait against ONNX Runtime on whole tasks with real models and real input.

An f32 model must agree within 1e-4 relative L2 (audio 1e-3), and choose the same tokens. A
quantized one must have exact integer contractions, and be at most 1.1 times as far from its f32
model as it is under ONNX Runtime. No model may be compiled more than once for a task.
"""

import sys
import time
from functools import partial

from bench import report
from bench.checks import exactness
from bench.checks.tasks import FLOAT_TASKS, QUANTIZED_TASKS, Task
from bench.models import model_path
from bench.models.feeds import Feeds
from bench.reference import compare, compare_quantized, open_session
from bench.result import REFERENCE, Result
from plait._timing import interleave

TASKS = FLOAT_TASKS | QUANTIZED_TASKS


def main(arguments: list[str] | None = None) -> int:
    parser = report.command_line("python -m bench.checks.parity", __doc__, TASKS)
    parser.add_argument("--time", action="store_true", help="also time the tasks, in turns")
    options = report.parse(parser, arguments, TASKS)
    for name in options.workloads:
        model_path(name)
    rounds = options.rounds if options.time else 0
    layout = report.Layout((REFERENCE,) if rounds else (), has_remarks=True)
    status = 0
    for threads in options.threads:
        results = (
            (name, report.apart(measure, name, threads, rounds)) for name in options.workloads
        )
        status |= report.print_table(results, threads, layout)
    return status


def measure(name: str, threads: int, rounds: int) -> Result:
    import plait  # Here, so that a missing plait is reported in words.

    task, path = TASKS[name](), model_path(name)
    peer = open_session(path, threads)
    result = Result()
    try:
        start = time.perf_counter()
        program = plait.compile(path, threads=threads, cache=False)
        if program.compilations == 0:
            program.run(_first_call(task))
        result.compile_seconds = time.perf_counter() - start
        found, expected = task.perform(program.run), task.perform(peer)
        result.kernels = len(program.kernels)
        if name in QUANTIZED_TASKS:
            original = task.perform(open_session(model_path(name.partition("+")[0]), threads))
            count, inexact = exactness.check(path, _first_call(task), threads)
            result.error, peers_error, fault = compare_quantized(found, expected, original)
            fault = inexact or fault
            result.remark = f"against f32; ONNX Runtime's is {peers_error:.1e}"
            if count and not inexact:
                result.remark += f"; {count} integer contractions exact"
        else:
            result.error, fault = compare(found, expected, task.tolerance)
            result.remark = task.in_words(found)
        if fault:
            result.failure = f"wrong result: {fault}"
        elif program.compilations > 1:
            result.failure = f"recompiled {program.compilations - 1} times"
        elif rounds:
            sides = partial(task.perform, program.run), partial(task.perform, peer)
            result.seconds["plait"], result.seconds[REFERENCE] = interleave(sides, rounds)
    except plait.Error as refusal:
        result.failure = f"refused with {type(refusal).__name__}: {refusal}"
    return result


def _first_call(task: Task) -> Feeds:
    class CalledError(Exception):
        pass

    def stop(feeds: Feeds) -> Feeds:
        raise CalledError(feeds)

    try:
        task.perform(stop)
    except CalledError as call:
        feeds: Feeds = call.args[0]
    return feeds


if __name__ == "__main__":
    sys.exit(main())
