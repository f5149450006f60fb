"""Runs MiniLM, ResNet-18, the edge cases and every node case that passes on the CPU, on a device.

It can be interrupted. What has passed is not run again until plait is built anew.
"""

import argparse
import json
import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gpu.cases import check_node_case, check_workload
from operators import edges
from support.platforms import BUILD, PLATFORMS, Worker

VERSION = 1
LEAST_SHARE = {"model": 1.0, "edge": 1.0, "node": 0.95}


def all_checks():
    """By "kind/name", a function of a worker."""
    from operators.node_suite import CASES, kind_of

    def remotely(function, name, worker):
        return worker.call(function, name)

    return {
        **{
            f"model/{name}": partial(remotely, check_workload, name)
            for name in ("minilm-128", "resnet18")
        },
        **{f"edge/{name}": partial(remotely, edges.check_edge_case, name) for name in edges.CASES},
        **{
            f"node/{case.name}": partial(check_node_case, case=case)
            for case in CASES
            if kind_of(case) == "passing"
        },
    }


def earlier_passes(log, build):
    """Of that build, or of any if it is None."""
    latest = {}
    for line in log.read_text().splitlines() if log.exists() else []:
        entry = json.loads(line)
        if entry["version"] == VERSION and build in (None, entry["build"]):
            latest[entry["name"]] = entry
    return {name: entry for name, entry in latest.items() if entry["passed"]}


def gist(trouble):
    """The line that names an exception and the one after it, or else the first two."""
    lines = [line.strip() for line in trouble.splitlines() if line.strip()]
    starts = [n for n, line in enumerate(lines) if re.match(r"[\w.]+Error\b", line)]
    return " ".join(lines[starts[-1] if starts else 0 :][:2])[:200]


def run_checks(checks, platform, jobs, log, build):
    own = threading.local()

    def run(name):
        if not hasattr(own, "worker"):
            own.worker = Worker(platform)
        start = time.perf_counter()
        try:
            passed, text = True, checks[name](own.worker) or ""
        except AssertionError as failure:
            passed, text = False, str(failure)
        seconds = round(time.perf_counter() - start, 2)
        return {
            "version": VERSION,
            "build": build,
            "name": name,
            "passed": passed,
            "text": text,
            "seconds": seconds,
        }

    pool = ThreadPoolExecutor(jobs)
    try:
        with log.open("a") as file:
            for done, entry in enumerate(pool.map(run, checks), 1):
                print(json.dumps(entry), file=file, flush=True)
                if not entry["passed"] or done % 100 == 0:
                    verdict = "passed" if entry["passed"] else "FAILED"
                    print(f"[{done}/{len(checks)}] {entry['name']} {verdict}", file=sys.stderr)
                yield entry["name"], entry
    finally:
        pool.shutdown(cancel_futures=True)


def report(results):
    """Whether enough of each kind has passed."""
    for name, entry in sorted(results.items()):
        if entry["text"]:
            print(f"{'passed' if entry['passed'] else 'FAILED'} {name}: {gist(entry['text'])}")
    is_enough = True
    for kind, least in LEAST_SHARE.items():
        verdicts = [entry["passed"] for name, entry in results.items() if name.startswith(kind)]
        if verdicts:
            share = sum(verdicts) / len(verdicts)
            print(
                f"{kind}: {sum(verdicts)} of {len(verdicts)} pass ({share:.1%}; {least:.0%} must)"
            )
            is_enough &= share >= least
    return is_enough


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=PLATFORMS)
    parser.add_argument("-k", default="", metavar="REGEX", help="of names such as node/test_abs")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    parser.add_argument("--keep-passes", action="store_true", help="even those of earlier builds")
    options = parser.parse_args()

    checks = [entry for entry in all_checks().items() if re.search(options.k, entry[0])]
    checks = dict(checks[:: options.every])
    if not checks:
        parser.error(f"no name matches {options.k}")
    log = BUILD / f"suite-{options.platform}.jsonl"
    build = (BUILD / "libplait.so").stat().st_mtime_ns
    passes = earlier_passes(log, None if options.keep_passes else build)
    results = {name: passes[name] for name in checks if name in passes}
    pending = {name: check for name, check in checks.items() if name not in passes}
    print(
        f"{len(results)} passed before; {len(pending)} to run; details go to {log}", file=sys.stderr
    )
    results.update(run_checks(pending, PLATFORMS[options.platform], options.jobs, log, build))
    return 0 if report(results) else 1


if __name__ == "__main__":
    sys.exit(main())
