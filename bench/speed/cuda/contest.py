"""One case, in a process of its own: compiling every side, checking plait, and timing them all.

Each side gets PyTorch's tensors on the device and gives one back. A time is that of one call and
the wait for its result, as a caller sees it.
"""

import io
import statistics
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from bench.speed.cuda.cases import CASES, Case

# The relative L2 distance allowed from PyTorch's result in f32.
TOLERANCES = {"f32": 1e-4, "tf32": 1e-2, "f16": 2e-2}
ROUNDS = 3
TURN_SECONDS = 0.15
OPSET = 20


@dataclass(frozen=True)
class Settings:
    target: str
    device: str  # PyTorch's.
    tiny: bool
    compiles_rival: bool


@dataclass
class Result:
    failure: str = ""
    error: float | None = None
    compile_seconds: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)  # By side.
    bytes_moved: int = 0
    kernels: list[tuple[float, str, list[str]]] = field(default_factory=list)  # plait's profile.


class Contest:
    def __init__(self, case: Case, settings: Settings) -> None:
        import torch

        import plait
        from bench.speed.cuda.networks import ReturningCache

        self.result = Result()
        self.wait = torch.cuda.synchronize if settings.device == "cuda" else lambda: None
        torch.manual_seed(0)
        torch.set_grad_enabled(False)
        module, inputs = case.make(settings.tiny)
        module, inputs = module.to(settings.device), [x.to(settings.device) for x in inputs]
        allow_tf32(False)
        expected = module(*inputs)
        allow_tf32(case.precision == "tf32")
        torch.backends.cudnn.benchmark = True
        if case.precision == "f16":
            module, inputs = (
                module.half(),
                [x.half() if x.is_floating_point() else x for x in inputs],
            )

        model = exported(ReturningCache(module) if case.has_cache else module, inputs)
        start = time.perf_counter()
        precision = "tf32" if case.precision == "tf32" else "f32"
        self.program = plait.compile(
            model, settings.target, precision=precision, progress=ignore, cache=False
        )
        self.result.compile_seconds = time.perf_counter() - start
        self.feeds = {info.name: x for info, x in zip(self.program.inputs, inputs, strict=True)}
        result, *states = (info.name for info in self.program.outputs)
        cache = dict(zip(states, inputs[2:], strict=False))
        self.sides: dict[str, Callable[[], Any]] = {
            "plait": lambda: torch.from_dlpack(self.program.run(self.feeds, cache)[result])
        }

        # The third call replays a graph.
        errors = [
            (self.sides["plait"]().float() - expected).norm() / expected.norm() for _ in range(3)
        ]
        self.result.error = float(torch.stack(errors).max())
        if not self.result.error <= TOLERANCES[case.precision]:
            self.result.failure = f"wrong: its relative error is {self.result.error:.1e}"
        self.add_rivals(case, settings, module, inputs)

    def add_rivals(self, case: Case, settings: Settings, module: Any, inputs: list[Any]) -> None:
        import torch

        if len(inputs) == 1 and inputs[0].ndim == 4:  # cuDNN's fastest layout.
            module = module.to(memory_format=torch.channels_last)
            inputs = [inputs[0].contiguous(memory_format=torch.channels_last)]
        for part in inputs[2:] if case.has_cache else []:  # Or CUDA graphs would refuse it.
            torch._dynamo.mark_static_address(part)
        rivals = {"eager": partial(module, *inputs)}
        if case.rival == "copy":
            rivals["copy"] = partial(torch.empty_like(inputs[0]).copy_, inputs[0])
            self.result.bytes_moved = 2 * inputs[0].nbytes
        if settings.compiles_rival:
            rivals["compiled"] = partial(torch.compile(module), *inputs)
        if settings.compiles_rival and case.rival == "torch.compile":
            rivals["compiled with graphs"] = partial(
                torch.compile(module, mode="reduce-overhead"), *inputs
            )
        for run in rivals.values():
            for _ in range(3):
                run()
        self.wait()
        self.sides |= rivals

    def measure(self) -> None:
        """The sides take turns, so that a drift in the clocks affects them alike."""
        turns: dict[str, list[float]] = {side: [] for side in self.sides}
        for _ in range(ROUNDS):
            for side, run in self.sides.items():
                turns[side].append(self.turn(run))
        self.result.seconds = {side: statistics.median(times) for side, times in turns.items()}
        profile = zip(self.program.profile(self.feeds), self.program.kernels, strict=True)
        self.result.kernels = [
            (seconds, kernel.name, kernel.origins) for seconds, kernel in profile
        ]

    def turn(self, run: Callable[[], Any]) -> float:
        times: list[float] = []
        deadline = time.perf_counter() + TURN_SECONDS
        while len(times) < 3 or time.perf_counter() < deadline:
            start = time.perf_counter()
            run()
            self.wait()
            times.append(time.perf_counter() - start)
        return statistics.median(times)


def ignore(*_: object) -> None:
    pass


def allow_tf32(allowed: bool) -> None:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def exported(module: Any, inputs: list[Any]) -> bytes:
    """By the exporter that needs no further package, and for just these sizes, as PyTorch's are."""
    import torch

    file = io.BytesIO()
    torch.onnx.export(module, tuple(inputs), file, opset_version=OPSET, dynamo=False)
    return file.getvalue()


def serve(name: str, settings: Settings, parent: Connection) -> None:
    """Sends a result when it is ready to be timed, and a fuller one once it has been told to."""
    warnings.simplefilter("ignore")
    try:
        contest = Contest(CASES[name], settings)
        parent.send(contest.result)
        parent.recv()
        contest.measure()
        parent.send(contest.result)
    except Exception as error:
        traceback.print_exc()
        parent.send(Result(failure=f"{type(error).__name__}: {error}"))
