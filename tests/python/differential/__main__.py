"""python -m differential [--target opencl] [--graphs 20000] [--seed FIRST]"""

import argparse
import random
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from differential.campaign import Campaign


def keep(finding, folder):
    """As files for `plait check` and `plait explain`."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(finding.case.model(), folder / "model.onnx")
    for name, array in finding.case.calls[0].items():
        np.save(folder / f"{name}.npy", array)


def summary(campaign):
    totals = sorted(item for item in campaign.tally.items() if isinstance(item[0], str))
    lines = [f"{count:>12,} {key}" for key, count in totals]
    lines.append(f"{len(campaign.operators()):>12} operators")
    for name, share in campaign.hardly_tested().items():
        lines.append(
            f"{share:>12.0%} of the results of {name} were undetermined, which is too many"
        )
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description="Hunts for wrong results in random ONNX graphs.")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--graphs", type=int, default=1000)
    parser.add_argument("--seed", type=int, help="the first graph's; by default a fresh one")
    parser.add_argument("--only", type=int, nargs="+", metavar="SEED", help="just these graphs")
    parser.add_argument("--no-shrinking", action="store_true")
    parser.add_argument("--keep", type=Path, default=Path("build/differential"), metavar="FOLDER")
    options = parser.parse_args()
    first = random.randrange(10**6, 10**12) if options.seed is None else options.seed
    seeds = options.only or range(first, first + options.graphs)
    print(f"Seeds {seeds[0]} to {seeds[-1]} on {options.target}", flush=True)
    failed = []
    with Campaign(options.target, shrinks=not options.no_shrinking) as campaign:
        for count, seed in enumerate(seeds, 1):
            if finding := campaign.try_seed(seed):
                failed.append(seed)
                print(
                    finding if campaign.shrinks else replace(finding, case=None),
                    end="\n\n",
                    flush=True,
                )
                if finding.case:
                    keep(finding, options.keep / str(seed))
            if count % 1000 == 0:
                print(f"{count} graphs, {len(failed)} findings", file=sys.stderr, flush=True)
    print(summary(campaign))
    print(f"{len(failed)} findings", *failed)
    return 1 if failed or campaign.hardly_tested() else 0


if __name__ == "__main__":
    sys.exit(main())
