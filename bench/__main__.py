"""Checks plait against ONNX Runtime on real models, times both, and prints a Markdown table."""

import argparse
import sys
from pathlib import Path

from bench import report
from bench.measure import Result, measure
from bench.models import model_path
from bench.workloads import WORKLOADS


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    paths = {name: model_path(WORKLOADS[name].model) for name in options.workloads}
    if options.export_only:
        print(*dict.fromkeys(paths.values()), sep="\n")
        return 0
    rounds = 0 if options.check_only else options.rounds
    results = (
        (name, _measure_apart(name, path, options.threads, rounds)) for name, path in paths.items()
    )
    return report.print_table(results, options.threads, is_timed=rounds > 0)


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = report.command_line("python -m bench", __doc__, WORKLOADS)
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--check-only", action="store_true", help="compare outputs, but time nothing")
    only.add_argument("--export-only", action="store_true", help="prepare and list the model files")
    return report.parse(parser, arguments, WORKLOADS)


def _measure_apart(name: str, path: Path, threads: int, rounds: int) -> Result:
    return report.apart(measure, WORKLOADS[name], path, threads, rounds)


if __name__ == "__main__":
    sys.exit(main())
