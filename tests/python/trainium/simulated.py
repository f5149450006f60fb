"""Runs a few lines as the body of an NKI kernel, for the tests of the simulator."""

import textwrap

import numpy as np

from plait.nki_simulator import Simulator

HEADER = """\
import math
import numpy as np
import nki
import nki.isa as nisa
import nki.language as nl

def empty(*shape, dtype=nl.float32, buffer=nl.sbuf):
    return nl.ndarray(shape, dtype, buffer=buffer)

def psum(*shape, dtype=nl.float32):
    return nl.ndarray(shape, dtype, buffer=nl.psum)

def full(*shape, value=1.0, dtype=nl.float32, buffer=nl.sbuf):
    tile = nl.ndarray(shape, dtype, buffer=buffer)
    nisa.memset(dst=tile, value=value)
    return tile

def whole(*shape, value=1, dtype=nl.int32):
    return full(*shape, value=value, dtype=dtype)

def load(source):
    tile = nl.ndarray(source.shape, source.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=tile, src=source)
    return tile

def store(tile):
    if tile.buffer == nl.psum:
        copy = nl.ndarray(tile.shape, tile.dtype, buffer=nl.sbuf)
        nisa.tensor_copy(dst=copy, src=tile)
        tile = copy
    result = nl.ndarray(tile.shape, tile.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=result, src=tile)
    return result

SEEN = []
"""


def module_text(body, parameters):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{HEADER}\n@nki.jit\ndef kernel({', '.join(parameters)}):\n{lines}\n"


def simulate(body, generation="trn2", **arguments):
    """The kernel's result, and the record of its launch."""
    simulator = Simulator(module_text(body, arguments), generation)
    return simulator.module.kernel(**arguments), simulator.launches[0]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
