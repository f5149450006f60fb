"""Checks a case against eager mode, and times it against that and Inductor.

Importing this does all that the cases have in common, so that their processes start with it done.
"""

import re
import time
import warnings
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from bench import report
from bench.models.feeds import Feeds
from bench.models.workloads import TOLERANCE
from bench.reference import compare
from bench.result import EAGER, INDUCTOR, Result
from bench.speed import aten, sweep
from bench.speed.aten.case import Case
from bench.speed.measure import Plan
from bench.speed.memory import added_megabytes
from plait.torch import FallbackWarning

_TOLERANCES = {torch.float16: sweep.F16_TOLERANCE, torch.bfloat16: 8 * sweep.F16_TOLERANCE}


@torch.no_grad()  # type: ignore[untyped-decorator]
def measure(name: str, scale: int, plan: Plan) -> Result:
    torch.set_num_threads(plan.threads)
    case = aten.cases(scale)[name]
    sides = {"plait": _side(case, "plait"), EAGER: partial(case.function, *case.arguments())}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FallbackWarning)
        start = time.perf_counter()
        found = _outcome(sides["plait"])
        result = Result(
            compile_seconds=time.perf_counter() - start, remark=_left_to_pytorch(caught)
        )

    limit = _TOLERANCES.get(sides[EAGER].args[0].dtype, TOLERANCE)
    result.error, fault = compare(found, _outcome(sides[EAGER]), limit)
    if fault:
        result.failure = f"wrong result: {fault}"
        return result
    result.megabytes = [added_megabytes(side)[1] for side in sides.values()]
    if plan.rounds:
        if INDUCTOR in plan.peers:
            _enter_inductor(case, plan.threads, sides, result)
        timed = {side: sides[side] for side in ("plait", *plan.peers) if side in sides}
        result.seconds = sweep.time_for_a_while(timed, plan)
    return result


def _side(case: Case, backend: str) -> partial[Any]:
    """With arguments of its own, since it may mutate them."""
    compiled = torch.compile(
        lambda *arguments: case.function(*arguments),
        backend=backend,
        fullgraph=True,
        dynamic=case.is_dynamic,
    )
    return partial(compiled, *case.arguments())


def _enter_inductor(
    case: Case, threads: int, sides: dict[str, partial[Any]], result: Result
) -> None:
    from bench.speed import inductor_setup

    try:
        inductor_setup.prepare(threads)
        (side := _side(case, INDUCTOR))()
        sides[INDUCTOR] = side
    except Exception as error:  # Whatever stops a peer is no fault of plait's.
        result.remark = "; ".join(
            filter(None, [result.remark, report.peer_failure(INDUCTOR, error)])
        )


def _outcome(side: partial[Any]) -> Feeds:
    """Its results and what it leaves in its arguments, named with their types: NumPy lacks bf16."""
    tensors = {"result": tree_leaves(side()), "argument": side.args}
    return {
        f"{role} {position} ({x.dtype})": (x.float() if x.dtype in _TOLERANCES else x)
        .detach()
        .numpy()
        for role, some in tensors.items()
        for position, x in enumerate(some)
        if x is not None
    }


def _left_to_pytorch(caught: list[warnings.WarningMessage]) -> str:
    text = " ".join(str(one.message) for one in caught if one.category is FallbackWarning)
    operators = dict.fromkeys(re.findall(r"(?:aten|prims)\.(\w+)", text))
    return f"left to PyTorch: {', '.join(operators) or 'the call'}" if text else ""


def _load_the_tracers() -> None:
    """On one thread, since no other would outlive a fork."""
    torch.set_num_threads(1)
    torch.compile(lambda x: x.sin() + 1, backend="plait", dynamic=True)(torch.ones(64))
    torch.compiler.reset()


_load_the_tracers()
