#!/usr/bin/env python3
"""Runs the test cases for Trainium through AWS's `nki` package, against the reference evaluator.

They run on the hardware if this machine has a Neuron device, and otherwise in AWS's simulator.
"""

import argparse
import sys
import warnings
from importlib import import_module
from pathlib import Path

import plait

RANDOM_GRAPHS = 24


def main() -> int:
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests/python"))
    source = import_module("trainium.cases")
    cases = source.CASES | {f"random {n}": source.random_case(n) for n in range(RANDOM_GRAPHS)}

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default, all of them")
    parser.add_argument("--target", default="nki:trn2", help="(default: %(default)s)")
    parser.add_argument(
        "--own-simulator", action="store_true", help="go on even without AWS's package"
    )
    options = parser.parse_args()
    targets = {t.name: t.description for t in plait.targets() if t.name.startswith("nki")}
    for given, known in [([options.target], targets), (options.cases, cases)]:
        if unknown := [name for name in given if name not in known]:
            parser.error(f"there is no {unknown[0]!r}; expected one of {', '.join(known)}")
    if "plait's simulator" in targets[options.target] and not options.own_simulator:
        print("AWS's nki package is not installed; it comes with the Neuron SDK", file=sys.stderr)
        return 1

    print(targets[options.target])
    warnings.simplefilter("ignore", plait.SimulatedWarning)
    names, failures = options.cases or list(cases), 0
    for name in names:
        try:
            faults = list(cases[name].errors(options.target))
        except Exception as error:  # AWS's package has exceptions of its own.
            faults = [f"{type(error).__name__}: {error}"]
        print(f"{name}: {'; '.join(faults) or 'ok'}", flush=True)
        failures += bool(faults)
    print(f"{len(names) - failures} of {len(names)} cases match")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
