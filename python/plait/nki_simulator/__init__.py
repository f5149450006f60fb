"""Runs the text of an NKI module with NumPy, and refuses what a NeuronCore would not run.

>>> simulator = Simulator(text, generation="trn2")
>>> y = simulator.module.softmax(x)
>>> simulator.launches[-1].reads
{'x': 262144}

It is written from AWS's documentation and shares nothing with the compiler, whose output it judges.
Where the hardware's result is undefined, it raises a KernelError.
"""

from plait.nki_simulator._core import Launch
from plait.nki_simulator._rules import KernelError, Rule
from plait.nki_simulator._simulator import Simulator

__all__ = ["KernelError", "Launch", "Rule", "Simulator"]
