"""What going through ONNX Runtime and plait's execution provider costs a C++ program."""

import os
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import plait.ort
from bench import report
from bench.models import model_path
from bench.models.workloads import GROUPS, WORKLOADS, Workload

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_ONNXRUNTIME = _CACHE / "plait-dev/onnxruntime"  # From `make provider-headers`.


def _build(library: Path, program: Path) -> None:
    source = Path(__file__).with_suffix(".cpp")
    headers = [source.parents[2] / "include", _ONNXRUNTIME / "include/onnxruntime/core/session"]
    line = ["c++", "-std=c++20", "-O1", str(source), "-o", str(program)]
    line += [f"-I{folder}" for folder in headers]
    for folder, name in [(library.parent, "plait"), (_ONNXRUNTIME / "lib", "onnxruntime")]:
        line += [f"-L{folder}", f"-Wl,-rpath,{folder}", f"-l{name}"]
    subprocess.run(line, check=True)


def _input_arguments(workload: Workload, folder: Path) -> list[str]:
    feeds = workload.inputs(np.random.default_rng(0))
    arguments = []
    model = onnx.load(model_path(workload.model), load_external_data=False)
    for number, tensor in enumerate(model.graph.input):
        array, file = feeds[tensor.name], folder / f"input{number}"
        array.tofile(file)
        arguments += [" ".join(map(str, array.shape)), str(file)]
    return arguments


def main() -> None:
    names = [name for name in GROUPS["models"] if WORKLOADS[name].steps == 1]
    default = ["minilm-16", "minilm-128", "resnet50"]
    parser = report.command_line("python -m bench.speed.provider", __doc__, names, default)
    options = report.parse(parser, None, names)
    library = Path(plait.ort.provider_library()).resolve()
    with TemporaryDirectory() as folder:
        program = Path(folder) / "provider"
        _build(library, program)
        report.print_row(["Workload", "Threads", "plait ms", "provider ms", "Ratio (range)"])
        report.print_row(["---"] * 5)
        for name in options.workloads:
            inputs = _input_arguments(WORKLOADS[name], Path(folder))
            for threads in options.threads:
                line = [
                    program,
                    library,
                    model_path(WORKLOADS[name].model),
                    threads,
                    options.rounds,
                ]
                printed = subprocess.check_output([*map(str, line), *inputs], text=True)
                own, through = np.loadtxt(printed.splitlines(), ndmin=2).T
                ratios = through / own
                spread = f"{median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
                times = [f"{1000 * median(side):.2f}" for side in (own, through)]
                report.print_row([name, str(threads), *times, spread])


if __name__ == "__main__":
    main()
