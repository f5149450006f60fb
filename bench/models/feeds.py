"""A model's inputs or outputs by name, and a function from the one to the other."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Run = Callable[[Feeds], Feeds]
