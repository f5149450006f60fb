"""Checks plait against ONNX Runtime, times it against its peers, and prints Markdown tables."""

import argparse
import re
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median

from bench import report
from bench.models import model_path
from bench.models.workloads import GROUPS, WORKLOADS
from bench.result import ATEN_PEERS, REFERENCE, Result
from bench.speed import chart, overheads, sweep
from bench.speed.measure import Plan, measure
from bench.speed.memory import peak_megabytes
from bench.speed.peers import PEERS

_CHOICES = {**GROUPS, "all": [*WORKLOADS, "overheads", "operators"]}


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    names = options.workloads
    paths = {name: model_path(WORKLOADS[name].model) for name in names if name in WORKLOADS}
    if options.export_only:
        print(*dict.fromkeys(paths.values()), sep="\n")
        return 0
    status = 0
    for threads in options.threads:
        rounds = 0 if options.check_only else options.rounds
        clock = time.process_time if options.cpu_time else time.perf_counter
        peers = _among(tuple(PEERS), options.peers) or (REFERENCE,)
        plan = Plan(threads, rounds, peers, clock, options.precision)
        if paths:
            status |= _run(paths, plan, options)
        if "overheads" in names and plan.rounds:
            rows = overheads.table(threads)
            for row in [[f"With threads={threads}", "Measured"], ["---"] * 2, *rows]:
                report.print_row(row)
            print()
        for (group, cases), scale in product(options.cases.items(), options.scale):
            its_plan = replace(plan, peers=_among(group.peers, options.peers) or group.peers)
            status |= sweep.run(group, cases, scale, its_plan, options.memory)
    return status


def _among(peers: tuple[str, ...], chosen: list[str]) -> tuple[str, ...]:
    return peers if "all" in chosen else tuple(dict.fromkeys(one for one in chosen if one in peers))


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    choices = [*_CHOICES, "overheads", *sweep.GROUPS, *WORKLOADS]
    parser = report.command_line("python -m bench", __doc__, choices, default=["models"])
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=[*PEERS, *ATEN_PEERS, "all"],
        default=[],
        help=f"({REFERENCE}; for `aten`, {' '.join(ATEN_PEERS)})",
    )
    parser.add_argument(
        "--precision",
        choices=["f32", "bf16", "f16"],
        default="f32",
        help="plait's, for models (f32)",
    )
    parser.add_argument("--memory", action="store_true", help="also measure peak memory")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draws the last table")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--cases", default="", metavar="REGEX", help="of `operators` or `aten`")
    parser.add_argument(
        "--scale", type=int, nargs="+", default=[1], help="times the size of each of those (1)"
    )
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--check-only", action="store_true", help="compare outputs, but time nothing")
    only.add_argument("--export-only", action="store_true", help="prepare and list the model files")
    options = report.parse(parser, arguments, choices)
    options.workloads = dict.fromkeys(
        name for one in options.workloads for name in _CHOICES.get(one, [one])
    )
    if min(options.scale) < 1:
        parser.error("--scale must be at least 1")
    options.cases = {
        group: _cases_matching(options.cases, name, parser)
        for name, group in sweep.GROUPS.items()
        if name in options.workloads
    }
    return options


def _cases_matching(pattern: str, group: str, parser: argparse.ArgumentParser) -> list[str]:
    try:
        names = [name for name in sweep.GROUPS[group].names() if re.search(pattern, name)]
    except re.error as error:
        parser.error(f"--cases takes a regular expression, but {pattern!r} is not one: {error}")
    if not names:
        parser.error(f"no case of `{group}` has {pattern!r} in its name")
    return names


def _run(paths: dict[str, Path], plan: Plan, options: argparse.Namespace) -> int:
    results: dict[str, Result] = {}

    def result_of(name: str) -> Result:
        result = _measure_apart(name, paths[name], plan)
        if options.memory and not result.failure:
            task = WORKLOADS[name], paths[name], plan.threads
            sizes = [report.in_fresh_process(peak_megabytes, ours, *task) for ours in (True, False)]
            result = replace(result, megabytes=sizes)
        return results.setdefault(name, result)

    layout = report.Layout(
        plan.peers if plan.rounds else (), options.memory, plan.peers != (REFERENCE,)
    )
    status = report.print_table(((name, result_of(name)) for name in paths), plan.threads, layout)
    _print_means(results, layout.peers)
    if options.chart and layout.peers:
        chart.write(results, layout.peers, report.heading(plan.threads), options.chart)
    return status


def _measure_apart(name: str, path: Path, plan: Plan) -> Result:
    imports = ["bench.speed.torch_peer"] if "torch" in plan.peers and plan.rounds else []
    return report.apart(measure, WORKLOADS[name], path, plan, imports=imports)


def _print_means(results: dict[str, Result], peers: tuple[str, ...]) -> None:
    """For each group that ran whole."""
    for group, names in GROUPS.items():
        for peer in peers if set(names) <= set(results) else ():
            ratios = [median(some) for name in names if (some := results[name].speed_ups(peer))]
            if ratios:
                mean = geometric_mean(ratios)
                print(
                    f"- Geometric mean against {peer} over {len(ratios)} of `{group}`: {mean:.2f}"
                )
    print()


if __name__ == "__main__":
    sys.exit(main())
