"""The rules that a kernel can break, and the error that says where it broke one."""

import sys
from dataclasses import dataclass
from enum import StrEnum
from types import FrameType

from plait.errors import Error


class Rule(StrEnum):
    """What a KernelError is about."""

    PYTHON = "python"  # A kernel is a pure function, in which tiles are not Python values.
    API = "api"  # Only names that NKI has, and that are simulated.
    ARGUMENTS = "arguments"  # Known keywords, with values of the right kind.
    OUTPUTS = "outputs"  # Inputs are only read; results are whole shared_hbm tensors.
    LOOP = "loop"  # The form of nl.fori_loop and of its body.
    PARTITIONS = "partitions"  # At most 128, along axis 0.
    START_PARTITION = "start-partition"
    TILE_SIZE = "tile-size"  # What one instruction, or one PSUM tile, can hold.
    SHAPES = "shapes"  # Operands agree.
    BOUNDS = "bounds"
    VIEW = "view"  # What a view may do, above all to the partition axis.
    SPACE = "space"  # Which of HBM, SBUF and PSUM an operand may lie in.
    TYPES = "types"
    OPERATOR = "operator"  # Which operators an instruction has.
    UNINITIALISED = "uninitialised"
    OVERLAP = "overlap"  # Two writes, or two live tiles, in one place.
    SBUF_CAPACITY = "sbuf-capacity"
    PSUM_CAPACITY = "psum-capacity"
    ACCUMULATION = "accumulation"
    RANGE = "range"  # Values for which the hardware's answer is wrong.


@dataclass(frozen=True)
class Text:
    """The module that is being simulated. Its globals hold this under TEXT."""

    filename: str
    lines: list[str]
    variables: dict[int, str]  # By line, the name that is assigned there.


TEXT = "__nki_text__"


class KernelError(Error):
    """A kernel broke a rule of the language or of the hardware."""

    def __init__(self, rule: Rule, problem: str, text: Text, line: int) -> None:
        super().__init__(rule, problem, text, line)
        self.rule = rule
        self.problem = problem
        self.filename = text.filename
        self.line = line
        self.kernel: str | None = None
        self._source = text.lines[line - 1].strip() if 0 < line <= len(text.lines) else ""

    def __str__(self) -> str:
        kernel = f" in kernel {self.kernel}:" if self.kernel else ""
        heading = f"{self.filename}:{self.line}:{kernel} [{self.rule}] {self.problem}"
        return f"{heading}\n    {self._source}" if self._source else heading


def current_place() -> tuple[Text, int]:
    """The innermost line of simulated text that is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if TEXT in frame.f_globals:
            return frame.f_globals[TEXT], frame.f_lineno
        frame = frame.f_back
    return Text("<outside the module>", [], {}), 0


def refusal(rule: Rule, problem: str) -> KernelError:
    """An error at the line that is running."""
    return KernelError(rule, problem, *current_place())


def integer(value: object, role: str) -> int:
    """`value`, which has to be an integer that is known when the kernel is traced."""
    if type(value) is not int:
        raise refusal(Rule.ARGUMENTS, f"{role} is {value!r}; it must be a constant integer")
    return value


def integers(values: object, role: str) -> tuple[int, ...]:
    if not isinstance(values, tuple | list) or any(type(value) is not int for value in values):
        raise refusal(Rule.ARGUMENTS, f"{role} is {values!r}; it must list constant integers")
    return tuple(values)


def steps_and_counts(pattern: object) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The two columns of `[[step, count], ...]`."""
    rows = pattern if isinstance(pattern, tuple | list) else []
    pairs = [integers(row, "a row of the pattern") for row in rows]
    if not pairs or any(len(pair) != 2 or pair[1] < 1 for pair in pairs):
        raise refusal(
            Rule.ARGUMENTS,
            f"the pattern is {pattern!r}; it must list [step, count] with positive counts",
        )
    return tuple(step for step, _ in pairs), tuple(count for _, count in pairs)
