"""Makes a case from a seed, and tries a case on a target. Either may crash."""

import ctypes
import mmap

import numpy as np

import plait
from differential.case import FaultError, describe
from differential.draft import Draft
from differential.oracle import answer_for
from differential.recipes import RECIPES
from differential.shortcuts import GUARDED, SCENES
from differential.single import INVALID

MOST_NODES = 30
SEEDS_TO_A_SCENE = 5
LIBC = ctypes.CDLL(None)
LIBC.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def scene_of(seed):
    """The name of the seed's scene, or None if it has a graph of any nodes."""
    turn, rest = divmod(seed, SEEDS_TO_A_SCENE)
    return None if rest else list(SCENES)[turn % len(SCENES)]


def generate(seed, peers):
    draft = Draft(seed, peers)
    if scene := scene_of(seed):
        stage(draft, scene)
    else:
        improvise(draft)
    return draft.finish()


def stage(draft, scene):
    draft.opset, draft.room = max(draft.opset, 13), 40000
    draft.is_wild, draft.may_be_empty, draft.keeps_nans = False, False, True
    draft.exact, draft.precision = False, draft.one(["f32"] * 5 + ["f16", "bf16"])
    if scene in GUARDED:
        draft.precision = "f32"
    while not draft.nodes:
        draft.attempt(SCENES[scene])


def improvise(draft):
    wanted = draft.one([1, 2, 3, 4, 6, 8, 8, 12, 12, 16, 20, 26, MOST_NODES])
    # Leaving out many recipes lets the others meet each other more often.
    left_out = (
        {each for each in dict.fromkeys(RECIPES) if draft.chance(0.6)} if draft.chance() else ()
    )
    recipes = [each for each in RECIPES if each not in left_out]
    for _ in range(20 * MOST_NODES):
        if len(draft.nodes) >= wanted:
            break
        draft.attempt(draft.one(recipes))
    del draft.nodes[MOST_NODES:]


def between_guards(array, at_start):
    """A copy that cannot be written, with one of its ends against a page that cannot be read."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    offset = page if at_start else page + room - array.nbytes
    copy = np.ndarray(array.shape, array.dtype, memory, offset)
    copy[...] = array
    assert LIBC.mprotect(memory.ctypes.data, room + 2 * page, 0) == 0
    assert LIBC.mprotect(memory.ctypes.data + page, room, mmap.PROT_READ) == 0
    return copy


def require_right(name, found, wrong, answer, position):
    if not wrong.any():
        return
    expected = answer.results[position]
    lines = [f"{name} is {describe(found)}", f"and should be {describe(expected)}"]
    if wrong.shape == found.shape == expected.shape:
        lines.append(f"{wrong.sum()} are wrong, first at {np.argwhere(wrong)[0].tolist()}")
        lines.append(f"found    {describe(found[wrong])}")
        lines.append(f"expected {describe(expected[wrong])}")
        lines.append(f"within   {describe(answer.allowance(position)[wrong])}")
    raise FaultError("wrong result", "\n".join(lines))


def try_case(case, target, tally, peers=None):
    """Raises a FaultError if plait is wrong, and returns False if the case is not valid."""

    def watch(node, arguments, results):
        tally["steps", node.op_type] += 1
        peers.confirm(node, arguments, results, case.opset)

    makers = {name: node.op_type for node in case.nodes for name in node.output}
    try:
        answers = [answer_for(case, feeds, peers and watch) for feeds in case.calls]
    except INVALID:
        return False
    try:
        program = plait.compile(case.model(), target, cache=False, **case.options())
        for call, (feeds, answer) in enumerate(zip(case.calls, answers, strict=True)):
            guarded = {name: between_guards(x, at_start=call == 1) for name, x in feeds.items()}
            results = program.run(guarded)
            for position, wrong in enumerate(answer.misfits([list(results.values())])):
                name = case.outputs[position]
                require_right(name, results[name], wrong, answer, position)
                excused = np.isinf(answer.spreads[position]) | answer.is_open[position]
                tally["elements compared"] += excused.size
                tally["elements found to be undetermined"] += int(excused.sum())
                tally["results", makers[name]] += 1
                tally["undetermined", makers[name]] += excused.sum() / max(excused.size, 1)
    except plait.InputError as error:
        if not any(answer.may_fail() for answer in answers):
            raise FaultError("InputError", str(error)) from None
    except plait.UnsupportedError as error:
        # Each node alone has been taken, but at fixed sizes. A refusal that says so is no fault.
        if "must be fixed" not in str(error):
            raise FaultError("UnsupportedError", str(error)) from None
        tally["graphs refused for a size that is not fixed"] += 1
    except plait.Error as error:
        raise FaultError(type(error).__name__, str(error)) from None
    return True
