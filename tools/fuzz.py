#!/usr/bin/env python3
"""Runs the fuzzers that the `fuzz` preset builds, starting from valid files of each kind."""

import argparse
import io
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx.backend.test.loader import load_model_tests

import plait

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build/fuzz"
READERS = ["onnx", "text", "json", "npy"]
LONGEST = 8192


def valid_files() -> Iterator[tuple[str, bytes]]:
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for number, case in enumerate(cases):
        assert case.model is not None
        if len(model := case.model.SerializeToString()) > LONGEST:
            continue
        yield "onnx", model
        if number % 4 != 0:
            continue
        try:
            yield "text", plait.explain(model, "graph").encode()
            yield "json", plait.to_json(model).encode()
            if number % 100 == 0:
                yield "json", plait.lower(model).to_json().encode()
        except plait.UnsupportedError:
            continue
    for path in ROOT.glob("examples/**/*.plait"):
        yield "text", path.read_bytes()
    for dtype in ["<f4", ">i8", "?", "V2"]:
        for array in [np.zeros((), dtype), np.zeros((2, 0), dtype), np.zeros((2, 3), dtype, "F")]:
            np.save(buffer := io.BytesIO(), array)
            yield "npy", buffer.getvalue()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", default=READERS, help=" ".join(READERS))
    parser.add_argument("--seconds", type=int, default=600, help="for each")
    options = parser.parse_args()
    if not (BUILD / "corpus").exists():
        for number, (reader, content) in enumerate(valid_files()):
            (BUILD / "corpus" / reader).mkdir(parents=True, exist_ok=True)
            if len(content) <= LONGEST:
                (BUILD / "corpus" / reader / str(number)).write_bytes(content)
    failed = []
    for reader in options.readers:
        limits = [f"-max_total_time={options.seconds}", f"-max_len={LONGEST}", "-timeout=60"]
        command = [str(BUILD / f"tests/fuzz/fuzz_{reader}"), f"corpus/{reader}", *limits]
        command += ["-rss_limit_mb=4096", "-verbosity=0", "-print_final_stats=1"]
        print(f"Fuzzing {reader}", flush=True)
        if subprocess.run([*command, f"-artifact_prefix={reader}-"], cwd=BUILD).returncode != 0:
            failed.append(reader)
    print(f"Findings for {', '.join(failed)} are in {BUILD}" if failed else "No findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
