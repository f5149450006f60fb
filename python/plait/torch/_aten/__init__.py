"""ATen's operators in terms of the builder's. Importing a module here enters it in the table."""

from plait.torch._aten import elementwise, indexing, layers, movement, reductions  # noqa: F401
from plait.torch._aten.site import LOWERINGS, Site

__all__ = ["LOWERINGS", "Site"]
